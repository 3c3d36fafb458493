import gzip
import json
import re
import tomllib
from collections import Counter
from io import BytesIO
from itertools import combinations, product
from math import prod
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from machines.dumps import dump, dump_text, hyperx_cables, numbered_hosts, reloaded, remarks

import hxalloc
from hxalloc import HyperX, InputError
from hxalloc._discover import dump as dump_module
from hxalloc._network.machine_file import load_machine

shapes = st.lists(st.integers(2, 9), min_size=1, max_size=5).filter(lambda s: prod(s) <= 200)
seeds = st.integers(0, 10**6)
CABLES = hyperx_cables([3, 4])
HOSTS = numbered_hosts([3, 4], 2)
NODES = {f"n{n}": n for n in range(24)}
TEXT = dump_text(CABLES, HOSTS)


def damaged(sides, seed):
    """The cables that remain, and the 6% that do not."""
    cables = hyperx_cables(sides)
    lost = set(Random(seed).sample(cables, int(0.06 * len(cables))))
    return [cable for cable in cables if cable not in lost], lost


def real_cables(found, hosts):
    """The live cables in the file, between the switches as they were numbered in the test."""
    machine = reloaded(found)
    real = {text.split()[0]: switch for switch, text in hosts}
    true_id = {int(machine.topology.switch_of(at)): real[n] for n, at in machine.nodes.items()}
    return Counter(tuple(sorted((true_id[a], true_id[b]))) for a, b in machine.topology.cables)


@settings(max_examples=150)
@given(shapes, st.integers(1, 3), seeds)
def test_a_machine_named_in_endpoint_order_comes_back_exactly(sides, concentration, seed):
    cables, lost = damaged(sides, seed)
    found = hxalloc.discover(dump(cables, numbered_hosts(sides, concentration), seed))
    assert found.machine.topology == HyperX(sides, concentration, lost)
    assert found.to_dict()["nodes"] == f"n[0-{prod(sides) * concentration - 1}]"
    assert load_machine(tomllib.loads(found.to_toml())) == found.machine


@settings(max_examples=150)
@given(shapes, seeds)
def test_names_that_give_no_hint_still_get_the_true_cabling(sides, seed):
    cables, _ = damaged(sides, seed)
    switch_of = Random(seed).sample(range(prod(sides)), prod(sides))
    hosts = [(switch, f"n{n} HCA-1") for n, switch in enumerate(switch_of)]
    machine = hxalloc.discover(dump(cables, hosts, seed)).machine
    assert sorted(machine.topology.sides) == sorted(sides)
    true_id = {at: switch_of[int(name[1:])] for name, at in machine.nodes.items()}
    working = set(hyperx_cables(machine.topology.sides)) - machine.topology.failed_cables
    assert {tuple(sorted((true_id[a], true_id[b]))) for a, b in working} == set(cables)


def test_output_of_the_real_ibnetdiscover():
    found = hxalloc.discover(Path(__file__).parent / "data" / "ibsim-2x3.topo")
    fabric = found.machine.topology
    assert (fabric.sides, fabric.parallel_cables) == ((2, 3), (1, 2))
    cables = Counter(hyperx_cables([2, 3])) - Counter([(0, 2)]) + Counter([(3, 4)])
    assert Counter(map(tuple, fabric.cables.tolist())) == cables
    assert "2 cables join only 1 of 6 pairs" in remarks(found)
    assert found.machine.nodes == {f"n{n:02}": n for n in range(12) if n != 7}
    assert found.switches["1,2"] == "S-0000000000200005 (sw5)"


