"""A small machine of every kind, and the time of a job on it."""

from pathlib import Path

import hxalloc
from hxalloc._network.machine_file import load_machine
from hxalloc._network.topology import Topology

FABRICS = {
    "2D": {"sides": [5, 4], "concentration": 4},
    "3D": {"sides": [3, 3, 3], "concentration": 3},
    "damaged": {"sides": [4, 4], "failed_cables": [[0, 2], [2, 3], [5, 9]], "failed_switches": [7]},
    "parallel": {"sides": [4, 3], "concentration": 6, "parallel_cables": [2, 1]},
    "fat tree": {"kind": "fat-tree", "children": [3, 3], "parents": [2, 2], "concentration": 4},
    "Dragonfly": {"kind": "dragonfly", "group_size": 3, "global_cables": 2, "concentration": 3},
    "tables": Path(__file__).parents[1] / "machines" / "data" / "format-1-tables.toml",
}


def machine_of(name, routing):
    if name == "tables":
        return load_machine(FABRICS[name])
    nodes = f"n[1-{Topology.parse(FABRICS[name]).build().endpoints}]"
    return load_machine({"topology": FABRICS[name], "routing": routing, "nodes": nodes})


def simulate(machine, endpoints, workload, **keys):
    job = {"endpoints": endpoints.tolist(), "workload": workload, **keys}
    return hxalloc.simulate({"machine": machine, "jobs": [job]})


def cycles(machine, endpoints, workload, **keys):
    return simulate(machine, endpoints, workload, **keys).cycles
