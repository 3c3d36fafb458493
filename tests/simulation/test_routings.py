"""Routings against their definitions, and users' own."""

from itertools import product
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from simulation.scenarios import WITHOUT_TABLES, scenario

import hxalloc
from hxalloc._models.packet.reference import Reference
from hxalloc._network.routings import ON_A_GRID
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario
from hxalloc.routing import (
    Routing,
    hops_after,
    hops_between,
    offer,
    offer_all,
    offer_port,
    offer_ports,
    peer,
    table_port,
)

MACHINE = hxalloc.HyperX((3, 2, 4))
SWITCHES = list(product(*map(range, MACHINE.sides)))
MAX_DEROUTES = 2


def distance(one, other):
    return sum(a != b for a, b in zip(one, other, strict=True))


def changed(one, other):
    return next(d for d in range(len(one)) if one[d] != other[d])


def offered(name, path, target, state, random):
    """{next switch: (class, penalty)} and the packet's new state."""
    here = path[-1]
    hop = SimpleNamespace(
        state=state,
        hops=len(path) - 1,
        entry_dimension=changed(*path[-2:]) if path[1:] else -1,
        here=here,
        source=path[0],
        target=target,
        dimensions=3,
        sides=MACHINE.sides,
        switches=MACHINE.switches,
        deroute_penalty=64,
        max_deroutes=MAX_DEROUTES,
        _on_grid=True,
        _strides=MACHINE.strides,
        _first_port=MACHINE.first_ports,
        _parallel=MACHINE.parallel_cables,
        _random=random.getrandbits(32),
        _offered=0,
        _offers=np.empty((100, 4), int),
    )
    ON_A_GRID[name].candidates(hop)
    found, peers = {}, MACHINE.peers[MACHINE.switch_at(here)]
    for first, stop, vc_class, penalty in sorted(
        hop._offers[: hop._offered].tolist(), key=lambda o: -o[3]
    ):
        found |= {SWITCHES[peer]: (vc_class, penalty) for peer in peers[first:stop] if peer >= 0}
    return found, hop.state


def expected(name, path, target):
    here, hops = path[-1], len(path) - 1
    neighbours = [s for s in SWITCHES if distance(s, here) == 1]
    unaligned = [s for s in neighbours if here[changed(s, here)] != target[changed(s, here)]]
    minimal = [s for s in neighbours if distance(s, target) < distance(here, target)]
    steps = list(zip(path, path[1:], strict=False))  # noqa: RUF007
    derouted = [changed(a, b) for a, b in steps if distance(b, target) >= distance(a, target)]
    last = max(changed(s, here) for s in minimal)
    in_order = [s for s in minimal if changed(s, here) == last]
    if name == "polarized":
        a, b = distance(path[0], here), distance(here, target)
        change = {s: distance(s, target) - distance(path[0], s) - (b - a) for s in neighbours}
        keeps = {s: distance(path[0], s) > a if a < b else distance(s, target) < b for s in change}
        allowed = {s: c for s, c in change.items() if c < 0 or (c == 0 and keeps[s])}
        ranking = sorted(set(allowed.values()))
        return {s: (hops, (0, 64, 80)[ranking.index(c)]) for s, c in allowed.items()}
    if name == "dor":
        return dict.fromkeys(in_order, (0, 0))
    if name == "dim-war":
        if steps and distance(here, target) >= distance(path[-2], target):
            return dict.fromkeys(in_order, (1, 0))
        same_dimension = [s for s in neighbours if changed(s, here) == last]
        return dict.fromkeys(same_dimension, (0, 64)) | dict.fromkeys(in_order, (0, 0))
    deroutes = unaligned if name != "min" and len(derouted) < MAX_DEROUTES else []
    if name == "dal":
        deroutes = [s for s in deroutes if changed(s, here) not in derouted]
    return dict.fromkeys(deroutes, (hops, 64)) | dict.fromkeys(minimal, (hops, 0))


@pytest.mark.parametrize("name", sorted(set(ON_A_GRID) - {"valiant"}))
def test_candidates_follow_the_definition(name):
    random = Random(name)
    for _ in range(300):
        *path, target = random.sample(SWITCHES, 2)
        state = 0
        while path[-1] != target:
            candidates, state = offered(name, path, target, state, random)
            assert candidates == expected(name, path, target)
            path.append(random.choice(sorted(candidates)))
        assert len(path) - 1 <= 6


def test_valiant_goes_through_any_switch_in_two_ordered_legs():
    random, visited = Random(1), set()
    for _ in range(300):
        path, state, legs = [SWITCHES[0]], 0, []
        while path[-1] != SWITCHES[-1]:
            candidates, state = offered("valiant", path, SWITCHES[-1], state, random)
            ((switch, (vc_class, _)),) = candidates.items()
            legs.append((vc_class, -changed(switch, path[-1])))
            path.append(switch)
        assert legs == sorted(set(legs))
        visited.update(path)
    assert visited == set(SWITCHES)


