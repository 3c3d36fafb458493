"""The size and cost of a whole machine."""

from hxalloc._network.machine import Machine


def size_and_cost(machine: Machine) -> dict[str, float]:
    """Failed parts do not count, nor do endpoints that the machine file leaves without a node."""
    fabric, endpoints = machine.topology, len(machine.endpoints)
    switches = fabric.switches - len(fabric.failed_switches)
    wires = len(fabric.cables) if fabric.is_damaged else fabric.wires
    diameter, mean_distance = fabric.reach(machine.endpoints)
    return {
        "switches": switches,
        "endpoints": endpoints,
        "radix": fabric.radix,
        "wires": wires,
        "diameter": diameter,
        "mean_distance": mean_distance,
        "switches_per_endpoint": switches / endpoints,
        "wires_per_endpoint": wires / endpoints,
    }
