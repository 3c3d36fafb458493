"""Small fabrics of every kind, drawn at random."""

from math import prod

from hxalloc import InputError
from hxalloc._network.topology import Topology, connected_fabric

KINDS = ["hyperx", "fat-tree", "dragonfly", "graph"]


def build(table, seed=1):
    return connected_fabric(Topology.parse(table), seed)


def _shape(random, kind):
    if kind == "hyperx":
        sides = [random.randint(2, 5) for _ in range(random.randint(1, 3))]
        widths = random.choice([1, 1, 2, [random.randint(1, 3) for _ in sides]])
        return {"sides": sides, "parallel_cables": widths}, prod(sides)
    if kind == "fat-tree":
        steps = range(random.randint(1, 2))
        keys = {key: [random.randint(2, 3) for _ in steps] for key in ("children", "parents")}
        return keys, prod(keys["children"])
    if kind == "dragonfly":
        keys = {"group_size": random.randint(2, 3), "global_cables": random.randint(1, 2)}
        return keys, keys["group_size"]
    count = random.randint(3, 12)
    tree = [[random.randrange(switch), switch] for switch in range(1, count)]
    more = [random.sample(range(count), 2) for _ in range(random.randint(0, 2 * count))]
    endpoints = [3, 2, *(random.randint(0, 3) for _ in range(count - 2))]
    return {"cables": tree + more, "endpoints": random.sample(endpoints, count)}, count


def random_topology(random, kind, most_switches):
    """A connected one, usually damaged, with its failures listed."""
    while True:
        table, usual = _shape(random, kind)
        table |= {"kind": kind} | (
            {} if kind == "graph" else {"concentration": random.randint(2, 3)}
        )
        table["random_failures"] = random.choice([0, 0.1, 0.3])
        table["failed_switches"] = [random.randrange(usual)] * (random.random() < 0.3)
        try:
            fabric = build(table, random.randrange(1000))
        except InputError:  # it fell apart
            continue
        hosts = set(fabric.switch_of(fabric.live_endpoints).tolist())
        if fabric.switches <= most_switches and len(hosts) > 1 and len(fabric.live_endpoints) > 3:
            return fabric.to_dict()
