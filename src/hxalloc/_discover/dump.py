"""Reading the output of `ibnetdiscover`, as records or as the list of ports that `-p` gives."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from hxalloc._support.errors import InputError

MAX_DUMP_BYTES = 256 << 20

_RECORD = re.compile(r'(?i:switch|h?ca|rt)\s*\d+\s*"([SHR]-\w+)"(?:\s*#\s*"(.*)")?')
_PORT = re.compile(
    r'\[(?P<port>\d{1,9})\][^"]*"(?P<peer>[SHR?]-\w+)"\s*\[(?P<peer_port>\d{1,9})\]'
    r'(?:\[ext \d+\])?(?:\((?P<port_guid>\w+)\))?(?:[^"]*"(?P<description>.*)")?'
    r"(?i:\s*lid\s+(?P<lid>\d{1,5}))?(?:\s+(?P<speed>\d{1,2}[xX]\w+))?"
)
_END = r"(SW|CA|RT)\s+(\d{1,5})\s+(\d{1,3})\s+0x([0-9a-f]{16})"
_LISTED_PORT = re.compile(
    rf"{_END}\s+(.*?)\s*(?:-\s+{_END}\s+\(\s*'(.*?)'\s+-\s+'(.*)'\s*\)|'(.*)')$", re.IGNORECASE
)
_LISTED_START = re.compile(r"(?i:SW|CA|RT)\s+\d+\s+\d+\s+0[xX]")
_KINDS = {"SW": "S", "CA": "H", "RT": "R"}
_LANE_GBPS = dict(SDR=2, DDR=4, QDR=8, FDR10=10, FDR=13.64, EDR=25, HDR=50, NDR=100, XDR=200)  # noqa: C408


@cache
def gbps(speed: str) -> float:
    """The data rate of a speed such as 4xNDR; 0 if we do not know it."""
    lanes, _, generation = speed.upper().partition("X")
    return round(int(lanes) * _LANE_GBPS.get(generation, 0), 2) if lanes.isdecimal() else 0


class Plug(NamedTuple):
    """One end of a cable: a switch's or an adapter's GUID, and its port."""

    guid: str
    port: int


class Trunk(NamedTuple):
    """A cable between two switches."""

    one: Plug
    other: Plug
    speed: str


class Adapter(NamedTuple):
    """One cabled port of a host's adapter."""

    description: str
    port: int
    guid: str
    switch: Plug
    port_guid: str
    lid: int
    """-1 if the dump does not tell it."""
    speed: str


@dataclass(frozen=True)
class Cabling:
    switches: dict[str, str]
    """Each switch's description, by its GUID."""
    trunks: list[Trunk]
    adapters: list[Adapter]
    is_whole: bool
    """Whether both ends tell of each adapter's cable. In a dump that is cut short, they do not."""

    def name(self, switch: str) -> str:
        return f"{switch} ({self.switches[switch]})" if self.switches[switch] else switch

    def name_plug(self, plug: Plug) -> str:
        return f"port {plug.port} of {self.name(plug.guid)}"


class _FarEnd(NamedTuple):
    plug: Plug
    description: str
    port_guid: str
    lid: int
    speed: str


def parse_dump(lines: Iterable[tuple[int, str]]) -> Cabling:
    records: dict[str, str] = {}
    far_ends: dict[Plug, _FarEnd] = {}
    here = None
    for number, indented in lines:
        line = indented.lstrip()
        if here and line.startswith("["):
            if found := _PORT.match(line):
                port, peer, peer_port, port_guid, description, lid, speed = found.groups("")
                if (plug := Plug(here, int(port))) in far_ends:
                    raise _repeated(f"line {number} lists port {port} of {here}")
                far = Plug(peer, int(peer_port))
                far_ends[plug] = _FarEnd(far, description, port_guid, int(lid or -1), speed)
            elif re.match(r"\[\d+\]", line):
                raise InputError(
                    f"line {number} names no other end for its port, as in "
                    '[1] "S-0002c90200400e30"[7]; if the dump is cut short, take it again'
                )
        elif record := _RECORD.match(line):
            here = record[1]
            if here in records:
                raise _repeated(f"line {number} describes {here}")
            records[here] = record[2] or ""
        elif _LISTED_START.match(line):
            plug, description, far_end = _listed_port(number, line)
            if plug in far_ends:
                raise _repeated(f"line {number} lists port {plug.port} of {plug.guid}")
            records[plug.guid] = description
            if far_end:
                far_ends[plug] = far_end
    return _connect(records, far_ends)


def _listed_port(number: int, line: str) -> tuple[Plug, str, _FarEnd | None]:
    """This list has only the GUIDs of ports, so they stand for those of their adapters."""
    if not (found := _LISTED_PORT.match(line)):
        raise InputError(
            f"line {number} does not end in quoted descriptions, as in ( 'leaf1' - 'n1 mlx5_0' ); "
            "if the dump is cut short, take it again"
        )
    kind, _, port, guid, speed, far_kind, lid, far_port, far_guid, here, there, alone = (
        found.groups("")
    )
    plug = Plug(f"{_KINDS[kind.upper()]}-{guid.lower()}", int(port))
    if not far_kind:
        return plug, alone, None
    far = Plug(f"{_KINDS[far_kind.upper()]}-{far_guid.lower()}", int(far_port))
    return plug, here, _FarEnd(far, there, far_guid, int(lid), "".join(speed.split()))


def _repeated(what: str) -> InputError:
    return InputError(f"{what} again; give one dump, as ibnetdiscover wrote it")


def _connect(records: dict[str, str], far_ends: dict[Plug, _FarEnd]) -> Cabling:
    switches = {guid: description for guid, description in records.items() if guid[0] == "S"}
    if not switches:
        raise InputError(
            'no line like `Switch 36 "S-0002c90200400e30"` or `SwitchName=leaf1` is here; give the '
            "output of `ibnetdiscover` or of `scontrol show topology`, or Slurm's topology.conf or "
            "topology.yaml, as UTF-8 text or gzipped"
        )
    trunks, adapters = [], []
    for near, (far, description, port_guid, lid, speed) in far_ends.items():
        if far.guid[0] == "S" and far.guid not in switches:
            raise InputError(
                f"{near.guid} is cabled to switch {far.guid}, which has no record; "
                "the dump is cut short, so take it again"
            )
        if near.guid[0] != "S":
            continue
        if back := far_ends.get(far):
            speed = min(filter(gbps, (speed, back.speed)), key=gbps, default=speed)
        if far.guid[0] == "H":
            text = (description or records.get(far.guid, "")).strip()
            if not text.endswith("Aggregation Node"):  # a part of the switch, for SHARP
                adapters.append(Adapter(text, far.port, far.guid, near, port_guid, lid, speed))
        elif far.guid[0] == "S" and far.guid != near.guid and (near < far or not back):
            trunks.append(Trunk(min(near, far), max(near, far), speed))
    is_whole = all(each.guid in records for each in adapters) and all(
        end.plug in far_ends for near, end in far_ends.items() if near.guid[0] == "H"
    )
    return Cabling(switches, trunks, adapters, is_whole)
