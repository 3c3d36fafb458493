"""The forwarding tables that one of OpenSM's routing engines gives a machine."""

import os
import re
import zlib
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from hxalloc._network.machine import Machine, PortNumbers
from hxalloc._network.paths import NO_PEER, Peers
from hxalloc._network.private_subnet import installed, swept
from hxalloc._network.tables import NO_ENTRY
from hxalloc._support.errors import InputError, SimulationError
from hxalloc._support.writing import write_whole

MAX_LIDS = 49_151
MAX_ENTRIES = 1 << 23
"""Of all switches' tables together."""

_WORTH_KEEPING = 50_000
"""Entries. Smaller tables take OpenSM a second or two."""
_NEED_LANES = ("dfsssp", "lash", "nue")
_FIRST_SWITCH_GUID = 0x300000
_ONE_AT_A_TIME = Lock()


def opensm_tables(machine: Machine, engine: str) -> tuple[str, Peers]:
    """The engine used, and a port of the fabric for each switch and target endpoint.

    If the engine that was asked for gives up, OpenSM uses `minhop`.
    """
    fabric, endpoints = machine.topology, np.sort(machine.adapters.endpoints)
    lids = fabric.switches + len(endpoints)
    if lids > MAX_LIDS or lids * fabric.switches > MAX_ENTRIES or fabric.radix >= NO_ENTRY:
        raise InputError(
            f"{fabric} is past the limits for OpenSM: {NO_ENTRY - 1} ports a switch, {MAX_LIDS:,} "
            f"switches and adapters, and {MAX_ENTRIES:,} entries in all tables; choose ecmp"
        )
    numbers = _all_port_numbers(machine)
    with _ONE_AT_A_TIME:
        used, real = _sweep(_net_file(machine, numbers), engine, fabric.switches, len(endpoints))
    ours = np.full((fabric.switches, NO_ENTRY + 1), NO_PEER, np.int32)
    switch, port = np.nonzero(fabric.peers != NO_PEER)
    ours[switch, numbers.cables[switch, port]] = port
    ports = np.full((fabric.switches, fabric.endpoints), NO_PEER, np.int32)
    ports[:, endpoints] = np.take_along_axis(ours, real, axis=1)
    return used, ports


def _all_port_numbers(machine: Machine) -> PortNumbers:
    """Ports whose real numbers are not known get the lowest that are free, adapters first."""
    fabric, (cables, adapters) = machine.topology, map(np.copy, machine.port_numbers)
    for switch, built in enumerate(fabric.intact.peers):
        endpoints, ports = fabric.endpoints_of(switch), np.flatnonzero(built != NO_PEER)
        numbers = np.concatenate([adapters[endpoints], cables[switch, ports]])
        free = np.setdiff1d(np.arange(1, NO_ENTRY), numbers)
        if len(free) + np.count_nonzero(numbers) >= NO_ENTRY:
            raise InputError(
                f"switches: those of {fabric.switch_label(switch)!r} repeat a port or exceed "
                f"{NO_ENTRY - 1}; run `discover` again"
            )
        numbers[numbers == 0] = free[: np.count_nonzero(numbers == 0)]
        adapters[endpoints], cables[switch, ports] = np.split(numbers, [len(endpoints)])
    return PortNumbers(cables, adapters)


def _net_file(machine: Machine, numbers: PortNumbers) -> str:
    """Engines break ties by GUIDs and port numbers, so the real ones are kept where known."""
    fabric = machine.topology
    blocks, plugs = [], [list[str]() for _ in range(fabric.switches)]
    for index, endpoint in enumerate(np.sort(machine.adapters.endpoints)):
        switch, number = int(fabric.switch_of(endpoint)), numbers.adapters[endpoint]
        blocks.append(f'Hca 1 "a{index}"\n[1] "s{switch}"[{number}]\n')
        plugs[switch].append(f'[{number}] "a{index}"[1]\n')
    links = np.flatnonzero(fabric.peers != NO_PEER)
    near, far = numbers.cables.flat[links], numbers.cables.flat[fabric.opposites(links)]
    for link, number, far_number in zip(links, near, far, strict=True):
        switch, peer = link // fabric.peers.shape[1], fabric.peers.flat[link]
        plugs[switch].append(f'[{number}] "s{peer}"[{far_number}]\n')
    made_up = range(_FIRST_SWITCH_GUID, _FIRST_SWITCH_GUID + fabric.switches)
    real = {at: each.guid_number for at, each in machine.switches.items()}
    guids = [real.get(at) or guid for at, guid in enumerate(made_up)]
    if len(set(guids)) < len(guids):
        raise InputError("switches: two have the same `guid`; run `discover` again")
    size = max(numbers.cables.max(), numbers.adapters.max())
    for switch, (guid, lines) in enumerate(zip(guids, plugs, strict=True)):
        blocks.append(f'switchguid={guid:#x}\nSwitch {size} "s{switch}"\n{"".join(lines)}')
    return "\n".join(blocks)


@lru_cache(maxsize=64)
def _sweep(net: str, engine: str, switches: int, adapters: int) -> tuple[str, NDArray[np.uint8]]:
    """The engine used, and the real port of each switch for each adapter."""
    if switches * adapters < _WORTH_KEEPING:
        return _run(net, engine, switches, adapters)
    key = sha256(f"{engine} {net}".encode() + installed("opensm").read_bytes()).hexdigest()
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hxalloc/opensm", key)
    with suppress(OSError, ValueError, zlib.error):
        name, _, entries = zlib.decompress(path.read_bytes()).partition(b"\n")
        return name.decode(), np.frombuffer(entries, np.uint8).reshape(switches, adapters)
    used, real = _run(net, engine, switches, adapters)
    with suppress(OSError, InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, zlib.compress(f"{used}\n".encode() + real.tobytes()))
    return used, real


def _run(net: str, engine: str, switches: int, adapters: int) -> tuple[str, NDArray[np.uint8]]:
    room = {"N": switches + adapters, "S": switches, "P": 256 * switches + 2 * adapters}
    sizes = [word for flag, size in room.items() for word in (f"-{flag}", str(size + 1))]
    options = ["--routing_engine", engine, *["--qos"] * (engine in _NEED_LANES)]
    with swept(net, [*sizes, "-L", str(MAX_LIDS + 1)], options) as folder:
        log = (folder / "opensm.log").read_text(errors="replace")
        if not (used := re.findall(r"(\S+) tables configured on all switches", log)):
            raise SimulationError(f"OpenSM's {engine} made no tables; choose another engine")
        return used[-1], _read_dump(folder / "opensm-lfts.dump", switches, adapters)


def _read_dump(path: Path, switches: int, adapters: int) -> NDArray[np.uint8]:
    real, switch = np.full((switches, adapters), NO_ENTRY, np.uint8), 0
    line = b""
    with path.open("rb") as dump:
        for line in dump:  # each ends in the name of the switch, or of the entry's target
            name = line.rpartition(b"'")[0].rpartition(b"'")[2]
            if line.startswith(b"Unicast"):
                switch = int(name[1:])
            elif name.startswith(b"a"):
                real[switch, int(name[1:])] = int(line[7:10])
    if not line.endswith(b"dumped\n"):
        raise SimulationError("OpenSM's dump is cut short; set TMPDIR to a folder with more room")
    return real