def adaptive_with_escape(hop):
    escape = -1
    for dimension in range(hop.dimensions):
        if hop.here[dimension] != hop.target[dimension]:
            offer(hop, dimension, hop.target[dimension], 1, 0)
            escape = dimension
    offer(hop, escape, hop.target[escape], 0, 8)


def test_one_hop_may_offer_several_classes():
    routing = Routing(adaptive_with_escape, classes=2)
    document = scenario({"kind": "uniform", "packets": 20}, (3, 3), 3, routing=routing)
    reference = Reference(plan_scenario(Scenario.parse(document))).run()
    latency = sum(packet.delivered - packet.born for packet in reference.delivered) / (27 * 20)
    assert hxalloc.simulate(document).network_latency == latency


@pytest.mark.parametrize("name", ["min", "omni-war"])
@pytest.mark.parametrize("cables", [1, 2])
def test_the_fast_path_of_a_hyperx_gives_what_the_general_routing_does(name, cables, monkeypatch):
    document = scenario({"kind": "switch-permutation", "packets": 30}, (3, 2, 4), 6)
    document["topology"]["parallel_cables"] = cables
    document["router"] = {"virtual_channels": 6}
    fast = hxalloc.simulate({**document, "routing": name})
    for module in ("channels", "hop"):
        monkeypatch.setattr(f"hxalloc._models.{module}.coordinate_grid", lambda _: None)
    assert hxalloc.simulate({**document, "routing": name}) == fast


@pytest.mark.parametrize("routing", WITHOUT_TABLES)
@pytest.mark.parametrize("topology", [{}, {"parallel_cables": 2}, {"sides": (20, 3)}])
def test_recalled_answers_are_those_that_the_routing_gives(routing, topology, monkeypatch):
    document = scenario({"kind": "switch-permutation", "packets": 30}, (3, 2, 4), 6)
    document["topology"] |= topology
    recalled = hxalloc.simulate({**document, "routing": routing})
    monkeypatch.setattr("hxalloc._models.packet.layout.tables.has_few_answers", lambda _: False)
    assert hxalloc.simulate({**document, "routing": routing}) == recalled


@pytest.mark.parametrize("routing", WITHOUT_TABLES)
def test_every_routing_uses_parallel_cables(routing):
    def cycles(cables):
        document = scenario({"kind": "switch-permutation", "packets": 60}, (3, 3), 12)
        document["topology"]["parallel_cables"] = cables
        return hxalloc.simulate({**document, "routing": routing}).cycles

    assert cycles(2) < (0.75 if routing == "ecmp" else 0.6) * cycles(1)  # a hash splits unevenly


def by_target_endpoint(hop):
    """Spread the targets over a fat tree's spines, as its subnet managers do."""
    left, nearer = hops_between(hop, hop.switch, hop.target_switch), 0
    for port in range(hop.ports):
        if peer(hop, port) >= 0 and hops_between(hop, peer(hop, port), hop.target_switch) < left:
            if nearer <= hop.target_endpoint % 2:
                chosen = port
            nearer += 1
    offer_port(hop, chosen, hop.hops, 0)


TREE = {"kind": "fat-tree", "children": [2], "parents": [3], "failed_cables": [[0, 2]]}


def test_a_users_routing_sees_live_cables_distances_and_the_target_endpoint():
    workload = {"kind": "pairs", "destinations": [3, 3, 4, 3, 4, 5], "packets": 5}
    routing = Routing(by_target_endpoint, lambda diameter, _: diameter)
    jobs = [{"strategy": "rest", "workload": workload}]
    links = hxalloc.simulate({"topology": TREE, "routing": routing, "jobs": jobs}, links=True).links
    odd, even = [(0, 4), (4, 1)], [(0, 3), (3, 1)]
    assert [(link["source"], link["target"]) for link in links.hottest()] == odd + even


def minimal_by_ranges(hop):
    left = hops_between(hop, hop.switch, hop.target_switch)
    for port in range(hop.ports):
        if hops_after(hop, port, hop.target_switch) < left:
            offer_ports(hop, port, port + 1, hop.hops, 0)
        offer_ports(hop, port, port, 0, 0)


@pytest.mark.parametrize("failures", [0, 0.2])
def test_distances_behind_ports_and_ranges_of_ports_make_minimal_routing(failures):
    document = scenario({"kind": "uniform", "packets": 20}, (4, 3), 3)
    document["topology"]["random_failures"] = failures
    own, built_in = (
        hxalloc.simulate({**document, "routing": routing})
        for routing in (Routing(minimal_by_ranges, lambda diameter, _: diameter), "min")
    )
    assert own.jobs == built_in.jobs


