"""Scenario files: what is read, and how what is wrong is refused."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import hxalloc

STORED = Path(__file__).parent / "data" / "scenario-format-1.toml"
EXCHANGE = {"kind": "all-to-all"}


def document(job=None, **keys):
    job = {"strategy": "row", "ranks": 16, "workload": EXCHANGE, **(job or {})}
    job = {key: value for key, value in job.items() if value is not None}
    return {"topology": {"sides": [4, 4]}, "jobs": [job], **keys}


def listed(*endpoint_lists):
    return document(jobs=[{"endpoints": each, "workload": EXCHANGE} for each in endpoint_lists])


def workload(**keys):
    return document({"workload": keys})


REFUSALS = [
    (document(routng="min"), "unknown key 'routng'; did you mean 'routing'"),
    (document(routing="omniwar"), "routing: unknown routing 'omniwar'; did you mean 'omni-war'"),
    (document({"strategy": "diagnal"}), "jobs[0].strategy: unknown strategy 'diagnal'; did you"),
    (workload(kind="alltoall"), "did you mean 'all-to-all'"),
    (workload(kidn="all-to-all"), "did you mean 'kind'"),
    (workload(kind="uniform", packet=3), "jobs[0].workload: unknown key 'packet'"),
    (workload(kind="uniform"), "either `packets`"),
    (workload(kind="uniform", load=1.5), "workload.load: should be less than or equal to 1"),
    (workload(kind="uniform", load=0.5), "window: every job is endless"),
    (workload(kind="stencil", grid=[3, 5]), "holds 15 ranks and the job has 16; use [4, 4]"),
    (workload(kind="pairs", destinations=[1, 0], packets=1), "must list 16 ranks"),
    (workload(kind="all-to-all", group_size=17), "does not fit in 16 ranks"),
    (workload(kind="phases", phases=[{"kind": "uniform", "load": 1}]), "a phase must end"),
    (workload(kind="custom", pattern="absent.py:f"), "absent.py: cannot read it"),
    (
        document({"ranks": 4, "workload": {"kind": "switch-permutation", "packets": 1}}),
        "two groups",
    ),
    (document({"workload": None}), "jobs[0].workload: a simulation needs one"),
    (document({"ranks": 65}), "jobs[0].ranks: 65 ranks do not fit"),
    (document({"replicas": 5}), "5 replicas of 16 ranks do not fit"),
    (document({"ranks": True}), "jobs[0].ranks: give a number"),
    (document({"ranks": None}), "add `ranks`"),
    (listed([0, 64]), "endpoint 64 is out of range"),
    (listed([0, -1]), "jobs[0].endpoints[1]: should be greater than or equal to 0"),
    (listed([0, 1], [1, 2]), "jobs[1].endpoints: endpoint 1 overlaps"),
    (listed([4, 4]), "endpoint 4 is listed twice"),
    (document(jobs=[*document()["jobs"], *listed([15, 16])["jobs"]]), "15 overlaps jobs[0]"),
    (document(router={"virtual_channels": 3}), "set virtual_channels = 4"),
    (document(topology={"sides": [1000, 1000, 1000]}), "past the limit of 1,048,576"),
    (document(topology={"sides": [64, 64, 64], "concentration": 4}), "packet model's limit"),
    (document(topology={"sides": [8, 0]}), "topology.sides[1]"),
    (document(format_version=2), "upgrade hxalloc"),
    (document(jobs={"strategy": "row"}), "[[jobs]]"),
    (document(jobs=[]), "jobs: the list is empty"),
    (document({"seed": 2}), "jobs[0]: the key 'seed' is out of place; put it at the top of the"),
    (document(virtual_channels=8), "put it under [router]"),
    (document({"rounds": 2}), "put it inside the job's `workload`"),
    (workload(kind="all-to-all", packets=2), "unknown key 'packets'; choose from: kind"),
    (document(router={"packets": 8}), "did you mean 'packet_flits'"),
    (document(vary={"seeds": 2}), "run it with `hxalloc study`"),
    (document(nodes="n[0-63]"), "'nodes' belongs in a machine file"),
    (document(topology="4x4"), "topology: give a table, not '4x4'; its keys are: kind, sides"),
    (document(topology={"sides": {"x": 4}}), "topology.sides: give a list in square brackets"),
    (document(routing=["min", "dor"]), "routing: give one routing, not ['min', 'dor']"),
    (document(seed=1.5), "seed: give a whole number, not 1.5"),
    (document(fabric_partitioning="maybe"), "give true or false"),
    (document({"workload": "stencil"}), 'such as { kind = "stencil" }'),
    (workload(kind="stencil", grid=[2, 2, 4], dimensions=2), "has 3 dimensions; drop"),
    (workload(kind="stencil", grid=[1] * 8 + [16]), "workload.grid: "),
    (workload(kind="stencil", packets=1, bytes=8), "give either `packets` or `bytes`"),
    (workload(kind="broadcast"), 'such as bytes = "64 KiB"'),
    (workload(kind="broadcast", bytes="64 Kb"), "workload.bytes: '64 Kb' would be bits"),
    (workload(kind="broadcast", bytes=-1), "workload.bytes: should be greater than or equal to 0"),
    (workload(kind="broadcast", bytes="2000 TiB"), "workload.bytes: should be less than"),
    (workload(kind="compute", cycles=1, seconds=1), "give either `cycles` or `seconds`"),
    (workload(kind="compute", seconds="2 weeks"), "workload.seconds: cannot read '2 weeks'"),
    (workload(kind="hotspot", packets=1, hotspots=[16]), "rank 16 is out of range"),
    (workload(kind="tornado", packets=1, grid=[3]), "tornado needs whole switches"),
    (workload(kind="bit-reversal", packets=1, group_size=6), "a power of two of ranks, not 6"),
    (workload(kind="dimension-complement-reverse", packets=1, grid=[1, 4]), "must be equal"),
    (workload(kind="matrix", file="absent.csv"), "absent.csv: cannot read it"),
    (workload(kind="goal", file=3), "workload.file: give a path in quotes"),
    (document({"start": -1}), "jobs[0].start: give a whole number of cycles, or a time"),
    (document({"start": "soon"}), "jobs[0].start: cannot read 'soon' as a time"),
    (document({"start": "1e9 s"}), "jobs[0].start: that is past the limit"),
    (document({"ranks": 130, "ranks_per_node": 2}), "130 ranks at 2 a node do not fit"),
    (document(link_gbps=100), "put it under [hardware]"),
    (document(hardware={"link_gbps": 0}), "hardware.link_gbps: give a speed"),
    (document(hardware={"link_delay_ns": 1e6}), "hardware.link_delay_ns: that is 195,312 cycles"),
    (document(packet_budget=0), "packet_budget: should be greater"),
]


@pytest.mark.parametrize(("given", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_refusals_name_the_file_the_key_and_the_remedy(given, message, tmp_path):
    path = tmp_path / "bad.json"
    path.write_text(json.dumps(given))
    with pytest.raises(hxalloc.InputError) as refusal:
        hxalloc.simulate(path)
    assert str(refusal.value).startswith(f"{path}: ")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed = \xc2\xa01", "mend the line 'seed = \\xa01'"),
        ("seed = 1".encode("utf-16"), "UTF-16 text; save it as UTF-8"),
        (b'{"seed": 1, "seed": 2}', "appears twice"),
        (b"", "topology: this key is required"),
    ],
)
def test_the_command_exits_with_2_and_no_traceback(cli, tmp_path, content, message):
    path = tmp_path / "bad.toml"
    path.write_bytes(content)
    done = cli("simulate", path, "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_refusals_do_not_wait_for_numba():
    script = (
        "import hxalloc, sys\n"
        f"try: hxalloc.simulate({document(router={'virtual_channels': 1})})\n"
        "except hxalloc.InputError: print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_the_first_format_opens_whole():
    jobs = hxalloc.simulate(STORED).jobs
    assert [job.name for job in jobs] == ["training #0", "training #1", "job 1", "rest"]
    assert jobs[0].packets == 2 * (6 * 4 + 22 + (4 * 6 + 4 * 4) + 6 * 10)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace('"dal"', '"DAL "').replace("link_delay", "Link-Delay"),
        lambda text: text.replace("all-to-all", "All_To_All").replace("[topology]", "[Topology]"),
        lambda text: text.replace("[4, 3]", '"4x3"').replace("version = 1", 'version = "1"'),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_result(save, tmp_path):
    path = tmp_path / "saved.TOML"
    path.write_bytes(save(STORED.read_text()).encode())
    assert hxalloc.simulate(path) == hxalloc.simulate(STORED)


def test_users_code_is_found_beside_the_scenario_and_its_faults_are_placed(tmp_path):
    code, path = tmp_path / "mine.py", tmp_path / "scenario.json"
    path.write_text(json.dumps(document({"strategy": "mine.py:last", "workload": "mine.py:ping"})))
    strategy = "def last(machine, free, size, rng):\n    return free[-size:]\n"
    code.write_text(strategy + "def ping(pattern, rng):\n    pattern.send(0, 1, packets=3)\n")
    (job,) = hxalloc.simulate(path).jobs
    assert (job.packets, job.endpoints[0]) == (3, 48)
    code.write_text(strategy + "def ping(pattern, rng):\n    1 / 0\n")
    with pytest.raises(hxalloc.InputError, match=r"mine\.py, line 4: ZeroDivisionError"):
        hxalloc.simulate(path)


def test_users_code_may_import_its_neighbours_but_not_end_the_program(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "beside_mine.py").write_text("FIRST = 5")
    (tmp_path / "mine.py").write_text(
        "from beside_mine import FIRST\n"
        "def pick(machine, free, size, rng): return free[FIRST:][:size]\n"
        "def leave(*arguments): raise SystemExit(0)\n"
    )
    (job,) = hxalloc.analyze(document({"strategy": f"{tmp_path}/mine.py:pick"})).jobs
    assert job.endpoints[0] == 5
    with pytest.raises(hxalloc.InputError, match="line 3: SystemExit"):
        hxalloc.analyze(document({"strategy": f"{tmp_path}/mine.py:leave"}))


def test_a_fabric_object_keeps_its_failed_cables():
    machine = hxalloc.HyperX([4, 4], failed_cables=[(0, 1)])
    assert hxalloc.analyze(document(topology=machine)).jobs[0].max_distance == 2
    hops = hxalloc.study(document(), vary={"topology": [machine, machine.intact]}).mean_hops
    assert hops[0] > hops[1]
