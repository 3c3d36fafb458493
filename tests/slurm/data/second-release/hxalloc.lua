-- Written by hxalloc. Lets a job wait, for a limited time, until it fits in the fewest groups.
-- It needs the topology that was written with it.
-- The file hxalloc.mode beside this one holds one word: on, log (change no job) or off.

local MAX_WAIT = 600 -- seconds; Slurm cuts it down to its own max_switch_wait
local SMALLEST_JOB = 5 -- nodes; smaller jobs never wait
local GROUPING = "antidiagonals" -- chosen for the machine ba2358a54672
local GROUPS = 4
local HOSTLIST = "n[00-63]"
local LOST = "" -- on failed switches
local LEAVES_IGNORE_CPUS = true -- whether Slurm picks a leaf by its nodes alone
local ONLY = { ["a"] = true, ["b"] = true } -- the partitions that the rules are kept to
-- The partitions in which a wait does no harm, or nil if no controller could be asked.
local SURVEY = nil

local hxalloc = {}

local folder = debug.getinfo(1, "S").source:match("^@(.*/)") or ""

-- A job that has a say in its own nodes, or cannot wait, is left as it is.
local OWN_TEXTS = {
    "features", "batch_features", "prefer", "req_nodes", "exc_nodes", "reservation",
}
local OWN_NUMBERS = { "req_switch", "contiguous", "immediate", "segment_size", "pn_min_tmp_disk" }

local GRES_TEXTS = { "tres_per_job", "tres_per_node", "tres_per_socket", "tres_per_task" }
local LAYOUTS = {
    "threads_per_core", "cores_per_socket", "sockets_per_node",
    "ntasks_per_core", "ntasks_per_socket", "ntasks_per_board", "ntasks_per_tres",
}
local NEEDS = {
    "pn_min_cpus", "cpus_per_task", "ntasks_per_node", "sockets_per_node", "cores_per_socket",
    "threads_per_core", "min_mem_per_node", "min_mem_per_cpu",
}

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
    local has_deadline = (job.script or ""):find("--deadline", 1, true) -- Slurm has no field for it
    return spreads or has_deadline or (job.het_job_offset or slurm.NO_VAL) ~= slurm.NO_VAL
end

