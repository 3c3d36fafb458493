"""Small scenarios for tests: written out, or drawn at random."""

from math import prod
from random import Random

from network.fabrics import build, random_topology

from hxalloc._network.routings import ANYWHERE, ROUTINGS

WITHOUT_TABLES = [name for name in ROUTINGS if name not in ("tables", "d-mod-k")]
ON_ANY_FABRIC = [name for name in ANYWHERE if name not in ("tables", "d-mod-k")]


def scenario(workload, sides=(4, 4), concentration=4, ranks=None, strategy="row", **keys):
    job = {
        "strategy": strategy,
        "ranks": ranks or prod(sides) * concentration,
        "workload": workload,
    }
    return {"topology": {"sides": sides, "concentration": concentration}, "jobs": [job], **keys}


def random_workload(random, packets):
    order = random.choice(["ascending", "mirrored"])
    simple = [
        *({"kind": kind, "packets": packets} for kind in ("uniform", "permutation", "involution")),
        {"kind": "all-to-all"},
        {"kind": "stencil", "neighborhood": "moore", "periodic": random.random() < 0.5},
        {"kind": "all-reduce", "packets": packets, "order": order},
        {"kind": "ring-all-reduce", "packets": packets, "group_size": 2},
    ]
    if random.random() < 0.8:
        return random.choice(simple)
    pause = {"kind": "compute", "cycles": random.randrange(300)}
    return {"kind": "phases", "phases": [*random.sample(simple, 2), pause], "rounds": 2}


def random_router(random, routing, dimensions):
    deroutes = random.randint(0, dimensions + 1)
    needs = ROUTINGS[routing].classes
    classes = needs(dimensions, deroutes) if callable(needs) else needs
    return {
        "packet_flits": random.choice([1, 2, 5, 16]),
        "input_buffer_packets": random.randint(1, 3),
        "output_buffer_packets": random.randint(1, 3),
        "virtual_channels": classes + random.choice([0, 0, 1, 3]),
        "speedup": random.randint(1, 4),
        "deroute_penalty": random.choice([0, 3, 20, 64]),
        "max_deroutes": deroutes,
        "link_delay": random.choice([1, 1, 2, 7]),
    }


def random_scenario(routing, seed, switches, packets, noise):
    """A job beside a permutation on the other endpoints, which is endless if `noise`."""
    random, sides = Random(f"{routing} {seed}"), []
    while not 3 <= prod(sides) <= switches:
        sides = [random.randint(1, 6) for _ in range(random.randint(1, 4))]
    concentration = random.randint(2, 4)
    endpoints = prod(sides) * concentration
    job = {
        "strategy": random.choice(["row", "diagonal", "random-endpoint"]),
        "ranks": random.randint(endpoints // 2, endpoints),
        "workload": random_workload(random, packets),
    }
    other = {"load": random.choice([0.3, 1.0])} if noise else {"packets": packets}
    return {
        "seed": random.randrange(2**63),
        "routing": routing,
        "fabric_partitioning": random.random() < 0.5,
        "topology": {"sides": sides, "concentration": concentration},
        "router": random_router(random, routing, len(sides)),
        "jobs": [job, {"strategy": "rest", "workload": {"kind": "permutation", **other}}],
    }


def on_a_random_fabric(kind, routing, seed, switches, packets, noise):
    """A `random_scenario` on a fabric that is usually damaged, with the VCs that it needs."""
    document = random_scenario(routing, seed, 9, packets, noise)
    random = Random(f"{kind} {routing} {seed}")
    document["topology"] = random_topology(random, kind, switches)
    endpoints = len(build(document["topology"]).live_endpoints)
    job = {"strategy": "random-endpoint", "ranks": random.randint(endpoints // 2, endpoints)}
    document["jobs"][0] |= job
    del document["router"]["virtual_channels"]
    return document
