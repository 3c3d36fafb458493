"""sbatch and salloc, with a node list from the placer in front of the user's own arguments.

The real command runs exactly once, and the job is never held. A dry run first makes sure that
Slurm accepts the list, and a guard takes it off again if the job does not start at once.
"""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal, NoReturn

from hxalloc._network.hostlist import compress
from hxalloc._network.machine import Machine
from hxalloc._plugins import label
from hxalloc._slurm import guard
from hxalloc._slurm.choice import choose_nodes
from hxalloc._slurm.commands import SlurmError, ask, missing
from hxalloc._slurm.options import (
    CommandLine,
    Options,
    Unplaceable,
    script_options,
    variable_options,
)

Submitter = Literal["sbatch", "salloc"]

_STDIN = 0
_SALLOC_ONLY = {"bell", "immediate", "kill-command", "no-bell", "no-shell", "x11"}
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def submit(
    program: Submitter, machine: Machine, line: CommandLine, remark: Callable[[str], None]
) -> int:
    """Submit a job and return sbatch's exit status. Otherwise this process becomes the command."""
    if shutil.which(program) is None:
        raise missing(program)
    if line.options.keys() & {"help", "usage", "version"}:
        _become([program, *line.arguments])
    try:
        hostlist, watcher = _prepare(program, machine, line)
    except (Unplaceable, SlurmError) as reason:
        remark(f"Slurm will choose the nodes: {reason}.")
        _become([program, *line.arguments])
    remark(f"Asking for {hostlist}, chosen for {label(machine.routing)} routing.")
    command = [program, f"--nodelist={hostlist}", *line.arguments]
    if program == "salloc":  # it needs the terminal and its signals to itself
        _become(command)
    status = _run(command, watcher)
    verdict = watcher.verdict()
    if verdict == guard.QUEUED:
        remark("The job could not start there at once. It queues as usual, for any nodes.")
    elif verdict == guard.UNREACHABLE:
        remark(
            "Slurm does not answer or refuses. If the job stays queued for these nodes, "
            "free it with: scontrol update JobId=ID ReqNodeList="
        )
    return status


def _prepare(program: Submitter, machine: Machine, line: CommandLine) -> tuple[str, guard.Guard]:
    """The hostlist to ask for, and a guard that is looking out for the job."""
    options = _options(program, line)
    watcher = guard.Guard()
    try:
        nodes = choose_nodes(machine, options)
        hostlist = compress(nodes)
        _dry_run(program, line, f"--nodelist={hostlist}")
        watcher.arm(nodes, blocks=program == "salloc" or "wait" in options)
    except BaseException:
        watcher.dismiss()
        raise
    return hostlist, watcher


def _options(program: Submitter, line: CommandLine) -> Options:
    """The command line overrides the variables, and they override the script."""
    if line.unknown:
        raise Unplaceable(f"it is not clear whether {line.unknown} takes a value; use = if so")
    if line.operands[:1] == [":"]:
        raise Unplaceable("it is a heterogeneous job")
    has_script = program == "sbatch" and "wrap" not in line.options
    directives = script_options(_read_script(line)) if has_script else {}
    return directives | variable_options(program, os.environ) | line.options


def _read_script(line: CommandLine) -> bytes:
    """The batch script, which stays there for sbatch to read."""
    if _script_is_on_stdin(line):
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


def _script_is_on_stdin(line: CommandLine) -> bool:
    return "wrap" not in line.options and line.operands[:1] in ([], ["/dev/stdin"])


def _dry_run(program: Submitter, line: CommandLine, pin: str) -> None:
    """Let Slurm judge what we do not: memory, GPUs, limits, and the site's own rules."""
    arguments, environment = line.arguments, dict(os.environ)
    if program == "salloc":  # it has no --test-only, so sbatch stands in
        options = {name: v for name, v in line.options.items() if name not in _SALLOC_ONLY}
        arguments = [f"--{name}" if v is None else f"--{name}={v}" for name, v in options.items()]
        arguments.append("--wrap=true")
        environment = {
            name.replace("SALLOC_", "SBATCH_", 1): value
            for name, value in environment.items()
            if not name.startswith("SBATCH_")
        }
    on_stdin = program == "sbatch" and _script_is_on_stdin(line)
    try:
        ask("sbatch", "--test-only", pin, *arguments, environment=environment, stdin=on_stdin)
    except SlurmError as error:
        raise Unplaceable(f"in a dry run on the nodes of our choice, {error}") from None
    finally:
        if on_stdin:
            os.lseek(_STDIN, 0, os.SEEK_SET)


def _become(command: list[str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(command[0], command)


def _run(command: list[str], watcher: guard.Guard) -> int:
    """Run sbatch. From here on a signal stops it, while we stay to see the job unpinned."""
    process = subprocess.Popen(command, close_fds=False)

    def stop(number: int, _: object) -> None:
        watcher.hurry()
        process.send_signal(number)

    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    status = process.wait()
    return status if status >= 0 else 128 - status
