"""A call of srun, and whether its step may be given our order."""

import os

from hxalloc._slurm.options import CommandLine, Syntax, Unplaceable

_OF_SRUN = """
    accel-bind= async bcast? bcast-exclude= compress? cpu-bind= cpu_bind= disable-status:X epilog=
    exact external-launcher het-group= ignore-signals= jobid= kill-on-bad-exit:K? label:l mpi=
    msg-timeout= multi-prog no-allocate:Z overlap preserve-env:E prolog= pty? quit-on-interrupt
    relative:r= send-libs? slurmd-debug= task-epilog= task-prolog= threads:T= treewidth=
    unbuffered:u wait:W= wait-for-children
"""
_OURS = ("--machine", "--workload", "--packets", "--bytes")
ANY_NODES = (
    "the step takes only some of the job's nodes, and tied to those it might wait for other steps; "
    "name them with --nodelist"
)
_UNSUITED_OPTIONS = (
    "async clusters distribution external-launcher het-group immediate multi-prog no-allocate pty "
    "test-only"
)
_UNSUITED_VARIABLES = ("SLURM_HOSTFILE", "SLURM_IMMEDIATE", "SLURM_ARBITRARY_NODELIST")

read_srun_call = Syntax(_OF_SRUN, _OURS, ["together"]).read


def refuse_unsuited_step(call: CommandLine) -> None:
    options, variables = call.options, os.environ
    call.refuse_to_guess()
    if ":" in call.command or "SLURM_HET_SIZE" in variables:
        raise Unplaceable("it is a heterogeneous job")
    if not (options.get("jobid") or variables.get("SLURM_JOB_ID")):
        raise Unplaceable("this is not inside an allocation; run it under sbatch or salloc")
    if not call.operands:
        raise Unplaceable("there is no program to run")
    for option in options.keys() & _UNSUITED_OPTIONS.split():
        raise Unplaceable(f"you gave --{option}")
    for variable in filter(variables.get, _UNSUITED_VARIABLES):
        raise Unplaceable(f"{variable} is set")
    # A step, such as an interactive shell, has Slurm's own default in this variable.
    defaults = ("", "block", "cyclic") if "SLURM_STEP_ID" in variables else ("",)
    if (chosen := variables.get("SLURM_DISTRIBUTION", "")) not in defaults:
        raise Unplaceable(f"the job has its own distribution, {chosen}")
    if variables.keys() & {"CRAY_MPICH_DIR", "MPICH_RANK_REORDER_METHOD"}:
        raise Unplaceable(
            "Cray MPICH may refuse an order from Slurm; see `hxalloc place --format cray`"
        )
    # Known without a trial step, which would shift the nodes that Slurm picks next.
    if not options.keys() & {"nodelist", "nodefile", "exclude", "relative", "jobid"}:
        sizes = [int(n) for n in map(options.get, ("nodes", "ntasks")) if n and n.isdecimal()]
        if sizes and min(sizes) < int(variables.get("SLURM_JOB_NUM_NODES", 0)):
            raise Unplaceable(ANY_NODES)
