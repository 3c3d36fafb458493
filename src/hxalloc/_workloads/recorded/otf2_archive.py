"""OTF2 archives, as Score-P writes them. The time outside MPI's functions is computation."""

from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import as_input
from hxalloc._workloads.recorded.calls import MAX_OPERATIONS, Calls, Group, WholeProgram
from hxalloc._workloads.recorded.mpi_requests import Requests, remark_on_unfollowed

MAX_EVENTS = 5 * MAX_OPERATIONS
_UNEVEN = "The archive has only the totals of {}, so each rank sends as much as the busiest."


def read_archive(anchor: Path) -> WholeProgram:
    for file in anchor, anchor.with_suffix(".def"), *anchor.with_suffix("").glob("*"):
        as_input(file)
    with blame(anchor):
        try:
            import _otf2
            import otf2
        except ImportError:
            raise InputError("reading OTF2 takes an extra; pip install 'hxalloc[otf2]'") from None
        try:
            with otf2.reader.open(str(anchor)) as trace:
                return _ArchiveReader(anchor, trace).program()
        except (_otf2.Error, otf2.error.Error, LookupError) as error:
            raise InputError(
                f"cannot read this OTF2 archive ({error}); keep its .otf2 and .def files and its "
                "folder of events together"
            ) from None


def _collective(name: str, sent: int, received: int, ranks: int) -> tuple[str, int] | None:
    """Score-P counts bytes as if each rank sent straight to all that need its data."""
    return {
        "BARRIER": ("barrier", 0),
        "BCAST": ("broadcast", received),
        "REDUCE": ("reduce", sent),
        "ALLREDUCE": ("all-reduce", sent // ranks),
        "GATHER": ("gather", received),
        "SCATTER": ("scatter", sent),
        "ALLGATHER": ("all-gather", received),
        "ALLTOALL": ("all-to-all", sent // ranks),
        "REDUCE_SCATTER": ("reduce-scatter", sent),
        "SCAN": ("scan", (sent + received) // (ranks + 1)),
        "EXSCAN": ("scan", (sent + received) // max(ranks - 1, 1)),
    }.get(name.removesuffix("_BLOCK").rstrip("VW"))


class _ArchiveReader:
    def __init__(self, anchor: Path, trace: Any) -> None:
        from otf2 import GroupType, Paradigm

        definitions, world = trace.definitions, (GroupType.COMM_LOCATIONS, Paradigm.MPI)
        worlds = [each for each in definitions.groups if (each.group_type, each.paradigm) == world]
        if not worlds:
            raise InputError("the archive has no MPI ranks; trace an MPI program")
        if sum(location.number_of_events for location in definitions.locations) > MAX_EVENTS:
            raise InputError(
                f"it is past the limit of {MAX_EVENTS:,} events; filter out the program's own "
                "functions, or trace a shorter run"
            )
        self.trace, self.mains = trace, set(worlds[0].members)
        self.ranks = {main.group: rank for rank, main in enumerate(worlds[0].members)}
        self.calls = Calls(anchor, len(self.ranks))
        self.requests = [Requests() for _ in self.ranks]
        self.unfollowed, self.uneven = Counter[str](), set[str]()
        self.group = cache(self._group)
        self.depths, self.left = Counter[Any](), dict[Any, int]()  # in MPI, and since when outside
        self.kinds = Counter[str]()

    def program(self) -> WholeProgram:
        for location, event in self.trace.events:
            if location.group in self.ranks:
                self._take(location, event)
        if (
            self.kinds["MpiIrecvRequest"] > self.kinds["MpiRequestCancelled"]
            and not self.kinds["MpiIrecv"]
        ):
            raise InputError("the archive omits the ends of receives; use `hxalloc record`")
        for rank, requests in enumerate(self.requests):
            requests.replay(self.calls, rank)
        uneven = [_UNEVEN.format(", ".join(sorted(self.uneven)))] if self.uneven else []
        program = self.calls.program([*remark_on_unfollowed(self.unfollowed), *uneven])
        if not program.meetings and not len(program.sends):
            raise InputError("the archive has no MPI messages; trace with MPI events switched on")
        return program

    def _group(self, communicator: Any) -> Group | None:
        """None for an intercommunicator, and for a rank's own."""
        members = communicator.group.members if hasattr(communicator, "group") else ()
        ranks = tuple(self.ranks[member.group] for member in members)
        return self.calls.group(ranks, communicator) if ranks else None

    def _take(self, location: Any, event: Any) -> None:
        requests, kind = self.requests[self.ranks[location.group]], type(event).__name__
        # What blocks has its thread for a request, which ends when the thread leaves MPI.
        request, call = getattr(event, "request_id", location), self.left.get(location)
        group = self.group(event.communicator) if hasattr(event, "communicator") else None
        if not hasattr(getattr(event, "communicator", location), "group"):
            self.unfollowed["calls on an intercommunicator"] += 1
        self.kinds[kind] += 1
        match kind:
            case "Enter" | "Leave" if event.region.name.upper().startswith("MPI_"):
                if location in self.mains and call is not None and not self.depths[location]:
                    requests.compute((event.time - call) / self.trace.timer_resolution)
                self.depths[location] += 1 if kind == "Enter" else -1
                if not self.depths[location]:
                    self.left[location] = event.time
            case "MpiSend" | "MpiIsend":
                size = event.msg_length
                requests.post(request, call, "send", group, event.receiver, event.msg_tag, size)
            case "MpiRecv" | "MpiProbe" if kind == "MpiRecv" or event.message_id < 2**64 - 1:
                tag = event.msg_tag if kind == "MpiRecv" else event.tag
                requests.post(request, call, "receive", group, event.sender, tag)
            case "MpiIrecvRequest":
                requests.post(request, call, "receive")
            case "MpiIrecv":
                for posted in requests.end(request):
                    posted.group, posted.peer, posted.tag = group, event.sender, event.msg_tag
            case "MpiIsendComplete":
                requests.end(request)
            case "MpiRequestCancelled":
                requests.cancel(request)
                requests.free(request)
            case "NonBlockingCollectiveRequest":
                requests.post(request, call, "barrier")
            case "MpiCollectiveEnd" | "NonBlockingCollectiveComplete" if group:
                if kind == "MpiCollectiveEnd":
                    requests.post(request, call, "barrier")
                self._end_collective(requests, request, group, event)
            case "RmaPut" | "RmaGet" | "RmaAtomic":
                self.unfollowed[f"one-sided {kind[3:].lower()}s"] += 1
        if not self.depths[location]:
            requests.end(location)

    def _end_collective(self, requests: Requests, request: Any, group: Group, event: Any) -> None:
        name, ranks = str(event.collective_op).rpartition(".")[2], len(group.members)
        known = _collective(name, event.size_sent, event.size_received, ranks)
        for posted in requests.end(request):
            if known:
                posted.kind, posted.bytes = known
                posted.group, posted.tag = group, 0
                posted.peer = event.root if event.root < ranks else 0
        if name in ("ALLTOALLV", "ALLTOALLW"):
            self.uneven.add(f"MPI_{name.capitalize()}")
