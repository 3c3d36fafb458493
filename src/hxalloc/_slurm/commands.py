"""Asking Slurm, through its own commands. No shell is involved, so names stay text."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import NoReturn

_TIMEOUT_SECONDS = 120
_END_OF_FIELD = "\x1f"
_RESHAPING_VARIABLES = ("SINFO_", "SQUEUE_", "SCONTROL_", "SLURM_JSON", "SLURM_YAML")


class SlurmError(OSError):
    """One of Slurm's commands is missing, or failed."""


def missing(program: str) -> SlurmError:
    return SlurmError(f"cannot run {program}; use a host that has Slurm's commands on its PATH")


def become(program: str, *arguments: str) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(program, [program, *arguments])
    except FileNotFoundError:
        raise missing(program) from None


def ask(*command: str) -> str:
    """What a command prints."""
    return run_command(command).stdout


def run_command(
    command: Sequence[str], environment: Mapping[str, str] = os.environ, *, stdin: bool = False
) -> subprocess.CompletedProcess[str]:
    """Run a command that has to succeed. With `stdin` it may read ours."""
    clean = {k: v for k, v in environment.items() if not k.startswith(_RESHAPING_VARIABLES)}
    try:
        done = subprocess.run(
            command,
            env=clean,
            stdin=None if stdin else subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except FileNotFoundError:
        raise missing(command[0]) from None
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} gave no answer in {_TIMEOUT_SECONDS} s") from None
    if done.returncode:
        complaint = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise SlurmError(f"{command[0]} failed: {complaint}")
    return done


def listing(program: str, fields: Sequence[str], *options: str) -> list[list[str]]:
    """Rows of sinfo or squeue. A field is never cut short, and may hold `|` or a new line."""
    layout = ",".join(f"{field}:{_END_OF_FIELD}" for field in fields)
    text = ask(program, "--noheader", "--noconvert", f"--Format={layout}", *options)
    rows = (row.split(_END_OF_FIELD) for row in text.split(f"{_END_OF_FIELD}\n"))
    return [row for row in rows if len(row) == len(fields)]
