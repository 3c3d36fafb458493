"""One rank's trace from PyTorch's profiler: what ran on its GPU, and what NCCL was asked for.

Times are the trace's own microseconds.
"""

import json
import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf, isfinite
from pathlib import Path
from typing import Any, NamedTuple

from hxalloc._support.errors import InputError
from hxalloc._workloads.recorded.text import MAX_RANKS, contents, quoted

_AGAIN = "record CPU and CUDA activities with torch.profiler, in PyTorch 2.4 or later"
_ON_GPU = ("kernel", "gpu_memcpy", "gpu_memset")
_ON_HOST = ("cuda_runtime", "cuda_driver")
_REQUEST = "record_param_comms"
_KINDS = (
    *("all-reduce", "all-gather", "reduce-scatter", "all-to-all"),
    *("broadcast", "reduce", "gather", "scatter", "send", "recv"),
)
_OF_WRONG_VALUES = IndexError, TypeError, ValueError, AttributeError, OverflowError, RecursionError
_ELEMENT_BYTES = {
    "Bool|Byte|Char|Float[48]_.*": 1,
    "Half|BFloat16|Short|UInt16": 2,
    "Float|Int|UInt32|ComplexHalf": 4,
    "Double|Long|UInt64|ComplexFloat": 8,
    "ComplexDouble": 16,
}


@dataclass(slots=True)
class Request:
    """A collective, a send or a receive."""

    kind: str
    group: str
    members: range | tuple[int, ...]
    bytes: int
    """Of the whole vector, or all that the rank puts into an all-to-all."""
    peer: int
    """A message's other rank, or the place of a collective's root."""
    splits: tuple[int, ...] | None
    """An all-to-all's bytes for each member: empty if equal, None if the profiler cut the list."""
    is_uneven: bool = False
    """Then it runs as its messages. Only the traces of all its members tell."""


class Kernel(NamedTuple):
    start: float
    end: float
    launch: float
    """-inf if the trace lacks it."""
    stream: str
    requests: tuple[Request, ...] = ()


@dataclass
class RankTrace:
    rank: int | None
    ranks: int = 0
    computing: list[Kernel] = field(default_factory=list)
    communicating: list[Kernel] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    """When the host, or a stream other than NCCL's own, was told to wait for something."""
    stalls: list[tuple[float, float]] = field(default_factory=list)
    """While the host itself waited."""


class _Event(NamedTuple):
    start: float
    end: float
    category: str
    name: str
    stream: str
    args: dict[str, Any]


def read_trace(path: Path) -> RankTrace:
    text = contents(path, "pytorch").decode("utf-8-sig", "replace")
    try:
        document = json.loads(text, object_hook=_event, strict=False)
        events = [each for each in document["traceEvents"] if isinstance(each, _Event)]
        events.sort(key=lambda event: event.start)
        return _trace(events, document.get("distributedInfo") or {})
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno}: the JSON is broken or cut short ({error.msg}); export it again"
        ) from None
    except KeyError as error:
        raise InputError(f"it lacks {error}; {_AGAIN}") from None
    except _OF_WRONG_VALUES as error:
        raise InputError(f"a value is wrong ({error}); {_AGAIN}") from None


def _event(table: dict[str, Any]) -> Any:
    """Most events are dropped while the file is parsed, to save memory."""
    if "ph" not in table:
        return table
    category, name = str(table.get("cat")).lower(), str(table.get("name"))
    if table["ph"] != "X" or not (category in _ON_GPU or category in _ON_HOST or name == _REQUEST):
        return None
    start, time, args = float(table["ts"]), float(table["dur"]), table.get("args", {})
    if not (isfinite(start + time) and time >= 0):
        raise ValueError(f"the time of {quoted(name)}")
    return _Event(
        start, start + time, category, name, str(args.get("stream", table.get("tid"))), args
    )


def _trace(events: list[_Event], about: dict[str, Any]) -> RankTrace:
    trace = RankTrace(int(about["rank"]) if "rank" in about else None)
    calls = [each for each in events if each.category in _ON_HOST]
    launches = {
        each.args["correlation"]: each.start for each in calls if "correlation" in each.args
    }
    asked = [each for each in events if each.name == _REQUEST and _kind(each.args)]
    by_id = {each.args["External id"]: each.args for each in asked if "External id" in each.args}
    for call in calls:
        is_stall = "Synchronize" in call.name
        if is_stall or ("WaitEvent" in call.name and call.args.get("External id") not in by_id):
            trace.waits.append(call.start)
            trace.stalls += [(call.start, call.end)] * is_stall

    nccl = []
    for event in events:
        if event.category in _ON_GPU:
            launch = launches.get(event.args.get("correlation"), -inf)
            kernel = Kernel(event.start, event.end, launch, event.stream)
            if re.search("[nr]ccl", event.name):
                nccl.append((kernel, by_id.get(event.args.get("External id"), {}) | event.args))
            else:
                trace.computing.append(kernel)
    described = _described(nccl, asked)
    if not described:
        backend = str(about.get("backend", "nccl"))
        if "nccl" not in backend and backend != "undefined":
            raise InputError(f"its back end is {quoted(backend)}; record a run that uses NCCL")
        lack = "its NCCL kernels have no sizes" if nccl else "this trace has no NCCL kernels"
        raise InputError(f"{lack}; {_AGAIN}")

    sizes = (each["Group size"] for _, some in described for each in some)
    trace.ranks = int(about.get("world_size") or max(sizes))
    if not 0 <= (trace.rank or 0) < trace.ranks <= MAX_RANKS:
        raise InputError(f"rank {trace.rank} of {trace.ranks:,} is impossible; {_AGAIN}")
    groups = {
        str(group.get("pg_name")): _members(str(group["ranks"]), group["pg_size"], trace.ranks)
        for group in about.get("pg_config", ())
        if group.get("ranks") and "pg_size" in group
    }
    for kernel, some in described:
        requests = tuple(_request(each, groups, trace.ranks) for each in some)
        if requests := tuple(each for each in requests if len(each.members) > 1):
            trace.communicating.append(kernel._replace(requests=requests))
    if not trace.communicating:
        raise InputError("its groups have one rank each; record a run on two GPUs or more")
    return trace


