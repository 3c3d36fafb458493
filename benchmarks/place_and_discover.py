"""CPU seconds of the `discover` and `place` commands, start-up included, on generated machines."""

import os
import subprocess
import sys
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from machines.dumps import dump_text, hyperx_cables, numbered_hosts

CASES = [((8, 8), 8, 64), ((22, 22), 22, 1024), ((16, 16, 16), 16, 4096)]
MISSING_CABLES = 0.03
BUSY_SWITCHES = 0.5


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


def time_case(sides: tuple[int, ...], concentration: int, job: int, folder: Path) -> list[float]:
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
    return [discovering, best_of_three(*place)[0], best_of_three(*place, "--json")[0]]


if __name__ == "__main__":
    print("| Switches | Per switch | Job | `discover` | `place` | `place --json` |")
    print("|---|---|---|---|---|---|")
    for sides, concentration, job in CASES:
        with TemporaryDirectory() as folder:
            seconds = time_case(sides, concentration, job, Path(folder))
        cells = ["×".join(map(str, sides)), concentration, job, *(f"{s:.1f} s" for s in seconds)]
        print("|", " | ".join(map(str, cells)), "|")
