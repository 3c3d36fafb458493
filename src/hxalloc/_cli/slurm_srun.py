"""`hxalloc slurm srun`. This process only waits for a plan, and then becomes srun.

The plan is made in a child, so that no crash, hang or user's code can keep the step from running,
or touch its input, output and environment.
"""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection
from tempfile import TemporaryFile
from threading import Thread
from typing import IO, NoReturn

from hxalloc._cli.terminal import remark
from hxalloc._slurm.commands import become
from hxalloc._slurm.options import CommandLine, Unplaceable
from hxalloc._support.errors import InputError

_SECONDS_TO_PLAN = 300
_STDIN, _STDOUT, _STDERR = range(3)

Planner = Callable[[IO[str]], tuple[list[str], str]]
"""Writes an order to a file that srun will inherit, and returns srun's arguments and news."""


def become_srun(call: CommandLine, planner: Planner) -> NoReturn:
    if call.runs_no_job:
        become("srun", *call.arguments)
    try:
        hostfile = TemporaryFile("w", encoding="utf-8")  # noqa: SIM115, as srun inherits it
        arguments, news = _wait_for_plan(call, planner, hostfile)
        os.set_inheritable(hostfile.fileno(), arguments != call.arguments)
    except Exception as error:
        arguments, news = _plain(call, error)
    if "quiet" not in call.options:
        with suppress(OSError):
            remark(f"hxalloc: {news}")
    become("srun", *arguments)


def _plain(call: CommandLine, reason: BaseException | str) -> tuple[list[str], str]:
    is_foreseen = isinstance(reason, str | Unplaceable | InputError | OSError)
    why = str(reason) if is_foreseen else f"the planner failed with {reason!r}"
    return call.arguments, f"Slurm will order the ranks: {why}."


def _wait_for_plan(call: CommandLine, planner: Planner, hostfile: IO[str]) -> tuple[list[str], str]:
    forking = get_context("fork")
    answers, answer = forking.Pipe(duplex=False)
    child = forking.Process(target=_plan, args=(call, planner, hostfile, answer))
    child.start()
    answer.close()
    try:
        if not answers.poll(_SECONDS_TO_PLAN):
            return _plain(call, f"no order was found in {_SECONDS_TO_PLAN} s")
        plan: tuple[list[str], str] = answers.recv()
        return plan
    except EOFError:
        return _plain(call, "the planner died, perhaps for want of memory")
    finally:
        _end_with_its_steps(child.pid)
        child.kill()
        child.join()


def _plan(call: CommandLine, planner: Planner, hostfile: IO[str], answer: Connection) -> None:
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)
        os.dup2(_STDERR, _STDOUT)
        Thread(target=_follow_parent, daemon=True).start()
        plan = planner(hostfile)
        sys.stdout.flush()
    except BaseException as error:
        plan = _plain(call, error)
    answer.send(plan)


def _follow_parent() -> None:
    if parent := parent_process():
        parent.join()
        _end_with_its_steps(os.getpid())


def _end_with_its_steps(planner: int | None) -> None:
    """On SIGTERM, an srun of the planner's group cancels its trial step."""
    if planner:
        with suppress(ProcessLookupError):
            os.killpg(planner, signal.SIGTERM)