@pytest.mark.parametrize("empty", range(12))
def test_an_empty_switch_does_not_upset_the_numbering(empty):
    found = hxalloc.discover(dump(CABLES, [host for host in HOSTS if host[0] != empty]))
    assert found.machine.nodes == {name: n for name, n in NODES.items() if n // 2 != empty}
    assert load_machine(tomllib.loads(found.to_toml())) == found.machine
    assert "Switches without nodes: 1." in found.remarks


@pytest.mark.parametrize("dead", [0, 6, 11])
def test_a_switch_that_is_off_has_failed_with_its_cables(dead):
    lost = [cable for cable in CABLES if dead in cable]
    hosts = [host for host in HOSTS if host[0] != dead]
    found = hxalloc.discover(dump(sorted(set(CABLES) - set(lost)), hosts))
    machine = load_machine(tomllib.loads(found.to_toml()))
    assert machine.topology == HyperX([3, 4], 2, lost, failed_switches=[dead])
    # A switch has 5 others at one hop and 6 at two. All keep a shortest path.
    metrics = hxalloc.place(machine, 22).metrics
    assert metrics.mean_distance == pytest.approx((12 - 2) * 17 / 11**2) and metrics.bandwidth > 0


@pytest.mark.parametrize("seed", range(4))
def test_a_hyperx_that_lacks_many_switches_and_cables_is_still_one(seed):
    random, sides = Random(seed), [5, 4, 7]
    off = set(random.sample(range(140), 19))
    cables = [cable for cable in hyperx_cables(sides) if off.isdisjoint(cable)]
    cables = random.sample(cables, int(0.88 * len(cables)))
    hosts = [host for host in numbered_hosts(sides, 1) if host[0] not in off]
    found = hxalloc.discover(dump(cables, hosts, seed))
    assert found.machine.topology.intact == HyperX(sides, 1)
    assert real_cables(found, hosts) == Counter(cables)


@given(shapes.filter(lambda sides: sides != [2]), seeds)
def test_parallel_cables_come_back_exactly(sides, seed):
    random, plain = Random(seed), HyperX(sides, 1)
    whole = HyperX(sides, 1, parallel_cables=[random.randint(1, 3) for _ in sides])
    cables = [each for each in hyperx_cables(sides) for _ in range(whole.cables_between(*each))]
    lost = random.sample(cables, plain.wires // 20)
    working = (Counter(cables) - Counter(lost)).elements()
    found = hxalloc.discover(dump(working, numbered_hosts(sides, 1), seed))
    assert found.machine.topology == whole.without(lost)


@settings(max_examples=150)
@given(st.integers(2, 12), seeds)
def test_any_cabling_comes_back_exactly(switches, seed):
    random = Random(seed)
    cables = [(random.randrange(switch), switch) for switch in range(1, switches)]
    cables += random.choices(list(combinations(range(switches), 2)), k=random.randrange(30))
    hosts = numbered_hosts([switches], 1)
    assert real_cables(hxalloc.discover(dump(cables, hosts, seed)), hosts) == Counter(cables)


def test_a_looped_cable_changes_nothing():
    assert hxalloc.discover(dump([*CABLES, (3, 3)], HOSTS)).machine.topology == HyperX([3, 4], 2)


@pytest.mark.parametrize(
    "form", ["Intel Infiniband HCA {}", "QLogic Infiniband HCA {}.hpc.example", "mlx5_0 {}", "{}"]
)
def test_the_host_name_may_come_last(form):
    hosts = [(switch, form.format(text.split()[0])) for switch, text in HOSTS]
    assert (
        hxalloc.discover(dump(CABLES, [*hosts, (3, form.format("localhost"))])).machine.nodes
        == NODES
    )


def test_adapters_go_by_their_guids_if_none_names_a_host():
    hosts = [(switch, "MT4129 ConnectX7   Mellanox Technologies") for switch, _ in HOSTS]
    text = dump_text(CABLES, [*hosts, (0, "Mellanox Technologies Aggregation Node")])
    found = hxalloc.discover(BytesIO(text.encode()))
    assert found.machine.nodes.keys() == set(re.findall(r'Ca.*"(H-\w+)".*ConnectX', text))
    assert load_machine(tomllib.loads(found.to_toml())) == found.machine
    assert "named by its GUID" in remarks(found)


@pytest.mark.parametrize(
    ("speed", "gbps"), [("1xHDR", 50), ("4xFDR", 54.56), ("4xFDR10", 40), ("12xQDR", 96)]
)
def test_a_slow_cable_is_named_runs_slowly_and_can_count_as_failed(speed, gbps):
    cables = [(*CABLES[0], speed), (*CABLES[1], "4xNDR"), (*CABLES[2], "2xNDR"), *CABLES[3:]]
    hosts = [(*host, "2xHDR") for host in HOSTS]
    found, fast = hxalloc.discover(dump(cables, hosts)), (*CABLES[1], 400)
    assert reloaded(found).hardware.link_gbps == 100
    assert found.machine.topology == HyperX(
        [3, 4], 2, cable_gbps=[200, 200], slow_cables=[(*CABLES[0], gbps), fast]
    )
    (named,) = [remark for remark in found.remarks if " is slow: " in remark]
    assert named.endswith(f"{speed} among 4xHDR.")
    assert found.switches["0,0"] in named and found.switches["1,0"] in named
    failed = reloaded(hxalloc.discover(dump(cables, hosts), fail_slow=True)).topology
    assert failed == HyperX([3, 4], 2, CABLES[:1], cable_gbps=[200, 200], slow_cables=[fast])


def test_a_node_on_a_slow_cable_is_named_and_can_be_left_out():
    hosts = [*HOSTS[:-1], (*HOSTS[-1], "1xSDR")]
    assert re.search("from n23 to port .* is slow", remarks(hxalloc.discover(dump(CABLES, hosts))))
    found = hxalloc.discover(dump(CABLES, hosts), fail_slow=True)
    assert list(found.machine.nodes) == list(NODES)[:-1]


def test_a_fabric_in_two_parts_is_refused():
    hosts = numbered_hosts([4], 1)
    with pytest.raises(InputError, match=r"without its slow cables.* n0 and n2; drop --fail-slow"):
        hxalloc.discover(dump([(0, 1), (1, 2, "1xSDR"), (2, 3)], hosts), fail_slow=True)
    with pytest.raises(InputError, match="cut in two: no path joins n0 and n2"):
        hxalloc.discover(dump([(0, 1), (2, 3)], hosts))


def test_only_adapters_that_name_one_host_become_nodes():
    nameless = ["MT4129 ConnectX7   Mellanox Technologies", "localhost HCA-1", " mlx5_0", ""]
    nameless += ["localhost.localdomain mlx5_1", "$(id) mlx5_0", 'a"b,c[1] HCA-1', "é\x1b HCA-1"]
    others = [(switch, "Mellanox Technologies Aggregation Node") for switch in range(12)]
    others += [*enumerate(nameless), (1, "ubuntu mlx5_0"), (2, "ubuntu mlx5_0")]
    found = hxalloc.discover(dump(CABLES, HOSTS + others))
    assert found.machine.nodes == NODES
    assert "name no host are left out: 8," in remarks(found)
    assert "several hosts share are left out: ubuntu." in remarks(found)


def test_a_host_with_several_adapters_goes_with_its_first():
    rails = [((switch + 1) % 12, text.replace("mlx5_0", "mlx5_1")) for switch, text in HOSTS]
    found = hxalloc.discover(dump(CABLES, rails + HOSTS))
    assert reloaded(found).topology == HyperX([3, 4], 4)
    switch_of = found.machine.topology.switch_of
    assert [switch_of(found.machine.nodes[f"n{n}"]) for n in range(24)] == [at for at, _ in HOSTS]
    assert len(found.machine.adapter_names) == 48


def test_domains_are_dropped_unless_asked_for():
    hosts = [(switch, text.replace(" ", ".hpc.example ")) for switch, text in HOSTS]
    assert hxalloc.discover(dump(CABLES, hosts)).machine.nodes == NODES
    in_full = hxalloc.discover(dump(CABLES, hosts), only="n[0-23].hpc.example")
    assert in_full.machine.nodes["n5.hpc.example"] == 5


def test_login_hosts_are_pointed_out_and_can_be_left_out():
    hosts = [*HOSTS, (5, "login1 mlx5_0")]
    assert 'there are more on "1,1"' in remarks(hxalloc.discover(dump(CABLES, hosts)))
    found = hxalloc.discover(dump(CABLES, hosts), only="n[0-25]")
    assert found.machine.nodes == NODES
    assert "not in the dump: n[24-25]." in remarks(found)


def torus(side):
    steps = product(range(side), range(side), [(0, 1), (1, 0)])
    return [(y * side + x, (y + dy) % side * side + (x + dx) % side) for y, x, (dy, dx) in steps]


def dragonfly(size):
    groups = range(size + 1)
    local = [(g * size + a, g * size + b) for g in groups for a, b in combinations(range(size), 2)]
    return local + [(g * size + h - 1, h * size + g) for g, h in combinations(groups, 2)]


NOT_HYPERX = {
    "leaf-spine": list(product(range(8), range(8, 12))),
    "star": [(0, 2), (1, 2)],
    "ring": [(n, (n + 1) % 8) for n in range(8)],
    "torus": torus(5),
    "dragonfly": dragonfly(4),
    # The Shrikhande graph has the same degrees and counts of common neighbours as a 4x4 HyperX.
    "shrikhande": torus(4) + [(n, (n // 4 + 1) % 4 * 4 + (n + 1) % 4) for n in range(16)],
    "three leaves": list(product(range(3), (3, 4))),
    "a third missing": Random(0).sample(hyperx_cables([8, 8]), 300),
    "stacked pair": [(0, 1), (0, 1)],
    "one switch": [],
}


@pytest.mark.parametrize("fabric", NOT_HYPERX)
def test_other_fabrics_become_graphs(fabric):
    cables = [tuple(sorted(cable)) for cable in NOT_HYPERX[fabric]]
    hosts = numbered_hosts([max((high for _, high in cables), default=0) + 1], 2)
    found = hxalloc.discover(dump(cables, hosts))
    assert found.machine.topology.kind == "graph"
    assert real_cables(found, hosts) == Counter(cables)
    assert sorted(hxalloc.place(found.machine, len(hosts)).endpoints) == list(range(len(hosts)))


def test_a_graph_admits_no_routing_by_coordinates():
    with pytest.raises(InputError, match=r"'dal' needs a HyperX.*ugal"):
        hxalloc.discover(dump(NOT_HYPERX["star"], numbered_hosts([2], 1)), routing="dal")


@pytest.mark.parametrize(
    ("extra", "only", "culprit"),
    [((0, 9), None, "the cable from"), ((0, 64), None, "switch"), ((0, 64), "n[0-64]", "switch")],
)
def test_a_near_miss_is_a_graph_and_names_what_does_not_belong(extra, only, culprit):
    text = dump_text([*hyperx_cables([8, 8]), extra], [*numbered_hosts([64], 1), (extra[1], "n64")])
    guid = re.search(r'Ca.*"n64"\n.*"(S-\w+)"', text)[1]
    found = hxalloc.discover(BytesIO(text.encode()), only=only)
    assert (found.machine.topology.kind, len(found.machine.nodes)) == ("graph", 65)
    assert re.search(f"of 8x8 switches but for {culprit} .*{guid}", remarks(found))


@pytest.mark.parametrize("uplinks", [[0], [0, 1], [0, 7], [3, 3, 20, 20], range(6), [1, 8, 15, 22]])
@pytest.mark.parametrize("off", [None, 29])
def test_a_storage_switch_is_left_out(uplinks, off):
    cables = [cable for cable in hyperx_cables([5, 6]) if off not in cable]
    hosts = [host for host in numbered_hosts([5, 6], 2) if host[0] != off]
    storage = [(30, f"oss{n} mlx5_0") for n in range(4)]
    found = hxalloc.discover(dump(cables + [(at, 30) for at in uplinks], hosts + storage))
    assert found.machine.topology.intact == HyperX([5, 6], 2)
    assert real_cables(found, hosts) == Counter(cables)
    assert "storage or login hosts: oss[0-3]." in remarks(found)


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(TEXT.encode(), mtime=0),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\t", "   ").replace("\n", " \n\n  ").encode(),
        TEXT.replace("MF0", "Café").encode("latin-1"),
        re.sub(r"(\[\d+\])\t", r"\1[ext 4]\t", TEXT).encode(),
        b"ibwarn: [4711] mad_rpc: _do_madrpc failed\n" + TEXT.encode(),
    ],
    ids=["gzip", "windows", "pasted", "latin-1", "grouped", "warnings"],
)
def test_dumps_as_people_save_them(data):
    assert hxalloc.discover(BytesIO(data)).to_dict()["nodes"] == "n[0-23]"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "give the output of `ibnetdiscover`"),
        (TEXT.encode("utf-16"), "as UTF-8 text"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-99], "gzip file is damaged"),
        (TEXT[: TEXT.rindex("Switch")].encode(), "the dump is cut short"),
        (TEXT[: TEXT.index('"S-', TEXT.index("\n[1]"))].encode(), "cut short"),
        (TEXT.encode() * 2, "give one dump"),
        (dump_text(CABLES, []).encode(), "no nodes to list"),
    ],
    ids=["empty", "utf-16", "cut gzip", "cut record", "cut line", "twice", "no hosts"],
)
def test_a_bad_dump_is_refused_with_its_cause(tmp_path, data, message):
    path = tmp_path / "fabric.txt"
    path.write_bytes(data)
    with pytest.raises(InputError, match=f"fabric.txt: .*{message}"):
        hxalloc.discover(path)


