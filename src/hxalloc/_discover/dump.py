"""Reading the output of `ibnetdiscover`."""

import gzip
import io
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import BinaryIO, NamedTuple

from hxalloc._errors import InputError

MAX_DUMP_BYTES = 256 << 20

_GZIP_MAGIC = b"\x1f\x8b"
_RECORD = re.compile(r'(?i:switch|h?ca|rt)\s+\d+\s+"([SHR]-\w+)"(?:\s*#\s*"(.*)")?')
_PORT = re.compile(r'\[(\d{1,9})\][^"]*"([SHR?]-\w+)"\s*\[(\d{1,9})\](?:[^"]*"(.*)")?')


class Adapter(NamedTuple):
    """One cabled port of a host's adapter."""

    description: str
    port: int
    guid: str
    switch: str


@dataclass(frozen=True)
class Cabling:
    switches: dict[str, str]
    """Each switch's description, by its GUID."""
    cables: Counter[tuple[str, str]]
    """How many cables join two switches."""
    adapters: list[Adapter]
    is_whole: bool
    """Whether every adapter has its own record. Those come last in a dump."""


def read_dump(source: str | PathLike[str] | BinaryIO) -> Cabling:
    """The fabric in a dump, plain or gzipped."""
    try:
        if isinstance(source, str | PathLike):
            with Path(source).open("rb") as file:
                return read_dump(file)
        data = source.read(MAX_DUMP_BYTES + 1)
        if data.startswith(_GZIP_MAGIC):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_DUMP_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError("the gzip data is damaged or cut short; copy the dump again") from None
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}); check the path") from None
    if len(data) > MAX_DUMP_BYTES:
        raise InputError(f"the dump is past the limit of {MAX_DUMP_BYTES >> 20} MiB")
    # A node's description is whatever bytes its owner put there.
    return _parse(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="replace"))


def _parse(lines: io.TextIOWrapper) -> Cabling:
    records: dict[str, str] = {}
    peers: dict[tuple[str, int], tuple[str, int, str]] = {}
    here = None
    for number, line in enumerate(map(str.strip, lines), 1):
        if here and line.startswith("["):
            if port := _PORT.match(line):
                if (here, int(port[1])) in peers:
                    raise InputError(
                        f"line {number} lists port {port[1]} of {here} again; "
                        "give one dump, as ibnetdiscover wrote it"
                    )
                peers[here, int(port[1])] = port[2], int(port[3]), port[4] or ""
            elif re.match(r"\[\d+\]", line):
                raise InputError(
                    f"line {number} names no other end for its port, as in "
                    '[1] "S-0002c90200400e30"[7]; if the dump is cut short, take it again'
                )
        elif record := _RECORD.match(line):
            here = record[1]
            if here in records:
                raise InputError(
                    f"line {number} describes {here} again; "
                    "give one dump, as ibnetdiscover wrote it"
                )
            records[here] = record[2] or ""
    return _connect(records, peers)


def _connect(
    records: dict[str, str], peers: dict[tuple[str, int], tuple[str, int, str]]
) -> Cabling:
    switches = {guid: description for guid, description in records.items() if guid[0] == "S"}
    if not switches:
        raise InputError(
            'no line like `Switch 36 "S-0002c90200400e30"` is here; '
            "give the output of `ibnetdiscover` without options, as UTF-8 text or gzipped"
        )
    cables: Counter[tuple[str, str]] = Counter()
    adapters = []
    for (here, _), (there, port, description) in peers.items():
        if there[0] == "S" and there not in switches:
            raise InputError(
                f"{here} is cabled to switch {there}, which has no record; "
                "the dump is cut short, so take it again"
            )
        if here[0] != "S":
            continue
        if there[0] == "H":
            adapters.append(Adapter(description or records.get(there, ""), port, there, here))
        elif there[0] == "S" and (here < there or (here > there and (there, port) not in peers)):
            cables[min(here, there), max(here, there)] += 1
    return Cabling(switches, cables, adapters, all(each.guid in records for each in adapters))
