"""What a routing sees of the machine, and what it may do wrong. Both models ask it alike."""

from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np

from hxalloc._models.plan import Plan
from hxalloc._network.fabric import MAX_RADIX, Fabric
from hxalloc._network.hyperx import MAX_DIMENSIONS, HyperX, coordinate_grid
from hxalloc._network.links import switch_text
from hxalloc._network.paths import NO_PEER
from hxalloc._support.arrays import Array, Record, address_of, record
from hxalloc._support.errors import InputError
from hxalloc._support.plugins import label
from hxalloc.routing import _MAX_OFFERS

MAX_HOPS = 1000
RAISED = 1 << 40  # as a hop's count of offers: the routing raised an exception

# What a routing sees; `hxalloc.routing.Hop` describes it.
HOP = record(
    *((name, "i2", (MAX_DIMENSIONS,)) for name in ("here", "source", "target")),
    *((name, "i8") for name in ("switch", "source_switch", "target_switch")),
    *((name, "i8") for name in ("source_endpoint", "target_endpoint", "seed")),
    *((name, "i8") for name in ("state", "hops", "entry_dimension", "_random", "_offered")),
    *((name, "i8") for name in ("dimensions", "switches", "ports", "classes", "_host_count")),
    *((name, "i8") for name in ("deroute_penalty", "max_deroutes", "_on_grid")),
    *((name, "i8", (MAX_DIMENSIONS,)) for name in ("sides", "_strides", "_parallel")),
    ("_first_port", "i8", (MAX_DIMENSIONS + 1,)),
    # Each of these is the address, rows and columns of a table.
    *((name, "i8", (3,)) for name in ("_peers", "_hops", "_dor_ports", "_forward")),
    *((name, "i8", (3,)) for name in ("_columns", "_slots", "_hosts")),
    ("_off_grid", "i8", (5,)),
    ("_offers", "i8", (_MAX_OFFERS, 4)),
    ("_occupancy", "i4", (2 * MAX_RADIX + 2 * MAX_DIMENSIONS,)),
)
_NO_DISTANCES: dict[str, Array] = {
    "_hops": np.empty((0, 0), np.uint8),
    "_columns": np.empty((0, 0), np.int32),
}


class Fault(IntEnum):
    NO_CANDIDATE = 5
    BAD_CANDIDATE = 6
    TOO_MANY_HOPS = 7


def new_hop(plan: Plan, tables: dict[str, Array]) -> Array:
    """For compiled code. It holds only the addresses of the `tables`."""
    hop = np.zeros(1, HOP)
    fields = hop[0]
    for name, value in hop_constants(plan).items():
        if isinstance(value, int):
            fields[name] = value
        else:
            fields[name][: len(value)] = value
    for name, table in tables.items():
        fields[name] = address_of(table), *table.shape
    return hop


def hop_constants(plan: Plan) -> dict[str, Any]:
    fabric = plan.fabric
    constants = {
        "ports": fabric.peers.shape[1],
        "switches": fabric.switches,
        "classes": len(plan.channels.classes[0]),
        "deroute_penalty": plan.machine.router.deroute_penalty,
        "seed": plan.seed,
        "max_deroutes": plan.channels.max_deroutes,
        "dimensions": 0,
        "_on_grid": coordinate_grid(fabric) is not None,
        "_host_count": len(plan.channels.hosts),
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


def hop_tables(plan: Plan) -> dict[str, Array]:
    """Each has two axes. One that this machine does not need or have is empty."""
    fabric, tables = plan.fabric, plan.machine.tables
    return {
        "_peers": fabric.peers,
        **(_NO_DISTANCES if coordinate_grid(fabric) else distance_tables(fabric)),
        "_dor_ports": fabric.dor_ports[None].astype(np.int32),
        "_forward": np.empty((0, 0), np.int32) if tables is None else tables.ports,
        "_slots": fabric.slots[None].astype(np.int32),
        "_hosts": plan.channels.hosts[None].astype(np.int32),
    }


@lru_cache(maxsize=2)
def distance_tables(fabric: Fabric) -> dict[str, Array]:
    """The hops from each switch to a row's, and the column for what lies behind each port.

    A port without a cable has its own switch's. A HyperX's rows come twice, the second time with
    the neighbours along its first side together: on a large one, each would take a cache line.
    """
    hops, switches = fabric.hop_table, np.arange(fabric.switches, dtype=np.int32)
    columns = np.where(fabric.peers == NO_PEER, switches[:, None], fabric.peers)
    if isinstance(fabric, HyperX):
        order = switches.reshape(fabric.sides[0], -1).T.ravel()
        first_side = columns[:, : fabric.first_ports[1]]
        first_side[:] = len(switches) + order.argsort()[first_side]
        hops = hops.take(np.append(switches, order), axis=1)
    return {"_hops": hops, "_columns": columns}


def routing_error(plan: Plan, hop: Record, fault: int) -> InputError:
    if fault == Fault.TOO_MANY_HOPS:
        problem = f"has led a packet over {MAX_HOPS} hops; bound its deroutes"
    elif hop["_offered"] == RAISED:
        problem = "raised an exception; check its indices and divisions"
    elif fault == Fault.NO_CANDIDATE or (hop["_off_grid"][0] and not hop["dimensions"]):
        problem = "offers no hop over a live cable; every packet needs one"
        if not hop["_on_grid"]:
            problem += (
                f". Coordinates do not tell the way on {plan.fabric}; there, write it with "
                "offer_shortest or offer_port, or choose from: min, omni-war, dor, valiant, ugal"
            )
    else:
        problem = (
            f"offers {_offers(hop):.200}. Keep to this machine's ports and coordinates, "
            f"classes 0 to {hop['classes'] - 1} (`classes_per_hop` of them at once), "
            f"penalties from 0 to 10^9, and {_MAX_OFFERS} offers"
        )
    here, target = (
        switch_text(plan.fabric.switch_address(hop[key])) for key in ("switch", "target_switch")
    )
    name = label(plan.machine.routing)
    return InputError(f"routing: at switch {here}, bound for {target}, {name} {problem}")


def _offers(hop: Record) -> str:
    if hop["_off_grid"][0]:
        return f"(dimension, to, class, penalty) = {tuple(hop['_off_grid'][1:].tolist())}"
    offers = hop["_offers"][: min(hop["_offered"], _MAX_OFFERS)].tolist()
    return f"(first port, class, penalty) = {[(first, *rest) for first, _, *rest in offers]}"
