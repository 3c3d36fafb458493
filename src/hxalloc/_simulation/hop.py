"""What a routing sees of the machine. Both simulators start their hops from these."""

from typing import Any

import numpy as np

from hxalloc._network.hyperx import HyperX, coordinate_grid
from hxalloc._simulation.plan import Plan


def hop_constants(plan: Plan) -> dict[str, Any]:
    fabric = plan.fabric
    constants = {
        "ports": fabric.peers.shape[1],
        "switches": fabric.switches,
        "classes": len(plan.channels.classes[0]),
        "deroute_penalty": plan.router.deroute_penalty,
        "max_deroutes": plan.channels.max_deroutes,
        "dimensions": 0,
        "_on_grid": coordinate_grid(fabric) is not None,
        "_host_count": len(_hosts(plan)),
    }
    if isinstance(fabric, HyperX):
        constants |= {
            "dimensions": fabric.dimensions,
            "sides": fabric.sides,
            "_strides": fabric.strides,
            "_parallel": fabric.parallel_cables,
            "_first_port": fabric.first_ports,
        }
    return constants


def hop_tables(plan: Plan) -> dict[str, np.typing.NDArray[Any]]:
    """Each has two axes. One that this machine does not need or have is empty."""
    fabric, tables = plan.fabric, plan.machine.tables
    return {
        "_peers": fabric.peers,
        "_hops": np.empty((0, 0), np.uint8) if coordinate_grid(fabric) else fabric.hop_table,
        "_dor_ports": fabric.dor_ports[None].astype(np.int32),
        "_forward": np.empty((0, 0), np.int32) if tables is None else tables.ports,
        "_hosts": _hosts(plan)[None].astype(np.int32),
    }


def _hosts(plan: Plan) -> np.typing.NDArray[np.intp]:
    return np.flatnonzero(np.bincount(plan.fabric.switch_of(plan.machine.endpoints)))
