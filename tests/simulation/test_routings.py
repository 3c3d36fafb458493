"""Routings against their definitions, and users' own."""

from itertools import product
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from simulation.scenarios import scenario

import hxalloc
from hxalloc._network.routings import ROUTINGS
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario
from hxalloc._simulation.reference import Reference
from hxalloc.routing import Routing, offer, offer_all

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
        _strides=MACHINE.strides,
        _random=random.getrandbits(32),
        _offered=0,
        _offers=np.empty((100, 4), int),
    )
    ROUTINGS[name].candidates(hop)
    found = {}
    for d, to, vc_class, penalty in sorted(
        hop._offers[: hop._offered].tolist(), key=lambda o: -o[3]
    ):
        for value in range(MACHINE.sides[d]) if to < 0 else [to]:
            found[(*here[:d], value, *here[d + 1 :])] = vc_class, penalty
    found.pop(here, None)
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


@pytest.mark.parametrize("name", sorted(set(ROUTINGS) - {"valiant"}))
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
        (lambda hop: offer(hop, 0, hop.taget[0], 0, 0), "taget"),
    ],
)
def test_a_faulty_routing_is_explained(candidates, message):
    job = {"endpoints": [0, 3], "workload": {"kind": "pairs", "destinations": [1, 1], "packets": 1}}
    topology = {"sides": [4], "concentration": 1}
    with pytest.raises(hxalloc.InputError, match=message):
        hxalloc.simulate({"topology": topology, "routing": Routing(candidates, 1), "jobs": [job]})
