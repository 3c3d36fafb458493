"""One rank's MPI requests. What a receive took shows only at its end, so they are kept first."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass

from hxalloc._workloads.recorded.calls import Calls, Group
from hxalloc._workloads.steps import ANY


@dataclass(slots=True)
class Posted:
    call: Hashable
    kind: str
    """send, buffer (a send that nobody waits for), receive, or a collective's."""
    group: Group | None
    peer: int
    """A place in the group; of a collective, the root."""
    tag: int
    bytes: int
    may_be_cancelled: bool = False
    is_void: bool = False
    number: int = -1


class Requests:
    def __init__(self) -> None:
        self._events: list[float | Posted | list[Posted]] = []  # a list is a wait
        # Libraries give one handle to all the sends that end at once.
        self._open: dict[Hashable, deque[Posted]] = defaultdict(deque)

    def compute(self, seconds: float) -> None:
        self._events.append(seconds)

    def post(
        self,
        request: Hashable,
        call: Hashable,
        kind: str,
        group: Group | None = None,
        peer: int = ANY,
        tag: int = ANY,
        size: int = 0,
    ) -> None:
        """What one call posts under one request ends together."""
        posted = Posted(call, kind, group, peer, tag, size)
        self._events.append(posted)
        self._open[request].append(posted)

    def cancel(self, request: Hashable) -> None:
        """It counts as cancelled unless its end says otherwise."""
        for posted in self._open.get(request, ()):
            posted.may_be_cancelled = posted.is_void = True

    def complete(self, request: Hashable, source: int, tag: int, is_cancelled: bool) -> None:
        for posted in self.end(request):
            posted.is_void = posted.may_be_cancelled and is_cancelled
            posted.peer = source if posted.peer == ANY else posted.peer
            posted.tag = tag if posted.tag == ANY else posted.tag

    def end(self, request: Hashable) -> list[Posted]:
        """The rank waits for what is returned."""
        ended = self.free(request)
        if self._events and isinstance(self._events[-1], list):
            self._events[-1] += ended
        else:
            self._events.append(ended.copy())
        return ended

    def free(self, request: Hashable) -> list[Posted]:
        queue, ended = self._open[request], list[Posted]()
        while queue and (not ended or queue[0].call == ended[0].call):
            ended.append(queue.popleft())
        if not queue:
            del self._open[request]
        return ended

    def replay(self, calls: Calls, rank: int) -> None:
        calls.begin(rank)
        for event in self._events:
            if isinstance(event, list):
                calls.wait(*(each.number for each in event if each.number >= 0))
            elif not isinstance(event, Posted):
                calls.compute(event)
            elif event.group and not event.is_void and ANY not in (event.peer, event.tag):
                peer, tag = event.group.members[event.peer], (event.group, event.tag)
                if event.kind == "receive":
                    event.number = calls.receive(peer, tag)
                elif event.kind == "send":
                    event.number = calls.send(peer, event.bytes, tag)
                elif event.kind == "buffer":
                    calls.send(peer, event.bytes, tag)
                else:
                    event.number = calls.collective(
                        event.kind, event.group, event.bytes, event.peer
                    )


def remark_on_unfollowed(counts: Counter[str]) -> list[str]:
    listed = ", ".join(f"{count:,} of {name}" for name, count in counts.most_common())
    return [f"Calls whose traffic is missing from the recording: {listed}."] if counts else []
