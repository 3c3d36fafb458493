"""CPU seconds of the `discover` and `place` commands, start-up included, on generated machines."""

import os
import subprocess
import sys
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np

from hxalloc._discover.dump import MAX_DUMP_BYTES, Cabling, parse_dump
from hxalloc._network.fabric import port_table
from hxalloc._network.paths import hops_from
from hxalloc._support.files import numbered_lines

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from machines.dumps import dump_text, hyperx_cables, numbered_hosts

CASES = [((8, 8), 8, 64), ((22, 22), 22, 1024), ((16, 16, 16), 16, 4096)]
MISSING_CABLES = 0.03
BUSY_SWITCHES = 0.5
MOST_LIDS = 0xBFFF


def cpu_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def best_of_three(*arguments: object) -> tuple[float, str]:
    command = [sys.executable, "-m", "hxalloc", *map(str, arguments)]
    seconds = []
    for _ in range(3):
        started = cpu_of_children()
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        seconds.append(cpu_of_children() - started)
    return min(seconds), output


def write_tables(cabling: Cabling, path: Path) -> None:
    """Shortest routes to each adapter, as OpenSM would dump them."""
    rows = {guid: row for row, guid in enumerate(cabling.switches)}
    exits = {}
    for one, other, _ in cabling.trunks:
        exits[rows[one.guid], rows[other.guid]] = one.port
        exits[rows[other.guid], rows[one.guid]] = other.port
    peers = port_table(len(rows), np.array([pair for pair in exits if pair[0] < pair[1]]))
    hops = hops_from(peers, np.arange(len(rows)))
    with path.open("w") as file:
        for guid, row in rows.items():
            around = peers[row][peers[row] >= 0]
            ports = [exits[row, peer] for peer in around[hops[around].argmin(axis=0)]]
            file.write(f"Unicast lids [0-{len(cabling.adapters)}] of switch guid 0x{guid[2:]}:\n")
            for lid, adapter in enumerate(cabling.adapters, 1):
                home, port = adapter.switch
                file.write(
                    f"0x{lid:04x} {port if home == guid else ports[rows[home]]:03} # Channel "
                    f"Adapter portguid 0x{adapter.port_guid}: '{adapter.description}'\n"
                )


def time_tables(dump: Path) -> float | None:
    cabling = parse_dump(numbered_lines(dump, MAX_DUMP_BYTES))
    if len(cabling.adapters) > MOST_LIDS:
        return None
    write_tables(cabling, tables := dump.with_name("opensm-lfts.dump"))
    return best_of_three("discover", dump, "--tables", tables, "--out", dump.with_name("m.toml"))[0]


def time_case(
    sides: tuple[int, ...], concentration: int, job: int, folder: Path
) -> list[float | None]:
    random = Random(1)
    cables, hosts = hyperx_cables(sides), numbered_hosts(sides, concentration)
    working = random.sample(cables, round(len(cables) * (1 - MISSING_CABLES)))
    dump, machine = folder / "dump.txt", folder / "machine.toml"
    dump.write_text(dump_text(working, hosts))
    discovering, text = best_of_three("discover", dump)
    machine.write_text(text)
    firsts = range(0, len(hosts), concentration)
    taken = random.sample(firsts, round(len(firsts) * BUSY_SWITCHES))
    busy = ",".join(f"n[{first}-{first + concentration - 1}]" for first in taken)
    place = ["place", machine, "--nodes", job, "--busy", busy]
    return [
        discovering,
        time_tables(dump),
        best_of_three(*place)[0],
        best_of_three(*place, "--json")[0],
    ]


if __name__ == "__main__":
    print("| Switches | Per switch | Job | `discover` | `--tables` | `place` | `place --json` |")
    print("|---|---|---|---|---|---|---|")
    for sides, concentration, job in CASES:
        with TemporaryDirectory() as folder:
            seconds = time_case(sides, concentration, job, Path(folder))
        cells = [
            "×".join(map(str, sides)),
            concentration,
            job,
            *(f"{s:.1f} s" if s else "–" for s in seconds),
        ]
        print("|", " | ".join(map(str, cells)), "|")