def test_a_switch_past_the_last_is_refused_on_a_damaged_hyperx():
    document = scenario({"kind": "all-to-all"}, (3, 3), 1)
    document["topology"]["failed_cables"] = [[0, 1]]
    routing = Routing(lambda hop: offer_port(hop, hops_between(hop, hop.switches, 0), 0, 0), 1)
    with pytest.raises(hxalloc.InputError, match="raised an exception"):
        hxalloc.simulate({**document, "routing": routing})


def test_a_routing_by_coordinates_is_told_that_a_fabric_has_none():
    document = {**scenario({"kind": "all-to-all"}, ranks=6), "topology": TREE}
    with pytest.raises(hxalloc.InputError, match=r"Coordinates do not tell the way.*offer_port"):
        hxalloc.simulate({**document, "routing": Routing(tunable, 2)})


@pytest.mark.parametrize(("share", "least"), [(0.05, 0.75), (0.2, 0.5)])
def test_omni_war_keeps_its_throughput_as_cables_fail(share, least):
    document = scenario({"kind": "uniform", "load": 1}, (8, 8), 8)
    document["topology"]["random_failures"] = share
    window = {"warmup": 1500, "measure": 2500}
    result = hxalloc.simulate({**document, "window": window}, links=True)
    flits_on_cables = result.accepted_load * 512 * result.mean_hops
    assert flits_on_cables == pytest.approx(result.links.utilization.sum(), rel=0.02)
    assert result.accepted_load > least


def test_ugal_goes_round_only_when_that_pays():
    def run(kind, routing):
        window = {"warmup": 1500, "measure": 1500}
        document = scenario({"kind": kind, "load": 0.4}, (6, 6), 6, routing=routing, window=window)
        return hxalloc.simulate(document)

    assert run("uniform", "ugal").derouted_share < 0.02
    ugal, minimal = (run("switch-permutation", each).accepted_load for each in ("ugal", "min"))
    assert ugal > 1.2 * minimal


PENALTY = 10**6


def penalty():
    return PENALTY


def tunable(hop):
    offer(hop, 0, hop.target[0], hop.hops, 0)
    if hop.hops == 0:
        offer_all(hop, 0, 0, penalty())


def test_a_changed_global_compiles_the_routing_again(monkeypatch):
    workload = {"kind": "switch-permutation", "packets": 20}
    document = scenario(workload, (4,), 4, routing=Routing(tunable, classes=2))
    assert hxalloc.simulate(document).derouted_share == 0
    monkeypatch.setitem(globals(), "PENALTY", 0)
    assert hxalloc.simulate(document).derouted_share > 0.3


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        (lambda hop: None, "offers no hop"),
        (lambda hop: offer(hop, 0, 9, 0, 0), r"\(0, 9, 0, 0\)"),
        (lambda hop: offer(hop, 0, hop.target[0], 5, 0), "classes 0 to 0"),
        (lambda hop: offer(hop, 0, hop.target[hop.hops + 99], 0, 0), "raised an exception"),
        (lambda hop: offer(hop, 0, 1 - min(hop.here[0], 1), 0, 0), "1000 hops"),
        (lambda hop: offer_port(hop, 4, 0, 0), r"\[\(4, 0, 0\)\]"),
        (lambda hop: offer_port(hop, hop.switch, 0, 0), "offers no hop over a live cable"),
        (lambda hop: offer_port(hop, peer(hop, 99), 0, 0), "raised an exception"),
        (lambda hop: offer_port(hop, table_port(hop), 0, 0), "raised an exception"),
        (lambda hop: offer(hop, 0, hop.taget[0], 0, 0), "taget"),
    ],
)
def test_a_faulty_routing_is_explained(candidates, message):
    job = {"endpoints": [0, 3], "workload": {"kind": "pairs", "destinations": [1, 1], "packets": 1}}
    topology = {"sides": [4], "concentration": 1}
    with pytest.raises(hxalloc.InputError, match=message):
        hxalloc.simulate({"topology": topology, "routing": Routing(candidates, 1), "jobs": [job]})


def test_an_analysis_names_a_users_routing_as_a_run_does(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from hxalloc.routing import Routing, offer\n"
        "def direct(hop):\n    offer(hop, 0, hop.target[0], 0, 0)\n"
        "MINE = Routing(direct, 1, name='straight')\n"
    )
    document = scenario({"kind": "all-to-all"}, (2,), 1, routing=f"{tmp_path}/mine.py:MINE")
    assert hxalloc.analyze(document).routing == hxalloc.simulate(document).routing == "straight"
