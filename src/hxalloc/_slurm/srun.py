"""The arguments with which srun starts a step's ranks in our order.

How srun deals out tasks depends on its version, the site and dozens of options, so we ask it: a
step of `echo` shows where the tasks would run, and another rehearses our order.
"""

import os
import re
import subprocess
from itertools import groupby
from pathlib import Path
from typing import IO, NamedTuple

from hxalloc._network.hostlist import expand
from hxalloc._network.machine import Machine
from hxalloc._placement import launchers
from hxalloc._placement.reorder import reorder, reorder_for
from hxalloc._slurm.options import CommandLine, Unplaceable
from hxalloc._slurm.srun_options import ANY_NODES
from hxalloc._support.errors import InputError
from hxalloc._support.plugins import label

_SECONDS_FOR_RESOURCES = 20
_ECHO = (
    "echo hxalloc $SLURM_PROCID $SLURMD_NODENAME $SLURM_CPUS_ON_NODE "
    "$SLURM_STEP_NUM_TASKS $SLURM_JOB_NUM_NODES"
)
_ECHOED = re.compile(r"^hxalloc (\d+) (\S+) (\d+) (\d+) (\d+)$", re.MULTILINE)
# Under pmi2, a text tells MPI which ranks share a node, and `srun -vv` logs it. PMI allows it 1,023
# characters, but MPICH 4.0 has room for fewer, and aborts.
_LOGGED_MAPPING = re.compile(r"mpi/pmi2: processor mapping: (\S+)")
_LONGEST_MAPPING = 673
_REMEDY = "a program that does not need pmi2 gets it with --mpi=pmix or --mpi=none"

_SAID_BY_THE_HOSTFILE = "nodes|nodelist|nodefile|relative"
# What would touch the user's files, run their code or hide the echo. None bears on the layout.
_NOT_FOR_ECHO = (
    "(no-)?container.*|(task-)?(pro|epi)log|bcast.*|chdir|compress|error|input|job-name|label"
    "|open-mode|output|profile|quiet|send-libs|unbuffered|verbose|x11"
)
_VARIABLES_NOT_FOR_ECHO = re.compile(
    "(SLURM|SRUN)_((TASK_)?(PRO|EPI)LOG|STD(IN|OUT|ERR)MODE|INPUT|OUTPUT|ERROR|LABELIO|UNBUFFEREDIO"
    "|BCAST|SEND_LIBS|PROFILE|CONTAINER.*)|PYXIS_.*"
)


class _StepLayout(NamedTuple):
    rank_hosts: list[str]
    cpus: dict[str, str]
    nodes_of_job: int
    pmi2_mapping: str


def ordered_arguments(
    machine: Machine, call: CommandLine, hostfile: IO[str]
) -> tuple[list[str], str]:
    """Write the order to an open file that srun will inherit. Return srun's arguments, and news."""
    usual = _echo(call.without(_NOT_FOR_ECHO), hostfile)
    ranks, nodes = len(usual.rank_hosts), len(usual.cpus)
    if nodes == 1:
        raise Unplaceable("the step has only one node")
    if not _has_no_other_nodes(call, usual):
        raise Unplaceable(ANY_NODES)
    # Unlike SLURM_HOSTFILE, an option does not reach the srun or sbatch that a task may call.
    ours = ["--distribution=arbitrary", f"--nodelist=/dev/fd/{hostfile.fileno()}"]
    ours += [] if "ntasks" in call.options else [f"--ntasks={ranks}"]
    for together in (False, True):
        rank_hosts, purpose = _choose_order(machine, call, usual.rank_hosts, together)
        if together:
            purpose += "; each node's ranks stay together, as pmi2 cannot describe the best order"
        if rank_hosts == usual.rank_hosts:
            raise Unplaceable(f"no better order was found for {purpose}")
        hostfile.seek(0)
        hostfile.write(launchers.names(rank_hosts))  # as long in any order
        hostfile.flush()
        rehearsed = _echo(call.without(_SAID_BY_THE_HOSTFILE, _NOT_FOR_ECHO) + ours, hostfile)
        if (rehearsed.rank_hosts, rehearsed.cpus) != (rank_hosts, usual.cpus):
            raise Unplaceable("in a rehearsal, Slurm did not keep our order, or gave it other CPUs")
        # Before 24.05, Slurm describes every order as a node for each rank.
        if ranks > nodes and rehearsed.pmi2_mapping == f"(vector,(0,{ranks},1))":
            raise Unplaceable(
                f"under pmi2, our order would take away their shared memory; {_REMEDY}"
            )
        if len(rehearsed.pmi2_mapping) <= _LONGEST_MAPPING:
            news = f"Ordered {ranks:,} ranks on {nodes:,} nodes for {purpose}."
            return call.without(_SAID_BY_THE_HOSTFILE) + ours + call.command, news
        if len(list(groupby(rank_hosts))) == nodes:
            break
    raise Unplaceable(f"our order is too long for pmi2, and would abort MPICH; {_REMEDY}")


