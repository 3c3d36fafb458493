"""What Slurm would give a job, from a dry run.

Threads, GPUs, memory, limits and the site's own rules all bear on a job's size, so we ask.
"""

import os
import re
from dataclasses import dataclass
from time import time

from hxalloc._network.hostlist import expand
from hxalloc._slurm.commands import SlurmError, run_command
from hxalloc._slurm.options import CommandLine, Options, Submitter, Unplaceable

_STDIN = 0
_SALLOC_ONLY = {"bell", "immediate", "kill-command", "no-bell", "no-shell", "x11"}
_TOO_FEW = re.compile("configuration is not available|Node count|More processors")
_ANSWER = re.compile(r"start at (\d+).* using (\d+) processors on nodes (\S+) in partition (\S+)")


@dataclass(frozen=True)
class Forecast:
    nodes: frozenset[str]
    cpus: int
    partition: str
    wait: float
    """Seconds until it would start."""


def usual_forecast(program: Submitter, line: CommandLine, options: Options) -> Forecast:
    """Slurm starts a job without --nodes on as few as hold it.

    But the dry run of 26.05 spreads it over as many as it can, so we look for the fewest.
    """
    best = forecast(program, line, {})
    if "nodes" in options or "ntasks-per-node" in options:
        return best
    too_few, size = 0, len(best.nodes) - 1
    while size > too_few:
        try:
            fewer = forecast(program, line, {"nodes": str(size)})
        except Unplaceable as refusal:
            if not _TOO_FEW.search(str(refusal)):
                raise
            too_few = size
        else:
            if len(fewer.nodes) != size:
                raise Unplaceable("dry runs disagree about its size; give --nodes")
            best = fewer
        size = (too_few + len(best.nodes)) // 2
    return best


def forecast(program: Submitter, line: CommandLine, added: Options) -> Forecast:
    options, environment = line.options | added, dict(os.environ)
    options.pop("quiet", None)  # it would silence the answer
    operands = line.operands
    if program == "salloc":  # it has no --test-only, so sbatch stands in
        options = {name: value for name, value in options.items() if name not in _SALLOC_ONLY}
        options["wrap"], operands = "true", []
        environment = {
            name.replace("SALLOC_", "SBATCH_", 1): value
            for name, value in environment.items()
            if not name.startswith("SBATCH_")
        }
    environment["SLURM_TIME_FORMAT"] = "%s"
    spelt_out = (f"--{name}" if v is None else f"--{name}={v}" for name, v in options.items())
    command = ["sbatch", "--test-only", *spelt_out, "--", *operands]
    on_stdin = program == "sbatch" and line.script_is_on_stdin
    try:
        answer = _ANSWER.search(run_command(command, environment, stdin=on_stdin).stderr)
    except SlurmError as error:
        where = " on the nodes of our choice" if "nodelist" in added else ""
        raise Unplaceable(f"in a dry run{where}, {error}") from None
    finally:
        if on_stdin:
            os.lseek(_STDIN, 0, os.SEEK_SET)
    if answer is None:
        raise Unplaceable("a dry run does not tell its size")
    return Forecast(
        frozenset(expand(answer[3])), int(answer[2]), answer[4], int(answer[1]) - time()
    )
