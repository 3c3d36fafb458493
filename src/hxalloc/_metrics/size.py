"""The size and cost of a whole machine."""

from hxalloc._network.machine import Machine

PARTS = ("switches", "ports", "wires")


def parts(machine: Machine) -> dict[str, int]:
    """What must be bought. Failed parts count."""
    fabric, adapters = machine.topology, len(machine.adapters.endpoints)
    adapters = adapters if machine.nodes else fabric.endpoints
    counts = fabric.switches, 2 * fabric.wires + adapters, fabric.wires
    return dict(zip(PARTS, counts, strict=True))


def size_and_cost(machine: Machine) -> dict[str, float]:
    """Failed parts do not count, nor do endpoints that the machine file leaves without a node."""
    fabric, endpoints = machine.topology, len(machine.adapters.endpoints)
    switches = fabric.switches - len(fabric.failed_switches)
    wires = len(fabric.cables) if fabric.is_damaged else fabric.wires
    diameter, mean_distance = fabric.reach(machine.adapters.endpoints)
    return {
        "switches": switches,
        **({"nodes": len(machine.endpoints)} if machine.has_several_adapters else {}),
        "endpoints": endpoints,
        "radix": fabric.radix,
        "ports": 2 * wires + endpoints,
        "wires": wires,
        "diameter": diameter,
        "mean_distance": mean_distance,
        "switches_per_endpoint": switches / endpoints,
        "wires_per_endpoint": wires / endpoints,
    }
