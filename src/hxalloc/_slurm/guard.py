"""A small detached process that takes our node list off a job that has to queue.

It starts before the job is submitted and lives in a session of its own, so no signal to the
wrapper can leave a job pinned. It finds the job by its node list, for the job's id may never be
printed. Slurm refuses to change a running job, and would requeue it with the list; so the guard
stays until such a job has ended.
"""

import os
import select
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from math import inf
from time import monotonic, sleep

from hxalloc._slurm.commands import SlurmError, ask, listing

PATIENCE = 10
"""Seconds for which a job stays pinned while the scheduler has not looked at it."""
LATE_ARRIVAL = 15
"""Seconds in which the job of an interrupted or overtaken submission may still turn up."""
REQUEUE_INTERVAL = 60
"""The longest pause between looks at a running job, in seconds."""
OUTAGE = 3600
"""Seconds of silence from Slurm after which the guard gives up."""

SETTLED, QUEUED, UNREACHABLE = "settled", "queued", "unreachable"
_WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT", "EXPEDITING")


@dataclass(frozen=True)
class _Job:
    id: str
    required: str
    waits: bool
    reason: str
    requeues: bool


def _my_tied_jobs() -> list[_Job]:
    fields = ("JobID", "ReqNodes", "State", "Reason", "Requeue", "BatchFlag")
    rows = listing("squeue", fields, "--all", f"--user={os.getuid()}")
    return [
        _Job(job, required, state in _WAITING, reason, requeue == batch == "1")
        for job, required, state, reason, requeue, batch in rows
        if required
    ]


class Guard:
    """The wrapper's end. The submitting command inherits a pipe, whose closing shows its end."""

    def __init__(self, hostlist: str, *, blocks: bool) -> None:
        """Look out for a job on these nodes. `blocks`: the command lasts as long as its job."""
        older = [job.id for job in _my_tied_jobs()]
        theirs, self._lifeline = os.pipe()
        os.set_inheritable(self._lifeline, True)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(theirs), str(blocks), hostlist, *older],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs],
            start_new_session=True,
        )
        os.close(theirs)

    def verdict(self) -> str:
        """Call once the submitting command has ended. Waits until the job runs or is unpinned."""
        assert self._process.stdout
        os.close(self._lifeline)
        return self._process.stdout.readline().decode().strip() or UNREACHABLE


class _Watch:
    """The detached end."""

    def __init__(self, lifeline: str, blocks: str, hostlist: str, *older: str) -> None:
        self._nodes, self._older = _expand(hostlist), frozenset(older)
        self._blocks, self._lifeline = blocks == "True", int(lifeline)
        self._command_ended = False
        self._ours: dict[str, float] = {}  # when each was first seen
        self._adopting, self._adopt_until = True, inf
        self._verdict = SETTLED

    def run(self) -> None:
        pause, answered = 0.05, monotonic()
        while monotonic() - answered < OUTAGE:
            self._wait(pause)
            try:
                pinned = self._pinned_jobs()
                self._unpin(pinned)
            except SlurmError:
                if self._command_ended and monotonic() - answered > PATIENCE:
                    _tell(UNREACHABLE)
                pause = min(pause * 2, REQUEUE_INTERVAL)
                continue
            answered = monotonic()
            if any(job.waits for job in pinned):
                pause = 0.25
                continue
            if self._command_ended:
                _tell(self._verdict)
            if not (self._adopting or any(job.requeues for job in pinned)):
                return
            pause = min(pause * 1.5, 2 if self._adopting else REQUEUE_INTERVAL)

    def _wait(self, seconds: float) -> None:
        if self._command_ended:
            sleep(seconds)
        else:
            self._command_ended = bool(select.select([self._lifeline], [], [], seconds)[0])

    def _pinned_jobs(self) -> list[_Job]:
        new = [job for job in _my_tied_jobs() if job.id not in self._older]
        alike = [job for job in new if _expand(job.required) == self._nodes]
        if self._adopting:
            self._adopt(alike)
        return [job for job in alike if job.id in self._ours]

    def _adopt(self, jobs: list[_Job]) -> None:
        """The first job with our list may be that of a second wrapper, so more may follow.

        But not for long: the user may later ask for the same nodes, and mean it.
        """
        now = monotonic()
        for job in jobs:
            self._ours.setdefault(job.id, now)
        if self._command_ended or (self._ours and self._blocks):
            self._adopt_until = min(self._adopt_until, now + LATE_ARRIVAL)
        self._adopting = now < self._adopt_until and not (self._command_ended and self._ours)

    def _unpin(self, jobs: list[_Job]) -> None:
        # salloc's job is marked Priority on arrival if any other is ahead, even one that cannot
        # run. Only the scheduler's next pass tells whether it has to queue.
        undecided = ("None", "Priority") if self._blocks else ("None",)
        for job in jobs:
            overdue = monotonic() - self._ours[job.id] >= PATIENCE
            if job.waits and (job.reason not in undecided or overdue):
                ask("scontrol", "update", f"JobId={job.id}", "ReqNodeList=")
                self._verdict = QUEUED


@cache
def _expand(hostlist: str) -> frozenset[str]:
    # Our own expansion would bring NumPy into a process that may live for days.
    return frozenset(ask("scontrol", "show", "hostnames", hostlist).split())


def _tell(line: str) -> None:
    with suppress(BrokenPipeError):  # the wrapper may be long gone
        os.write(sys.stdout.fileno(), f"{line}\n".encode())


if __name__ == "__main__":
    _Watch(*sys.argv[1:]).run()
