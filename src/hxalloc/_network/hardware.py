"""The `[hardware]` table: how fast links are, and what a message costs beyond the wire."""

from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from hxalloc._errors import InputError
from hxalloc._schema import Count, Real, Table, one_of
from hxalloc._units import Bytes, Seconds, parse_bytes

HOSTS = ("mpi", "gpu", "ideal")

Gbps = Annotated[Real, Field(ge=1e-3, le=1e9)]
_Nanoseconds = Annotated[Real, Field(ge=0, le=1e9)]


def _from_file(given: Any, info: ValidationInfo) -> Any:
    if not isinstance(given, str | PathLike):
        return given
    from hxalloc._network.timings import read_timings

    return read_timings((info.context or {}).get("folder", Path()) / Path(given).expanduser())


def _by_size(points: tuple[tuple[int, float], ...]) -> tuple[tuple[int, float], ...]:
    points = tuple(sorted(points))
    for (size, _), (following, _) in pairwise(points):
        if size == following:
            raise InputError(f"the size {size:,} has two times; keep one")
    return points


Timings = Annotated[
    tuple[tuple[Bytes, Annotated[Seconds, Field(gt=0)]], ...],
    Field(min_length=1),
    BeforeValidator(_from_file),
    AfterValidator(_by_size),
]
"""Bytes and seconds. A file is read at once, so that its figures travel with the table."""


class Hardware(Table):
    """A host's figure that is None comes from the measurements, or else from the preset."""

    link_gbps: Gbps = 200
    """Of data, in each direction."""
    packet_bytes: Annotated[Count, Field(le=1 << 30), BeforeValidator(parse_bytes)] = 2048

    host: Annotated[str, one_of("host", *HOSTS)] | None = None
    ping_pong: Timings | None = None
    two_node_all_reduce: Timings | None = None

    message_overhead_ns: _Nanoseconds | None = None
    """The sender's time for a short message, and so the gap to its next."""
    latency_ns: _Nanoseconds | None = None
    """What else the two hosts add to a short message."""
    link_delay_ns: _Nanoseconds | None = None
    """Of each link, with the switch behind it."""
    eager_bytes: Bytes | None = None
    """A message up to this size is copied, and does not wait for its receiver."""
    copy_gbps: Gbps | None = None
    handshake_ns: _Nanoseconds | None = None
    """What a larger message takes more."""
    launch_ns: _Nanoseconds | None = None
    """To start a collective."""
    sum_gbps: Gbps | None = None
    """How fast a rank adds up what it receives in a reduction."""
    node_gbps: Gbps | None = None
    """Within a node: of each rank, in each direction."""
    node_latency_ns: _Nanoseconds | None = None
