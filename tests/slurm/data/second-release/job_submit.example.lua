-- Add the marked lines to your job_submit.lua. If you have none, this file can be it.

local hxalloc_found, hxalloc = pcall(dofile, "/etc/slurm/hxalloc/hxalloc.lua") -- add
if not hxalloc_found then slurm.log_info("hxalloc: %s", tostring(hxalloc)) end -- add

function slurm_job_submit(job_desc, part_list, submit_uid)
    if hxalloc_found then hxalloc.apply(job_desc, part_list) end -- add, after your own rules
    return slurm.SUCCESS
end

function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)
    return slurm.SUCCESS
end
