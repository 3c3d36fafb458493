"""The metrics straight from their definitions, by listing every shortest path."""

from collections import Counter
from itertools import pairwise, product

import numpy as np
from hypothesis import strategies as st
from scipy.optimize import linprog

from hxalloc._network.hyperx import HyperX


def neighbours(machine):
    """Each switch's neighbours, once for each cable: on a HyperX the last dimension first."""
    if machine.kind != "hyperx":
        return [[peer for peer in row if peer >= 0] for row in machine.peers.tolist()]
    failed = Counter(machine.failed_cables)
    points = list(product(*map(range, machine.sides)))
    return [
        [
            other
            for axis in reversed(range(machine.dimensions))
            for value in range(machine.sides[axis])
            if (other := points.index((*point[:axis], value, *point[axis + 1 :]))) != switch
            and not {switch, other} & set(machine.failed_switches)
            for _ in range(
                machine.parallel_cables[axis] - failed[min(switch, other), max(switch, other)]
            )
        ]
        for switch, point in enumerate(points)
    ]


def shortest_paths(graph, source):
    """For each switch within reach, all its shortest paths. The first is the dor path."""
    found = level = {source: [[source]]}
    while level:
        following = {}
        for path in sorted((p for paths in level.values() for p in paths), key=ports(graph)):
            for switch in graph[path[-1]]:
                if switch not in found:
                    following.setdefault(switch, []).append([*path, switch])
        found, level = found | following, following
    return found


def ports(graph):
    return lambda path: [graph[here].index(there) for here, there in pairwise(path)]


def metrics(machine, endpoints):
    """None if the job is on one switch or cut in two."""
    weights = Counter(machine.switch_of(endpoints).tolist())
    graph, ranks = neighbours(machine), len(endpoints)
    reach = {source: shortest_paths(graph, source) for source in weights}
    if len(weights) == 1 or any(target not in reach[s] for s in weights for target in weights):
        return None
    pairs = [
        (weights[source] * weights[target], reach[source][target])
        for source, target in product(weights, repeat=2)
        if source != target
    ]
    even, dor = Counter(), Counter()
    for demand, paths in pairs:
        dor.update(dict.fromkeys(pairwise(paths[0]), demand))
        for path in paths:  # each appears once for each choice among parallel cables
            even.update(dict.fromkeys(pairwise(path), demand / len(paths)))
    cables = {(here, there): graph[here].count(there) for here, there in even}
    inside = [[set(path) <= set(weights) for path in paths] for _, paths in pairs]
    mean = sum(demand * (len(paths[0]) - 1) for demand, paths in pairs) / ranks**2
    hull = sum(cables.values()) // 2
    weak = "weakly-convex" if all(map(any, inside)) else "non-convex"
    return {
        "mean_distance": mean,
        "max_distance": max(len(paths[0]) - 1 for _, paths in pairs),
        "convexity": "convex" if all(map(all, inside)) else weak,
        "switch_locality": all(n == machine.endpoint_counts[s] for s, n in weights.items()),
        "hull_links": hull,
        "bandwidth_bound": 2 * hull / (ranks * mean),
        "bandwidth": ranks * highest_rate(pairs, cables),
        "bandwidth_even": ranks / max(even[link] / cables[link] for link in even),
        "bandwidth_dor": ranks / max(dor[link] / cables[link] for link in dor),
        "bandwidth_skipped": False,
    }


def highest_rate(pairs, links):
    """Directed links and ordered pairs, with no use of symmetry."""
    paths = [(pair, path) for pair, (_, options) in enumerate(pairs) for path in options]
    rows = {link: row for row, link in enumerate(links)}
    carried, served = np.zeros((len(links), len(paths) + 1)), np.zeros((len(pairs), len(paths) + 1))
    for column, (pair, path) in enumerate(paths):
        carried[[rows[link] for link in pairwise(path)], column] = 1
        served[pair, column], served[pair, -1] = 1, -pairs[pair][0]
    goal = [0] * len(paths) + [-1]
    return -linprog(goal, carried, list(links.values()), served, np.zeros(len(pairs))).fun


@st.composite
def machines(draw, max_switches=36, damaged=False):
    sides = st.lists(st.integers(1, 6), min_size=1, max_size=4)
    machine = HyperX(
        draw(sides.filter(lambda sides: 2 <= np.prod(sides) <= max_switches)),
        draw(st.integers(1, 4)),
    )
    if not damaged:
        return machine
    cables = [(here, there) for here, near in enumerate(neighbours(machine)) for there in near]
    failed = draw(st.lists(st.sampled_from(cables), min_size=1, max_size=12))
    return HyperX(machine.sides, machine.concentration, failed)


def some_endpoints(machine, seed, most=10**6):
    """Whole switches or scattered endpoints, in ascending order."""
    rng = np.random.default_rng(seed)
    whole = rng.random() < 0.5
    units = machine.switches if whole else machine.endpoints
    chosen = np.sort(rng.permutation(units)[: rng.integers(1, min(units, most) + 1)])
    return machine.endpoints_of(chosen) if whole else chosen


seeds = st.integers(0, 2**32)
