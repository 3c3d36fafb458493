"""From a real subnet manager's dumps to metrics and packets. `ibtracert` tells the true routes."""

import csv
import re
from collections import Counter
from contextlib import ExitStack
from io import BytesIO
from itertools import pairwise, permutations, product

import pytest
from machines.dumps import hyperx_cables, numbered_hosts
from machines.ibsim import require, simulated

import hxalloc
from hxalloc import HyperX, InputError
from hxalloc._network.machine_file import load_machine

GRID, HOSTS = hyperx_cables([3, 3]), numbered_hosts([3, 3], 2)
LEAF_SPINE = list(product(range(4), (4, 5)))


@pytest.fixture
def start(tmp_path_factory):
    require()
    with ExitStack() as stack:

        def start(cables, hosts=HOSTS, engine="minhop", *options):
            subnet = stack.enter_context(simulated(tmp_path_factory.mktemp("ib"), cables, hosts))
            subnet.route(engine, *options)
            return subnet

        yield start


def traced_routes(subnet, names):
    """For each two nodes, the cables between switches on their route: (from, port, to)."""
    lids = dict(re.findall(r'"(\w+) mlx5_0" lid (\d+)', subnet.dump.read_text()))
    routes = {}
    for source, target in permutations(names, 2):
        trace = subnet.run("ibtracert", lids[source], lids[target])
        hops = re.findall(r'\[(\d+)\] -> switch port .*"(sw\d+)"', trace)
        routes[source, target] = [(here, *step) for (_, here), step in pairwise(hops)]
    return routes


@pytest.mark.parametrize(
    ("cables", "hosts", "routing", "described"),
    [
        (GRID, HOSTS, ["minhop"], "3x3 with concentration 2"),
        (GRID, HOSTS, ["minhop", "--lmc", 2], "3x3 with concentration 2"),
        (GRID[1:], HOSTS, ["updn", "-a", "roots"], "3x3 with concentration 2 (1 failed cable)"),
        ((GRID * 2)[1:], HOSTS, ["dfsssp", "-Q"], "2 parallel cables (1 failed cable)"),
        (LEAF_SPINE, numbered_hosts([4], 4), ["ftree"], "a graph of 6 switches and 8 cables"),
    ],
    ids=["minhop", "several LIDs", "updn", "doubled", "fat tree"],
)
def test_metrics_and_packets_follow_the_real_routes(
    tmp_path, start, cables, hosts, routing, described
):
    (tmp_path / "roots").write_text("0x200004\n")
    subnet = start(cables, hosts, *(tmp_path / w if w == "roots" else w for w in routing))
    found = hxalloc.discover(subnet.dump, tables=subnet.tables)
    assert str(found.machine.topology).endswith(described)
    for options in ([], ["--no_dests"], ["--all"]):
        printed = BytesIO(subnet.run("dump_fts", *options).encode())
        assert hxalloc.discover(subnet.dump, tables=printed).machine == found.machine

    names = ["n0", "n1", "n2", "n5", "n8", "n9", "n15"]
    routes = traced_routes(subnet, names)
    found.save(tmp_path / "machine.toml")
    job = {"hosts": ",".join(names), "workload": {"kind": "all-to-all"}}
    scenario = {"machine": str(tmp_path / "machine.toml"), "jobs": [job]}
    loads = Counter(cable for route in routes.values() for cable in route)
    bandwidth = hxalloc.analyze(scenario).jobs[0].bandwidth_routed
    assert bandwidth == pytest.approx(len(names) / max(loads.values()))

    hxalloc.simulate(scenario, trace=tmp_path / "trace.csv")
    real_names = [re.search(r"\((.*)\)", text)[1] for text in found.switches.values()]
    taken, on_ports = {pair: [] for pair in routes}, Counter()
    for row in csv.DictReader((tmp_path / "trace.csv").read_text().splitlines()):
        if row["from_switch"] and row["to_switch"]:
            pair = tuple(found.machine.names_of([int(row["source"]), int(row["target"])]))
            taken[pair].append(real_names[int(row["to_switch"])])
            on_ports[row["from_switch"], row["port"]] += 1
    assert taken == {pair: [to for *_, to in route] for pair, route in routes.items()}
    assert sorted(on_ports.values()) == sorted(loads.values())


def test_a_storage_switch_is_left_out_unless_routes_cross_it(start):
    aside = start([*GRID, (0, 9), (1, 9)], [*HOSTS, (9, "oss1 mlx5_0")])
    found = hxalloc.discover(aside.dump, tables=aside.tables)
    assert found.machine.topology == HyperX([3, 3], 2)
    assert "login hosts: oss1." in " ".join(found.remarks)

    # Opposite corners of a cube are three hops apart, and two by way of the storage switch.
    hosts = [*numbered_hosts([2, 2, 2], 2), (8, "oss1 mlx5_0")]
    shortcut = start([*hyperx_cables([2, 2, 2]), (0, 8), (7, 8)], hosts)
    assert hxalloc.discover(shortcut.dump).machine.topology == HyperX([2, 2, 2], 2)
    found = hxalloc.discover(shortcut.dump, tables=shortcut.tables)
    assert str(found.machine.topology) == "a graph of 9 switches and 14 cables"
    assert re.search(r"but for switch S-\w+ \(sw8\), through which the tables", found.remarks[1])


def test_opensm_routes_round_a_slow_cable_that_counts_as_failed(start):
    subnet = start([(*GRID[0], 1), *GRID[1:]])
    found = hxalloc.discover(subnet.dump, tables=subnet.tables)
    assert re.search(r"\(sw0\) to port 3 of .*\(sw3\) is slow: 1xSDR among 4xSDR", found.remarks[2])
    failed = hxalloc.discover(subnet.dump, fail_slow=True)
    assert failed.machine.topology == HyperX([3, 3], 2, [GRID[0]])
    rerouted = hxalloc.discover(subnet.dump, tables=subnet.tables, fail_slow=True)
    assert "whose engine minhop" in rerouted.machine.remarks[0]
    assert (
        load_machine(rerouted.to_dict()).tables == rerouted.machine.tables != found.machine.tables
    )
    elsewhere = hxalloc.discover(subnet.dump, tables=subnet.tables, fail_slow=True, only="n[0-5]")
    assert len(elsewhere.machine.topology.failed_cables) == 1


def test_tables_of_another_fabric_are_refused(start):
    one, other = start(GRID), start(GRID[::-1])
    with pytest.raises(InputError, match=r"opensm-lfts.dump: (?=.*\(sw\d\))(?=.*for n\d+)"):
        hxalloc.discover(one.dump, tables=other.tables)
