"""We may change which nodes a job gets. Never how many nodes or CPUs, or whether it starts."""

import random
import re
import subprocess
from contextlib import ExitStack

import pytest
from slurm.controller import Controller, install_site

from hxalloc._network.hostlist import compress, expand
from hxalloc._network.machine import load_machine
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
KNOWN_HARD = {
    "-p big,small -n288 --exclusive": (3, 288),
    "-p both -n1120": (12, 1120),
    "-n2304 --hint=nomultithread": (48, 4608),
}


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
    """What a job gets at once on the idle machine, and whether it was to wait for diagonals."""
    command = ["salloc", "--no-shell", *options]
    with subprocess.Popen(command, env=slurm.environment, stderr=subprocess.PIPE, text=True) as ask:
        news = (re.search(r"(?:Granted|Pending) job allocation (\d+)", line) for line in ask.stderr)
        found = next(filter(None, news), None)
        job = found and slurm.job(found[1])
        ask.kill()
    if not job:
        return "refused", False
    if job["JobState"] == "PENDING":
        slurm.run("scancel", job["JobId"])
        return "pending", "Switches" in job
    slurm.end([job["JobId"]], job["NodeList"])
    return (len(expand(job["NodeList"])), int(job["NumCPUs"])), "Switches" in job


@pytest.fixture(scope="module")
def controllers(needs_slurm, tmp_path_factory):
    """Slurm alone; and our files with the mode off, on, and on but written without a controller."""
    folder = tmp_path_factory.mktemp("harm")
    with ExitStack() as stack:
        started = {"plain": stack.enter_context(Controller(folder / "plain", **CLUSTER))}
        cluster = started["plain"].cluster()
        for name, mode, known in (
            ("off", "off", cluster),
            ("on", "on", cluster),
            ("blind", "on", None),
        ):
            site = install_site(folder / f"site-{name}", mode=mode, cluster=known)
            started[name] = stack.enter_context(Controller(folder / name, site=site, **CLUSTER))
        yield started


@pytest.fixture(scope="module")
def without_us(controllers):
    return [(job, outcome(controllers["plain"], job)[0]) for job in varied_jobs()]


def test_the_rules_change_no_job_on_an_idle_machine(controllers, without_us):
    differences, ruled = [], 0
    for job, plain in without_us:
        off, _ = outcome(controllers["off"], job)
        on, has_rule = outcome(controllers["on"], job)
        ruled += has_rule and on != "pending"
        # Without a controller to ask, the module cannot know of weights.
        blind = off if job[1] == "weighted" else outcome(controllers["blind"], job)[0]
        # Among unlike nodes, any topology changes which kind a job gets.
        if not on == off == blind or (job[1] in ALIKE and on != plain):
            differences.append((" ".join(job), plain, off, on, blind))
    assert not differences, "\n".join(map(str, differences))
    assert ruled >= JOBS // 6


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
        ours, _ = outcome(slurm, [f"--nodelist={compress(nodes)}", *job])
        if ours != plain or (isinstance(ours, tuple) and ours[0] != len(nodes)):
            differences.append((" ".join(job), plain, ours, len(nodes)))
    assert not differences, "\n".join(map(str, differences))
    assert pinned >= JOBS // 5


@pytest.mark.parametrize("options", KNOWN_HARD)
def test_a_job_whose_tasks_do_not_tell_its_size_is_left_alone(controllers, options):
    jobs = {name: slurm.sbatch(*options.split()) for name, slurm in controllers.items()}
    sizes = {}
    for name, slurm in controllers.items():
        nodes = slurm.nodes_of(jobs[name])
        sizes[name] = len(nodes), int(slurm.job(jobs[name])["NumCPUs"])
        slurm.clear()
    assert sizes["on"] == sizes["blind"] == sizes["off"] == KNOWN_HARD[options]


@pytest.mark.parametrize(
    ("options", "waits"),
    [
        ("-p gpu -N16 --ntasks-per-node=96 --gres=gpu:4 --mem=0", True),
        ("-p big -N16 --exclusive", True),
        ("-p big -N16 --gres=gpu:1", False),
        ("-p fat -N16 --mem=16000", True),
        ("-p fat -N16 --mem=16001", False),
        ("-p fat -N16 --mem-per-cpu=1001", False),
        ("-p weighted -N16", False),
        ("-p mixed -N16", False),
        ("-p small,big -N16", False),
        ("-p small -N16-32", False),
        ("-p whole -n1536 -c2", True),
        ("-p whole -n1536 --hint=nomultithread", False),
        ("-p small -n256", False),  # it may share nodes
        ("-p small -n256 --exclusive", True),
        ("-p small -n256 --exclusive --mem-per-cpu=2000", False),
        ("-p capped -n1536 --exclusive", False),
    ],
)
def test_a_job_waits_only_if_its_size_is_certain_and_every_node_suits_it(
    controllers, options, waits
):
    slurm = controllers["on"]
    job = slurm.sbatch("--hold", *options.split())
    has_rule = "Switches" in slurm.job(job)
    slurm.run("scancel", job)
    assert has_rule == waits


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("-p whole -n2304 --hint=nomultithread", 48),
        ("-p gpu -n64 --gpus-per-task=1", 16),
        ("-p gpu -n64 --tres-per-task gres/gpu=2", 32),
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


def test_the_wrapper_does_not_size_a_job_that_may_share_nodes(controllers):
    slurm = controllers["plain"]
    slurm.run("salloc", "--no-shell", "-psmall", "-n1")
    slurm.run(*slurm.hxalloc("salloc", "--no-shell", "-psmall", "-n256"))
    required = [job["ReqNodeList"] for job in slurm.jobs().values()]
    slurm.clear()
    assert required == ["(null)"] * 2