def test_the_size_limit_holds_after_unpacking(monkeypatch):
    monkeypatch.setattr(dump_module, "MAX_DUMP_BYTES", 1 << 20)
    with pytest.raises(InputError, match="past the limit of 1 MiB"):
        hxalloc.discover(BytesIO(gzip.compress(b"\n" * (2 << 20))))


def test_switch_descriptions_stay_text():
    text = dump_text(CABLES[1:], HOSTS).replace("MF0", '"]\x0b\x7f\x1b nodes = "x')
    found = hxalloc.discover(BytesIO(text.encode()))
    assert tomllib.loads(found.to_toml()) == found.to_dict()


def test_the_command_prints_a_file_that_place_reads(cli, tmp_path):
    (tmp_path / "dump.gz").write_bytes(gzip.compress(dump_text(CABLES[1:], HOSTS).encode()))
    done = cli("discover", tmp_path / "dump.gz")
    assert 'assumes "ecmp"' in done.stderr
    assert tomllib.loads(done.stdout)["failed_cables"] == [["0,0", "1,0"]]
    (tmp_path / "machine.toml").write_text(done.stdout)
    assert hxalloc.place(tmp_path / "machine.toml", 24, strategy="row").hostlist == "n[0-23]"


def test_the_command_reads_a_pipe_and_takes_the_routing(cli):
    done = cli("discover", "-", "--routing", "dor", "--json", input=TEXT)
    assert load_machine(json.loads(done.stdout)).static_routing
    assert "assumes" not in done.stderr
