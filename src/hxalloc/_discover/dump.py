"""Reading the output of `ibnetdiscover`."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from hxalloc._discover.lines import DumpSource, numbered_lines
from hxalloc._discover.speeds import slower_of
from hxalloc._errors import InputError

MAX_DUMP_BYTES = 256 << 20

_RECORD = re.compile(r'(?i:switch|h?ca|rt)\s+\d+\s+"([SHR]-\w+)"(?:\s*#\s*"(.*)")?')
_PORT = re.compile(
    r'\[(?P<port>\d{1,9})\][^"]*"(?P<peer>[SHR?]-\w+)"\s*\[(?P<peer_port>\d{1,9})\]'
    r'(?:\[ext \d+\])?(?:\((?P<port_guid>\w+)\))?(?:[^"]*"(?P<description>.*)")?'
    r"(?i:\s*lid\s+(?P<lid>\d{1,5}))?(?:\s+(?P<speed>\d{1,2}[xX]\w+))?"
)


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
    speed: str


@dataclass(frozen=True)
class Cabling:
    switches: dict[str, str]
    """Each switch's description, by its GUID."""
    trunks: list[Trunk]
    adapters: list[Adapter]
    is_whole: bool
    """Whether every adapter has its own record. Those come last in a dump."""

    def name(self, switch: str) -> str:
        return f"{switch} ({self.switches[switch]})" if self.switches[switch] else switch

    def name_plug(self, plug: Plug) -> str:
        return f"port {plug.port} of {self.name(plug.guid)}"

    def name_trunk(self, trunk: Trunk) -> str:
        return f"from {self.name_plug(trunk.one)} to {self.name_plug(trunk.other)}"


class _FarEnd(NamedTuple):
    plug: Plug
    description: str
    port_guid: str
    lid: int
    speed: str


def read_dump(source: DumpSource) -> Cabling:
    records: dict[str, str] = {}
    far_ends: dict[Plug, _FarEnd] = {}
    here = None
    for number, line in numbered_lines(source, MAX_DUMP_BYTES):
        if here and line.startswith("["):
            if found := _PORT.match(line):
                port, peer, peer_port, port_guid, description, lid, speed = found.groups("")
                if (plug := Plug(here, int(port))) in far_ends:
                    raise _repeated(f"line {number} lists port {port} of {here}")
                far = Plug(peer, int(peer_port))
                far_ends[plug] = _FarEnd(far, description, port_guid, int(lid or 0), speed)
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
    return _connect(records, far_ends)


def _repeated(what: str) -> InputError:
    return InputError(f"{what} again; give one dump, as ibnetdiscover wrote it")


def _connect(records: dict[str, str], far_ends: dict[Plug, _FarEnd]) -> Cabling:
    switches = {guid: description for guid, description in records.items() if guid[0] == "S"}
    if not switches:
        raise InputError(
            'no line like `Switch 36 "S-0002c90200400e30"` is here; '
            "give the output of `ibnetdiscover` without options, as UTF-8 text or gzipped"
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
            speed = slower_of(speed, back.speed)
        if far.guid[0] == "H":
            description = description or records.get(far.guid, "")
            adapters.append(Adapter(description, far.port, far.guid, near, port_guid, lid, speed))
        elif far.guid[0] == "S" and far.guid != near.guid and (near < far or not back):
            trunks.append(Trunk(min(near, far), max(near, far), speed))
    return Cabling(switches, trunks, adapters, all(each.guid in records for each in adapters))
