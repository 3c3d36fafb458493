"""We may change which nodes a job gets. Never how many nodes or CPUs, or whether it starts."""

import random
import re
import subprocess
from contextlib import contextmanager

import pytest
from slurm.controller import PREEMPTING, Controller, install_site, until

from hxalloc._network.hostlist import compress, expand
from hxalloc._network.machine_file import load_machine
from hxalloc._slurm.options import Unplaceable, read_command_line
from hxalloc._slurm.submit import read_options, vetted_nodes

SEED, JOBS = 1, 60
BIG = "Sockets=2 CoresPerSocket=24 ThreadsPerCore=2 RealMemory=96000"
SMALL = "Sockets=2 CoresPerSocket=8 ThreadsPerCore=1 RealMemory="
ROWS = (
    *[f"{BIG} Gres=gpu:4"] * 2,
    *[BIG] * 2,
    *[f"{SMALL}16000"] * 2,
    f"{SMALL}64000",
    f"{SMALL}16000 Weight=5",
)
ALIKE = {
    "gpu": "Nodes=n[000-127]",
    "small": "Nodes=n[256-383]",
    "whole": "Nodes=n[128-255] OverSubscribe=EXCLUSIVE",
    "capped": "Nodes=n[128-255] MaxCPUsPerNode=48 MaxNodes=40",
    "ragged": "Nodes=n[256-290,300-302,340-377]",
}
MIXED = {
    "big": "Nodes=n[000-255] Default=YES",  # in GPUs
    "fat": "Nodes=n[320-447]",  # in memory
    "weighted": "Nodes=n[320-383,448-511]",
    "mixed": "Nodes=n[128-383]",
    "both": "Nodes=n[128-383] MaxNodes=12",
}
CLUSTER = {
    "hardware": lambda switch: ROWS[switch // 8],
    "partitions": [f"{name} {line}" for name, line in (ALIKE | MIXED).items()],
    "extra": ["GresTypes=gpu", "SelectTypeParameters=CR_Core_Memory", "DefMemPerCPU=500"],
}
LISTS = ("big,small", "small,big", "gpu,whole", "small,ragged")
WISHES = (
    *("--exclusive", "--hint=nomultithread", "--threads-per-core=1", "--ntasks-per-core=1"),
    *("-c2", "-c3", "-c12", "--mincpus=20", "--overcommit", "--ntasks-per-socket=2"),
    *("--mem=8000", "--mem=32000", "--mem=0", "--mem-per-cpu=900", "--mem-per-cpu=3000"),
    *("--gres=gpu:2", "--gpus-per-node=1", "--gpus=40"),
)


def varied_jobs():
    rng = random.Random(SEED)
    for _ in range(JOBS):
        nodes, each = rng.choice((2, 9, 12, 16, 24, 32, 40)), rng.choice((1, 2, 4, 16, 48))
        sizes = (
            *[f"-N{nodes}"] * 3,
            f"-N{nodes} -n{nodes * each}",
            f"-N{nodes} --ntasks-per-node={each}",
            f"-N{nodes}-{nodes + 20}",
            f"-n{nodes * 16}",
            f"-n{nodes * 48 + each} --exclusive",
            f"-n{nodes * each + nodes % 2} --ntasks-per-node={each}",
            f"-n{nodes * 4} --gpus-per-task=1",
        )
        partition = rng.choice((*ALIKE, *MIXED, *LISTS))
        yield ["-p", partition, *rng.choice(sizes).split(), *rng.sample(WISHES, rng.randrange(3))]


def outcome(slurm, options):
    """What a job gets at once on the idle machine."""
    command = ["salloc", "--no-shell", *options]
    with subprocess.Popen(command, env=slurm.environment, stderr=subprocess.PIPE, text=True) as ask:
        news = (re.search(r"(?:Granted|Pending) job allocation (\d+)", line) for line in ask.stderr)
        found = next(filter(None, news), None)
        job = found and slurm.job(found[1])
        ask.kill()
    if not job:
        return "refused"
    if job["JobState"] == "PENDING":
        slurm.run("scancel", job["JobId"])
        return "pending"
    slurm.end([job["JobId"]], job["NodeList"])
    return len(expand(job["NodeList"])), int(job["NumCPUs"])


@contextmanager
def with_and_without(folder, **cluster):
    with (
        Controller(folder / "plain", **cluster) as plain,
        Controller(folder / "ours", site=install_site(folder / "site"), **cluster) as ours,
    ):
        yield plain, ours


@pytest.fixture(scope="module")
def controllers(needs_slurm, tmp_path_factory):
    with with_and_without(tmp_path_factory.mktemp("harm"), **CLUSTER) as (plain, ours):
        yield {"plain": plain, "ours": ours}


@pytest.fixture(scope="module")
def without_us(controllers):
    return [(job, outcome(controllers["plain"], job)) for job in varied_jobs()]


def test_the_topology_changes_no_job_on_an_idle_machine_of_like_nodes(controllers, without_us):
    alike = [(job, plain) for job, plain in without_us if job[1] in ALIKE]
    assert [(job, outcome(controllers["ours"], job)) for job, _ in alike] == alike
    assert sum(isinstance(plain, tuple) for _, plain in alike) >= JOBS // 6


@pytest.mark.parametrize("preempts", [False, True], ids=["no preemption", "preemption"])
@pytest.mark.parametrize("obstacle", ["none", "reservation", "backfill"])
def test_a_job_that_fits_starts_as_early_and_evicts_nobody(
    needs_slurm, tmp_path, preempts, obstacle
):
    """Both get the same jobs, which leave every diagonal partly taken. Some must queue."""
    cluster = PREEMPTING if preempts else {"partitions": PREEMPTING["partitions"]}
    with with_and_without(tmp_path, **cluster) as both:
        rng, free = random.Random(SEED), 512 - 8
        for slurm in both:
            for diagonal in range(8):
                slurm.allocate("-plow", f"-wn{8 * diagonal:03}", "-t60", f"-Jlow{diagonal}")
            if obstacle == "reservation":
                slurm.reserve("ALL", seconds=5400)
            if obstacle == "backfill":
                slurm.allocate("-t60", "-Jfirst")
                slurm.sbatch("-N512", "-t60", "-Jhead")
        fitting = set()
        for name in map(str, range(40)):
            size, minutes = rng.choice((1, 3, 8, 20, 64, 128)), rng.choice((10, 30, 120))
            if size >= free:
                continue
            options = rng.choice(([f"-N{size}"], [f"-n{size}", "--exclusive"]))
            for slurm in both:
                slurm.sbatch(*options, f"-t{minutes}", f"-J{name}")
            if obstacle == "none" or minutes < 60:
                fitting.add(name)
                free -= size
        for slurm in both:
            until(lambda slurm=slurm: fitting <= running(slurm).keys())
            slurm.backfill()
        plain, ours = both
        assert running(ours) == running(plain) and len(fitting) > 10
        assert ours.preempted() == plain.preempted() == set()


def running(slurm):
    """The size of each job, by its name."""
    return dict(line.split() for line in slurm.run("squeue", "-h", "-tR", "-o%j %D").splitlines())


def test_the_wrapper_changes_no_job_on_an_idle_machine(controllers, without_us):
    slurm = controllers["plain"]
    machine, differences, pinned = load_machine(slurm.machine), [], 0
    for job, plain in without_us:
        line = read_command_line(job)
        try:
            with slurm.in_this_process():
                nodes = vetted_nodes("salloc", machine, line, read_options("salloc", line))
        except Unplaceable:
            continue
        pinned += 1
        ours = outcome(slurm, [f"--nodelist={compress(nodes)}", *job])
        if ours != plain or (isinstance(ours, tuple) and ours[0] != len(nodes)):
            differences.append((" ".join(job), plain, ours, len(nodes)))
    assert not differences, "\n".join(map(str, differences))
    assert pinned >= JOBS // 5


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("-p whole -n2304 --hint=nomultithread", 48),
        ("-p gpu -n64 --gpus-per-task=1 --exclusive", 16),
        ("-p gpu -n64 --tres-per-task gres/gpu=2 --exclusive", 32),
    ],
)
def test_the_wrapper_pins_every_node_of_the_job(controllers, options, size):
    slurm = controllers["plain"]
    if "--tres-per-task" in options and slurm.cluster().release < (23, 2):
        pytest.skip("this Slurm has no --tres-per-task")
    slurm.run(*slurm.hxalloc("sbatch", "-Q", *options.split(), "--wrap=true"))
    (record,) = slurm.jobs().values()
    slurm.clear()
    assert record["ReqNodeList"] == record["NodeList"] and len(expand(record["NodeList"])) == size


@pytest.mark.parametrize("size", ["-n256", "-n256 --ntasks-per-node=8"])
def test_the_wrapper_leaves_tasks_on_shared_nodes_alone(controllers, size):
    slurm = controllers["plain"]
    slurm.run(*slurm.hxalloc("salloc", "--no-shell", "-psmall", *size.split()))
    required = [job["ReqNodeList"] for job in slurm.jobs().values()]
    slurm.clear()
    assert required == ["(null)"]
