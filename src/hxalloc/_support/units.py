"""Bytes and seconds, and what they come to in packets and cycles."""

import re
from dataclasses import dataclass
from decimal import Decimal
from reprlib import repr as abridged
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from hxalloc._support.arrays import Floats, Ints
from hxalloc._support.errors import InputError
from hxalloc._support.schema import Real, Whole

MAX_BYTES = 1 << 50
BYTES_PER_GIGABIT = 1e9 / 8
NANOSECOND = 1e-9

_QUANTITY = re.compile(r"\s*((?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*([^\W\d]*)\s*")
_BYTE_UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    f"{prefix}{infix}b": base**power
    for power, prefix in enumerate("kmgtp", 1)
    for infix, base in (("", 1000), ("i", 1024))
}
_TIME_UNITS = {"": 1, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}


def parse_bytes(given: Any) -> Any:
    """Let `64 KiB` stand for 65536."""
    if not isinstance(given, str):
        return given
    match = _QUANTITY.fullmatch(given)
    if match and re.fullmatch("[KMGTP]i?b", match[2]):
        raise InputError(f"{given!r} would be bits; for bytes, write {match[1]} {match[2][:-1]}B")
    if not match or match[2].lower() not in _BYTE_UNITS:
        raise InputError(
            f'cannot read {abridged(given)} as a size; write it like 65536, "64 KiB" or "1.5 GB". '
            "kB, MB, GB and TB are powers of 1000, and KiB, MiB, GiB and TiB of 1024"
        )
    return round(Decimal(match[1].replace("_", "")) * _BYTE_UNITS[match[2].lower()])


def parse_seconds(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    match = _QUANTITY.fullmatch(given)
    if not match or match[2].lower() not in _TIME_UNITS:
        raise InputError(f'cannot read {abridged(given)} as a time; write it like 0.002 or "2 ms"')
    return float(match[1].replace("_", "")) * _TIME_UNITS[match[2].lower()]


Bytes = Annotated[Whole, Field(le=MAX_BYTES), BeforeValidator(parse_bytes)]
Seconds = Annotated[Real, Field(ge=0), BeforeValidator(parse_seconds)]


def size_text(size: float) -> str:
    names = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
    power = sum(size >= 1024**power for power in range(1, len(names)))
    return f"{size / 1024**power:,.4g} {names[power]}"


def time_unit(seconds: float) -> tuple[float, str]:
    """The seconds in the unit that suits a time, and its name."""
    units = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
    return next((unit for unit in units if seconds >= unit[0]), units[-1])


def time_text(seconds: float) -> str:
    unit, name = time_unit(seconds)
    return f"{seconds / unit:,.2f} {name}"


@dataclass(frozen=True)
class Units:
    """What a packet and a cycle are worth."""

    link_gbps: float = 200
    packet_bytes: int = 2048
    packet_flits: int = 16

    @property
    def cycle_seconds(self) -> float:
        return self.packet_bytes * 8 / self.packet_flits / self.link_gbps / 1e9

    def packets(self, sizes: Floats) -> Ints:
        """A message is at least one packet."""
        return np.ceil(sizes / self.packet_bytes).clip(1).astype(np.int64)
