"""The `[hardware]` table: how fast links are, and what a message costs beyond the wire."""

from itertools import pairwise
from math import ceil
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from hxalloc._network.timings import KEYS, peak_speed, read_timings
from hxalloc._support.errors import InputError, blame
from hxalloc._support.schema import Count, Real, Table, as_name, one_of
from hxalloc._support.units import BYTES_PER_GIGABIT, NANOSECOND, Bytes, Seconds, parse_bytes

HOSTS = ("mpi", "gpu", "ideal")
_USUAL_GBPS = (1, 10, 25, 32, 40, 54.56, 100, 200, 400, 800)


def _not_zero(given: Any) -> Any:
    if isinstance(given, int | float) and given <= 0:
        raise InputError(f"give a speed in Gb/s above 0, such as 200, not {given}")
    return given


Gbps = Annotated[Real, Field(ge=1e-3, le=1e9), BeforeValidator(_not_zero)]
_Nanoseconds = Annotated[Real, Field(ge=0, le=1e9)]


def link_gbps_for(speed: float) -> float:
    """The slowest of the usual links that carries so many bytes a second, give or take noise."""
    gbps = speed / BYTES_PER_GIGABIT
    return next((rate for rate in _USUAL_GBPS if gbps <= rate * 1.02), ceil(gbps))


def _by_size(points: tuple[tuple[int, float], ...]) -> tuple[tuple[int, float], ...]:
    points = tuple(sorted(points))
    for (size, _), (following, _) in pairwise(points):
        if size == following:
            raise InputError(f"the size {size:,} has two times; keep one")
    return points


Timings = Annotated[
    tuple[tuple[Bytes, Annotated[Seconds, Field(ge=NANOSECOND)]], ...],
    Field(min_length=1),
    AfterValidator(_by_size),
]


class Hardware(Table):
    """A host's figure that is None comes from the measurements, or else from the preset."""

    link_gbps: Gbps = 200
    """Of data, in each direction. If it is not given, a ping-pong tells it."""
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
    memory_gbps: Gbps | None = None
    """Within a node: of all its ranks together."""
    node_latency_ns: _Nanoseconds | None = None

    def with_host(self, host: str) -> dict[str, Any]:
        """Its keys. What summing costs a CPU says nothing about a GPU, nor the reverse."""
        keys = self.model_dump(exclude_unset=True) | {"host": host}
        changes_kind = (as_name(host) == "gpu") != (self.host == "gpu")
        return keys | {"two_node_all_reduce": None} if changes_kind else keys

    @model_validator(mode="before")
    @classmethod
    def _read_files(cls, given: Any, info: ValidationInfo) -> Any:
        """At once, so that their figures travel with the table."""
        table, folder = cls.spelt(given), (info.context or {}).get("folder", Path())
        for kind, key in reversed(KEYS.items()):  # an all-reduce shows the launch best
            if isinstance(table, dict) and isinstance(table.get(key), str | PathLike):
                with blame(key):
                    measured = read_timings(folder / Path(table.pop(key)).expanduser(), kind)
                table = measured.as_keys() | table
        return table

    @model_validator(mode="after")
    def _follow_the_ping_pong(self) -> Self:
        speed = self.ping_pong and peak_speed(self.ping_pong)
        if speed and "link_gbps" not in self.model_fields_set:
            vars(self)["link_gbps"] = float(link_gbps_for(speed))  # it still counts as not given
        return self
