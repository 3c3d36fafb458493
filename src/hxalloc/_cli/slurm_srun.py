"""`hxalloc slurm srun`. This process only waits for a plan, and then becomes srun.

The plan is made in a child, so that no crash, hang or user's code can keep the step from running,
or touch its input, output and environment.
"""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress
from typing import IO, TYPE_CHECKING

import typer

from hxalloc._cli.slurm_machine import load_given_machine
from hxalloc._cli.terminal import remark
from hxalloc._support.errors import InputError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from hxalloc._slurm.srun_options import SrunCall

_SECONDS_TO_PLAN = 300
_STDIN, _STDOUT, _STDERR = range(3)


def srun(context: typer.Context) -> None:
    """Run srun inside an allocation, with the ranks in a better order over the same nodes.

    The machine file is --machine FILE or $HXALLOC_MACHINE. --workload WHAT, with --packets N or
    --bytes SIZE, says what the ranks send, and --together or --no-together whether a node's ranks
    are consecutive, as for `hxalloc place`. All else is for srun. If anything fails, the step runs
    as plain srun would have run it.
    """
    from tempfile import TemporaryFile

    from hxalloc._slurm.commands import missing
    from hxalloc._slurm.srun_options import read_srun_call

    call = read_srun_call(context.args)
    arguments = call.arguments
    if not call.options.keys() & {"help", "usage", "version"}:
        try:
            hostfile = TemporaryFile("w", encoding="utf-8")  # noqa: SIM115, as srun inherits it
            arguments, news = _wait_for_plan(call, hostfile)
            os.set_inheritable(hostfile.fileno(), arguments != call.arguments)
        except Exception as error:
            arguments, news = _plain(call, error)
        if "quiet" not in call.options:
            with suppress(OSError):
                remark(f"hxalloc: {news}")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp("srun", ["srun", *arguments])
    except FileNotFoundError:
        raise missing("srun") from None


def _plain(call: SrunCall, reason: BaseException | str) -> tuple[list[str], str]:
    from hxalloc._slurm.options import Unplaceable

    is_foreseen = isinstance(reason, str | Unplaceable | InputError | OSError)
    why = str(reason) if is_foreseen else f"the planner failed with {reason!r}"
    return call.arguments, f"Slurm will order the ranks: {why}."


def _wait_for_plan(call: SrunCall, hostfile: IO[str]) -> tuple[list[str], str]:
    from multiprocessing import get_context

    forking = get_context("fork")
    answers, answer = forking.Pipe(duplex=False)
    planner = forking.Process(target=_plan, args=(call, hostfile, answer))
    planner.start()
    answer.close()
    try:
        if not answers.poll(_SECONDS_TO_PLAN):
            return _plain(call, f"no order was found in {_SECONDS_TO_PLAN} s")
        plan: tuple[list[str], str] = answers.recv()
        return plan
    except EOFError:
        return _plain(call, "the planner died, perhaps for want of memory")
    finally:
        _end_with_its_steps(planner.pid)
        planner.kill()
        planner.join()


def _plan(call: SrunCall, hostfile: IO[str], answer: Connection) -> None:
    from threading import Thread

    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)
        os.dup2(_STDERR, _STDOUT)
        Thread(target=_follow_parent, daemon=True).start()

        from hxalloc._slurm.srun import ordered_arguments, refuse_unsuited_step

        refuse_unsuited_step(call)
        plan = ordered_arguments(load_given_machine(call.ours.get("--machine")), call, hostfile)
        sys.stdout.flush()
    except BaseException as error:
        plan = _plain(call, error)
    answer.send(plan)


def _follow_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        _end_with_its_steps(os.getpid())


def _end_with_its_steps(planner: int | None) -> None:
    """On SIGTERM, an srun of the planner's group cancels its trial step."""
    if planner:
        with suppress(ProcessLookupError):
            os.killpg(planner, signal.SIGTERM)