def _choose_order(
    machine: Machine, call: CommandLine, usual: list[str], together: bool
) -> tuple[list[str], str]:
    """The node of each rank, and what that was chosen for."""
    endpoints, routing = machine.endpoints_of(usual), f"{label(machine.routing)} routing"
    workload, packets, size = map(call.ours.get, ("--workload", "--packets", "--bytes"))
    if workload is None:
        if (packets, size) != (None, None):
            raise InputError("--packets and --bytes size a workload; name one, or drop them")
        return machine.names_of(reorder(machine, endpoints)), routing
    if packets is not None and not (packets.isdecimal() and int(packets)):
        raise InputError(f"--packets takes a whole number from 1, not {packets!r}")
    count = None if packets is None else int(packets)
    flag = "--together" if together else call.ours.get("together")
    wish = None if flag is None else flag == "--together"
    order, name, speedup, model = reorder_for(machine, endpoints, workload, count, size, wish)
    gain = f": predicted {speedup:.2f}× as fast ({model} model)" if speedup and speedup > 1 else ""
    return machine.names_of(order), f"{name} under {routing}{gain}"


def _has_no_other_nodes(call: CommandLine, usual: _StepLayout) -> bool:
    """Whether the step would get these very nodes, whatever the job's other steps do."""
    if len(usual.cpus) == usual.nodes_of_job or "relative" in call.options:
        return True
    named, excluded, job = (
        set(expand(Path(text).read_text() if "/" in text else text))
        for text in (
            call.options.get("nodelist") or call.options.get("nodefile") or "",
            call.options.get("exclude") or "",
            "" if "jobid" in call.options else os.environ.get("SLURM_JOB_NODELIST", ""),
        )
    )
    return set(usual.cpus) in (named, job - excluded)


def _echo(options: list[str], hostfile: IO[str]) -> _StepLayout:
    ours = ["-vv", "--job-name=hxalloc", f"--immediate={_SECONDS_FOR_RESOURCES}", "--input=none"]
    done = subprocess.run(
        ["srun", *options, *ours, "/bin/sh", "-c", _ECHO],
        env={k: v for k, v in os.environ.items() if not _VARIABLES_NOT_FOR_ECHO.fullmatch(k)},
        pass_fds=[hostfile.fileno()],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        errors = re.findall("(?:error|fatal): (.*)", done.stderr) or [f"status {done.returncode}"]
        raise Unplaceable(f"a trial step failed ({errors[-1]})")
    tasks = sorted(_ECHOED.findall(done.stdout), key=lambda task: int(task[0]))
    if not tasks or [int(task[0]) for task in tasks] != list(range(int(tasks[0][-2]))):
        raise Unplaceable("the tasks of a trial step did not all answer")
    hosts, cpus = [task[1] for task in tasks], dict(task[1:3] for task in tasks)
    mapping = "".join(_LOGGED_MAPPING.findall(done.stderr))
    return _StepLayout(hosts, cpus, int(tasks[0][-1]), mapping)
