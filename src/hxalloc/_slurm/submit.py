"""sbatch and salloc, with a node list from the placer in front of the user's own arguments.

The real command runs exactly once, and the job is never held. Dry runs first make sure that the
list changes only which nodes the job gets, and a guard takes it off if the job does not start.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile

from hxalloc._network.hostlist import compress
from hxalloc._network.machine import Machine
from hxalloc._slurm import guard
from hxalloc._slurm.choice import JITTER_SECONDS, RACE_SECONDS, choose_nodes, refuse_unsuited
from hxalloc._slurm.commands import become, missing
from hxalloc._slurm.forecast import forecast, usual_forecast
from hxalloc._slurm.options import (
    CommandLine,
    Options,
    Submitter,
    Unplaceable,
    refuse_foreign_directives,
    script_options,
    variable_options,
)
from hxalloc._support.errors import InputError
from hxalloc._support.plugins import label

_STDIN = 0


def submit(
    program: Submitter, machine: Machine, line: CommandLine, remark: Callable[[str], None]
) -> int:
    """Submit a job and return sbatch's exit status. Otherwise this process becomes the command."""
    if shutil.which(program) is None:
        raise missing(program)
    if line.runs_no_job:
        become(program, *line.arguments)
    try:
        options = read_options(program, line)
        hostlist = compress(vetted_nodes(program, machine, line, options))
        blocks = program == "salloc" or "wait" in options
        watcher = guard.Guard(hostlist, blocks=blocks)
    except Exception as error:  # no fault of ours may keep the job from Slurm
        is_foreseen = isinstance(error, Unplaceable | InputError | OSError)
        remark(f"Slurm will choose the nodes: {error if is_foreseen else repr(error)}.")
        become(program, *line.arguments)
    remark(f"Asking for {hostlist}, chosen for {label(machine.routing)} routing.")
    remark(
        "Slurm has its own order of ranks. For a better one, use `hxalloc slurm srun` in the job."
    )
    command = [program, f"--nodelist={hostlist}", *line.arguments]
    if blocks:  # it needs the terminal and its signals to itself
        become(*command)
    status = subprocess.call(command, close_fds=False)
    verdict = watcher.verdict()
    if verdict == guard.QUEUED:
        remark("The job could not start there at once. It queues as usual, for any nodes.")
    elif verdict == guard.UNREACHABLE:
        remark(
            "Slurm does not answer or refuses. If the job stays queued for these nodes, "
            "free it with: scontrol update JobId=ID ReqNodeList="
        )
    return status if status >= 0 else 128 - status


def vetted_nodes(
    program: Submitter, machine: Machine, line: CommandLine, options: Options
) -> list[str]:
    """Our choice, once Slurm has confirmed that the job would be as large and as early there."""
    usual = usual_forecast(program, line, options)
    nodes = choose_nodes(machine, options, usual)
    pinned = forecast(program, line, {"nodelist": compress(nodes), "begin": f"now+{RACE_SECONDS}"})
    if (pinned.nodes, pinned.cpus) != (frozenset(nodes), usual.cpus):
        raise Unplaceable("on the nodes of our choice it would get more nodes, or other CPUs")
    if pinned.wait > usual.wait + RACE_SECONDS + JITTER_SECONDS:
        raise Unplaceable("on the nodes of our choice it would run into a reservation")
    return nodes


def read_options(program: Submitter, line: CommandLine) -> Options:
    """The command line overrides the variables, and they override the script."""
    line.refuse_to_guess()
    if line.operands[:1] == [":"]:
        raise Unplaceable("it is a heterogeneous job")
    has_script = program == "sbatch" and "wrap" not in line.options
    script = _read_script(line) if has_script else b""
    options = script_options(script) | variable_options(program, os.environ) | line.options
    if "ignore-pbs" not in options:
        refuse_foreign_directives(script)
    refuse_unsuited(options)
    return options


def _read_script(line: CommandLine) -> bytes:
    """The batch script, which stays there for sbatch to read."""
    if line.script_is_on_stdin:
        script = sys.stdin.buffer.read()
        with TemporaryFile() as copy:
            copy.write(script)
            copy.seek(0)
            os.dup2(copy.fileno(), _STDIN)
        return script
    name = line.operands[0]
    try:
        path = Path(name if Path(name).exists() else shutil.which(name, os.R_OK) or name)
        if path.is_file():
            return path.read_bytes()
    except OSError:
        pass
    raise Unplaceable(f"the script {name!r} is not a plain file that can be read")