local function each_name(hostlist, visit)
    local items = hostlist:gsub("%b[]", function(runs) return (runs:gsub(",", " ")) end)
    for item in items:gmatch("[^,]+") do
        local before, runs, after = item:match("^(.-)%[(.-)%](.*)$")
        if not runs then
            visit(item)
        end
        for first, last in (runs or ""):gmatch("(%d+)%-?(%d*)") do
            for number = tonumber(first), tonumber(last) or tonumber(first) do
                each_name(before .. ("%0" .. #first .. "d"):format(number) .. after, visit)
            end
        end
    end
end

local weight = {} -- what each of the machine's nodes adds to the groups
each_name(HOSTLIST, function(name) weight[name] = 1 end)
each_name(LOST, function(name) weight[name] = 0 end)
local counted = {} -- by hostlist, as there are few and they may be long

-- False if the partition has other nodes, which are under switches of which we know nothing.
local function nodes_in_groups(partition)
    local hostlist = partition.nodes or ""
    if counted[hostlist] == nil then
        local count, seen = hostlist ~= "" and 0, {}
        each_name(hostlist, function(name)
            if not seen[name] then -- slurm.conf may name a node twice
                seen[name] = true
                count = count and weight[name] and count + weight[name] or false
            end
        end)
        counted[hostlist] = count
    end
    return counted[hostlist]
end

local function asks_for_gres(job)
    for _, field in ipairs(GRES_TEXTS) do
        if (job[field] or ""):find("gres") then
            return true
        end
    end
    return false
end

local function memory_fits(job, surveyed)
    if job.min_mem_per_node then
        return job.min_mem_per_node <= surveyed.memory
    elseif job.min_mem_per_cpu then
        return job.min_mem_per_cpu <= surveyed.memory_per_cpu
    end
    return surveyed.default_memory_fits and not asks_for_gres(job) -- GPUs may bring memory
end

local function needs_only_one_cpu_a_node(job, nodes)
    for _, field in ipairs(NEEDS) do
        if (given(job[field]) or 1) > 1 then
            return false
        end
    end
    return (given(job.min_cpus) or 1) <= nodes and not asks_for_gres(job)
end

-- If only some nodes suit a job, it could wait for a group even on an idle machine.
local function any_node_suits(job, nodes, name, partition)
    if not SURVEY then
        return needs_only_one_cpu_a_node(job, nodes)
    end
    local surveyed = SURVEY[name]
    return surveyed
        and surveyed.nodes == partition.total_nodes
        and surveyed.cpus == partition.total_cpus
        and (surveyed.same_gres or not asks_for_gres(job))
        and (surveyed.same_memory or memory_fits(job, surveyed))
end

local function names_of_partitions(job, partitions)
    local names = {}
    for name in (job.partition or ""):gmatch("[^,]+") do
        names[#names + 1] = name
    end
    for name, partition in pairs(partitions) do
        if #names == 0 and partition.flag_default == 1 then
            names = { name }
        end
    end
    return names
end

-- Certain only where the job takes whole nodes, and nothing but their CPUs limits its tasks.
local function tasks_per_node(job, name, partition)
    for _, field in ipairs(LAYOUTS) do
        if given(job[field]) then
            return nil
        end
    end
    local surveyed, each = SURVEY and SURVEY[name], given(job.cpus_per_task) or 1
    if not surveyed then
        return partition.total_cpus == partition.total_nodes and 1 or nil
    end
    local tasks = math.floor(surveyed.task_cpus / each)
    local is_certain = (tasks == 1 or job.shared == 0 or partition.max_share == 0)
        and (each == 1 or each % surveyed.threads == 0)
        and (given(job.pn_min_cpus) or 1) <= each
        and not asks_for_gres(job)
        and memory_fits(job, surveyed)
    return is_certain and tasks > 0 and tasks or nil
end

-- The job's nodes, if that is certain. Slurm would shrink a job with a range to fit a group.
local function size_of(job, names, partitions)
    local least, most, tasks = given(job.min_nodes), given(job.max_nodes), given(job.num_tasks)
    if most then
        return least == most and most or nil
    end
    local partition = #names == 1 and partitions[names[1]]
    -- Fewer CPUs than its tasks need means --overcommit.
    if not (partition and tasks) or job.min_cpus ~= tasks * (given(job.cpus_per_task) or 1) then
        return nil
    end
    local each = given(job.ntasks_per_node) or tasks_per_node(job, names[1], partition)
    local nodes = each and math.ceil(tasks / each)
    local is_allowed = nodes and nodes >= partition.min_nodes and nodes <= partition.max_nodes
    return is_allowed and (least or nodes) == nodes and nodes or nil
end

-- The job's smallest partition, which has the shortest groups. None unless all are safe.
local function partition_of(job, nodes, names, partitions)
    local smallest
    for _, name in ipairs(names) do
        local partition = partitions[name]
        local is_safe = partition
            and (not ONLY or ONLY[name])
            and nodes_in_groups(partition)
            and any_node_suits(job, nodes, name, partition)
        if not is_safe then
            return nil
        end
        smallest = smallest or partition
        -- A wait could move the job to another of its partitions, and so to other CPUs.
        local cpus = partition.total_cpus / partition.total_nodes
        if cpus ~= smallest.total_cpus / smallest.total_nodes
            or partition.max_share ~= smallest.max_share then
            return nil
        end
        if nodes_in_groups(partition) < nodes_in_groups(smallest) then
            smallest = partition
        end
    end
    return smallest
end

-- However unevenly a partition is spread, its largest so many groups hold the job.
local function most_groups(nodes, partition)
    local total = nodes_in_groups(partition)
    local each, spare = math.floor(total / GROUPS), total % GROUPS
    for count = 1, GROUPS - 1 do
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
    local names = names_of_partitions(job, partitions)
    local nodes = size_of(job, names, partitions)
    local partition = nodes and partition_of(job, nodes, names, partitions)
    local count = partition and nodes >= SMALLEST_JOB and most_groups(nodes, partition)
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
        if LEAVES_IGNORE_CPUS then -- Slurm would start on a group that is too full
            job.min_nodes = nodes
        end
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
