"""Record programs over shared memory, predict their time over slowed TCP, and measure it there.

    python benchmarks/prediction.py [prediction] [overhead] [scaling]

It needs Debian's lammps, libopenmpi-dev and iproute2, two idle cores, and `unshare`.
"""

import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import hxalloc

MEGABITS, REPEATS = (100, 400), 3
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "-n", "2", "--bind-to", "core"]
MPIRUN += ["--mca", "plm", "isolated", "--mca", "pml", "ob1", "--mca", "oob_tcp_if_include", "lo"]
SHARED = [*MPIRUN, "--mca", "btl", "self,vader", "--mca", "btl_vader_single_copy_mechanism", "none"]
TCP = [*MPIRUN, "--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"]
TCP += ["--mca", "btl_tcp_port_min_v4", "20000", "--mca", "btl_tcp_port_range_v4", "16"]
# Each direction has its own rate, as on a cable. The listener's port tells them apart.
SLOWED = """PATH=$PATH:/usr/sbin
ip link set lo up mtu 1500 gso_max_segs 1
tc qdisc add dev lo root handle 1: htb
for way in 1:sport 2:dport; do
  tc class add dev lo parent 1: classid 1:${way%:*} htb rate $0mbit burst 3k cburst 3k quantum 1514
  tc filter add dev lo parent 1: protocol ip u32 match ip ${way#*:} 20000 0xfff0 flowid 1:${way%:*}
done
exec "$@"
"""
MELT = """lattice fcc 0.8442
region box block 0 10 0 10 0 10
create_box 1 box
create_atoms 1 box
mass 1 1
velocity all create 1.44 1
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
neigh_modify every 20 delay 0 check no
fix 1 all nve
run ${steps}
"""


def run(*command: object) -> tuple[float, str]:
    start, environment = perf_counter(), os.environ | {"HWLOC_COMPONENTS": "-gl"}
    output = subprocess.check_output(list(map(str, command)), text=True, env=environment)
    return perf_counter() - start, output


def slowed(megabits: int, *program: object) -> tuple[float, str]:
    return run("unshare", "--map-root-user", "--net", "sh", "-ec", SLOWED, megabits, *TCP, *program)


def record(out: Path, *program: object) -> str:
    return run(sys.executable, "-m", "hxalloc", "record", "--out", out, "--", *SHARED, *program)[1]


def lammps(folder: Path, steps: int) -> list[object]:
    """Without steps it only starts and ends."""
    return [
        "lmp",
        "-log",
        "none",
        "-var",
        "steps",
        steps,
        "-in",
        folder / "melt" if steps else os.devnull,
    ]


def predicted(recording: Path, **hardware: object) -> float:
    job = {"strategy": "row", "workload": {"kind": "mpi", "file": recording}}
    topology = {"sides": [2, 2], "concentration": 2}
    return (
        hxalloc.simulate({"topology": topology, "hardware": hardware, "jobs": [job]})
        .jobs[0]
        .seconds
    )


def prediction(folder: Path) -> None:
    program = folder / "program"
    run("mpicc.openmpi", "-O2", "-o", program, Path(__file__).with_suffix(".c"))
    programs = {
        "LAMMPS": (lammps(folder, 200), lammps(folder, 0)),
        "collectives": ([program, 120], [program, 0]),
    }
    for name, (whole, _) in programs.items():
        record(folder / name, *whole)
    for megabits in MEGABITS:
        times = defaultdict(list)
        for line in slowed(megabits, program, "ping-pong")[1].splitlines():
            times[int(line.split()[0])].append(float(line.split()[1]))
        ping_pong = [[size, median(each)] for size, each in times.items()]
        for name, (whole, idle) in programs.items():
            launch, wall = (
                median(slowed(megabits, *command)[0] for _ in range(REPEATS))
                for command in (idle, whole)
            )
            time = predicted(folder / name, ping_pong=ping_pong, link_gbps=megabits / 1000)
            print(
                f"{name} at {megabits} Mb/s: predicted {time:.2f} s, "
                f"measured {wall - launch:.2f} s ({time / (wall - launch) - 1:+.0%}) "
                f"beyond a launch of {launch:.2f} s; "
                f"{predicted(folder / name):.2f} s on a fast network",
                flush=True,
            )


def overhead(folder: Path) -> None:
    """By LAMMPS's own clock, in alternate runs."""
    plain, recorded = [], []
    for turn in range(7):
        outputs = (
            run(*SHARED, *lammps(folder, 1000))[1],
            record(folder / f"turn-{turn}", *lammps(folder, 1000)),
        )
        for times, output in zip((plain, recorded), outputs, strict=True):
            times.append(float(re.search(r"Loop time of (\S+)", output)[1]))
    for pick in (min, median):
        a, b = pick(plain), pick(recorded)
        print(f"{pick.__name__}: {a:.3f} s plain, {b:.3f} s recorded ({b / a - 1:+.1%})")


def scaling(folder: Path) -> None:
    (folder / "small").write_text(MELT.replace("0 10", "0 4"))
    for steps in (10, 2_000, 20_000):  # the first loads the engine
        out = folder / f"steps-{steps}"
        record(out, *lammps(folder, steps)[:-1], folder / "small")
        start, size = process_time(), sum(file.stat().st_size for file in out.iterdir())
        predicted(out)
        print(f"{steps:,} steps, {size / 1e6:.1f} MB: {process_time() - start:.2f} s of CPU")


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        (Path(name) / "melt").write_text(MELT)
        for part in (prediction, overhead, scaling):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part(Path(name))
