"""What Slurm would give a job, from a dry run.

Threads, GPUs, memory, limits and the site's own rules all bear on a job's size, so we ask.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hxalloc._network.hostlist import compress, expand
from hxalloc._slurm.commands import SlurmError, run_command
from hxalloc._slurm.options import CommandLine, Submitter, Unplaceable, spelt_out

_STDIN = 0
_SALLOC_ONLY = {"bell", "immediate", "kill-command", "no-bell", "no-shell", "x11"}
_ANSWER = re.compile(r" using (\d+) processors on nodes (\S+) in partition (\S+)")


@dataclass(frozen=True)
class Forecast:
    nodes: frozenset[str]
    cpus: int
    partition: str


def forecast(program: Submitter, line: CommandLine, pinned: Sequence[str] = ()) -> Forecast:
    options, environment = dict(line.options), dict(os.environ)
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
    if pinned:
        options["nodelist"] = compress(pinned)
    command = ["sbatch", "--test-only", *spelt_out(options), "--", *operands]
    on_stdin = program == "sbatch" and line.script_is_on_stdin
    try:
        answer = _ANSWER.search(run_command(command, environment, stdin=on_stdin).stderr)
    except SlurmError as error:
        where = " on the nodes of our choice" if pinned else ""
        raise Unplaceable(f"in a dry run{where}, {error}") from None
    finally:
        if on_stdin:
            os.lseek(_STDIN, 0, os.SEEK_SET)
    if answer is None:
        raise Unplaceable("a dry run does not tell its size")
    return Forecast(frozenset(expand(answer[2])), int(answer[1]), answer[3])