def _described(
    nccl: list[tuple[Kernel, dict[str, Any]]], asked: list[_Event]
) -> list[tuple[Kernel, list[dict[str, Any]]]]:
    """The kernel of a batch has no sizes, so it takes all requests since the launch before it."""
    launches, starts = sorted(each.launch for each, _ in nccl), [each.start for each in asked]
    described: list[tuple[Kernel, list[dict[str, Any]]]] = []
    places: dict[object, int] = {}
    unknown = 0
    for kernel, args in nccl:
        some = [args]
        if not _kind(args):
            at = bisect_left(launches, kernel.launch)
            first = bisect_right(starts, launches[at - 1]) if at else 0
            some = [each.args for each in asked[first : bisect_right(starts, kernel.launch)]]
        if (earlier := places.get(args.get("External id"), -1)) >= 0 and (not some or _kind(args)):
            # NCCL split one request into several kernels.
            whole, requests = described[earlier]
            described[earlier] = whole._replace(end=kernel.end), requests
        elif some:
            if args.get("External id"):
                places[args["External id"]] = len(described)
            described.append((kernel, some))
        elif described or kernel.launch > -inf:  # others were asked for before the trace began
            unknown += 1
    if unknown and described:
        raise InputError(
            f"{unknown:,} of its NCCL kernels have no sizes, as in a CUDA graph or outside "
            "torch.distributed; profile a step without those"
        )
    return described


def _kind(args: dict[str, Any]) -> str | None:
    """Of names such as `_allgather_base` and `all_to_allv`. None for `wait` and its like."""
    name = str(args.get("Collective name")).lower().replace("_", "")
    return next((kind for kind in _KINDS if name.startswith(kind.replace("-", ""))), None)


def _request(
    args: dict[str, Any], groups: dict[str, range | tuple[int, ...] | None], ranks: int
) -> Request:
    kind, name, dtype = str(_kind(args)), str(args.get("Process Group Name")), str(args["dtype"])
    listed = str(args.get("Process Group Ranks", ""))
    members = groups.get(name) or _members(listed, args["Group size"], ranks)
    if not members:
        raise InputError(f"it does not list the ranks of the group {quoted(name)}; {_AGAIN}")
    unit = next((size for form, size in _ELEMENT_BYTES.items() if re.fullmatch(form, dtype)), 0)
    if not unit:
        raise InputError(f"the size of its dtype {quoted(dtype)} is unknown; use another type")
    count, peer = int(args["In msg nelems"]), int(args.get("Rank", 0))
    splits: tuple[int, ...] | None = ()
    if kind == "all-to-all":
        listed = str(args.get("In split size", ""))
        parts = _numbers(listed)
        # Splits count the tensor's rows.
        splits = tuple(part * count * unit // sum(parts) for part in parts) if any(parts) else ()
        splits = splits if len(splits) in (0, len(members)) and "..." not in listed else None
    else:
        count = max(count, int(args["Out msg nelems"]))
    if kind in ("send", "recv"):
        key = "Dst Rank" if kind == "send" else "Src Rank"
        peer = int(args[key]) if key in args or "Rank" not in args else members[peer]
    elif kind not in ("broadcast", "reduce", "gather", "scatter"):
        peer = 0
    return Request(kind, name, members, count * unit, peer, splits)


@lru_cache(maxsize=256)
def _members(listed: str, size: int, ranks: int) -> range | tuple[int, ...] | None:
    """Evenly spaced ranks are a range. The profiler cuts a list of more than 30."""
    head, cut, tail = listed.partition("...")
    first, size = _numbers(head), int(size)
    if not first or size > ranks:
        return range(ranks) if size == ranks else None
    step = first[1] - first[0] if first[1:] else 1
    spaced = range(first[0], first[0] + size * step, step)
    if list(spaced[: len(first)]) == first and _numbers(tail) in ([], [spaced[-1]]):
        return spaced
    return None if cut else tuple(first)


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]
