-- Written by hxalloc. Lets a job wait, for a limited time, until it fits in the fewest diagonals.
-- It needs the topology.conf that was written with it.
-- The file hxalloc.mode beside this one holds one word: on, log (change no job) or off.

local MAX_WAIT = 600 -- seconds; Slurm cuts it down to its own max_switch_wait
local SMALLEST_JOB = 5 -- nodes; smaller jobs never wait
local DIAGONALS = 4
local NODES = 64

local hxalloc = {}

local folder = debug.getinfo(1, "S").source:match("^@(.*/)") or ""

-- A job that has a say in its own nodes, or cannot wait, is left as it is.
local OWN_TEXTS = { "features", "prefer", "req_nodes", "exc_nodes", "reservation" }
local OWN_NUMBERS = { "req_switch", "contiguous", "immediate" }

-- The file is read for every job, so a change needs no restart.
local function mode()
    local file = io.open(folder .. "hxalloc.mode")
    if not file then
        return "off"
    end
    local text = file:read("*a") or ""
    file:close()
    return (text:match("%a+") or "off"):lower()
end

local function given(number)
    if number ~= 0 and number ~= slurm.NO_VAL and number ~= slurm.NO_VAL16 then
        return number
    end
end

local function has_own_wishes(job)
    for _, field in ipairs(OWN_TEXTS) do
        if (job[field] or "") ~= "" then
            return true
        end
    end
    for _, field in ipairs(OWN_NUMBERS) do
        if given(job[field]) then
            return true
        end
    end
    local spreads = math.floor((job.bitflags or 0) / slurm.SPREAD_JOB) % 2 == 1
    return spreads or (job.het_job_offset or slurm.NO_VAL) ~= slurm.NO_VAL
end

-- Of several partitions the smallest counts, for it has the shortest diagonals.
local function partition_of(job, partitions)
    local wanted = "," .. (job.partition or "") .. ","
    local smallest
    for name, partition in pairs(partitions) do
        local is_wanted = wanted:find("," .. name .. ",", 1, true)
            or (wanted == ",," and partition.flag_default == 1)
        if is_wanted and not (smallest and smallest.total_nodes < partition.total_nodes) then
            smallest = partition
        end
    end
    return smallest
end

-- A job that gives only its tasks has a known size if the partition's nodes are alike.
local function nodes_of(job, partition)
    local nodes = given(job.max_nodes) or given(job.min_nodes)
    -- Fewer CPUs than tasks means --overcommit.
    if nodes or not given(job.num_tasks) or job.min_cpus < job.num_tasks then
        return nodes
    end
    local cpus = partition.total_cpus / partition.total_nodes
    local tasks_per_node = given(job.ntasks_per_node)
        or (cpus % 1 == 0 and math.floor(cpus / (given(job.cpus_per_task) or 1)))
    if tasks_per_node and tasks_per_node > 0 then
        return math.ceil(job.num_tasks / tasks_per_node)
    end
end

-- However unevenly a partition is spread, its largest so many diagonals hold the job.
local function most_diagonals(nodes, partition)
    if nodes < SMALLEST_JOB then
        return nil
    end
    local total = math.min(partition.total_nodes, NODES)
    local each, spare = math.floor(total / DIAGONALS), total % DIAGONALS
    for count = 1, DIAGONALS - 1 do
        if count * each + math.min(count, spare) >= nodes then
            return count
        end
    end
end

local function apply(job, partitions)
    local now = mode()
    if (now ~= "on" and now ~= "log") or has_own_wishes(job) then
        return
    end
    local partition = partition_of(job, partitions)
    local nodes = partition and nodes_of(job, partition)
    local count = nodes and most_diagonals(nodes, partition)
    if not count then
        return
    end
    slurm.log_info(
        "hxalloc: a job of %d nodes from user %d %s --switches=%d for up to %d s",
        nodes, job.user_id, now == "on" and "gets" or "would get", count, MAX_WAIT
    )
    if now == "on" then
        job.req_switch = count
        job.wait4switch = MAX_WAIT
        -- Without a number of nodes, Slurm would start on a diagonal that is too full.
        job.min_nodes = given(job.min_nodes) or nodes
    end
end

-- Call it last in slurm_job_submit. It never rejects a job, and never raises an error.
function hxalloc.apply(job_desc, part_list)
    local ok, problem = pcall(apply, job_desc, part_list)
    if not ok then
        slurm.log_info("hxalloc: left a job alone: %s", tostring(problem))
    end
end

return hxalloc
