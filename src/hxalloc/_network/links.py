"""A machine's links as one table, and their names. A link is one direction of a cable."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np

from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine
from hxalloc._support.arrays import Floats, Ints
from hxalloc._support.units import BYTES_PER_GIGABIT

Ids = TypeVar("Ids", int, Ints)


@dataclass(frozen=True)
class Wiring:
    """Those between switches come first, at `switch * ports + port`.

    Then come the links from each endpoint's adapter to its switch, and then those back.
    """

    fabric: Fabric
    speeds: Floats
    """In bytes a second; 0 where no live cable is plugged in."""
    delays: Floats
    """In seconds."""

    @classmethod
    def of(cls, machine: Machine, delay: float) -> "Wiring":
        fabric, usual = machine.topology, machine.units.link_gbps
        adapters = np.full(fabric.endpoints, float(usual))
        adapters[list(machine.adapter_gbps)] = list(machine.adapter_gbps.values())
        gbps = np.concatenate([fabric.port_gbps(usual).ravel(), adapters, adapters])
        return cls(fabric, gbps * BYTES_PER_GIGABIT, np.where(gbps > 0, delay, 0.0))

    @property
    def first_adapter(self) -> int:
        return self.fabric.peers.size

    def from_adapters(self, endpoints: Ids) -> Ids:
        return self.first_adapter + endpoints

    def to_adapters(self, endpoints: Ids) -> Ids:
        return self.first_adapter + self.fabric.endpoints + endpoints


def switch_text(address: int | list[int]) -> str:
    """A switch in a sentence or a table: `(3, 5)` or `12`."""
    return str(tuple(address) if isinstance(address, list) else address)


@dataclass(frozen=True)
class LinkNames:
    """By switch and port, or host and adapter. Ids and coordinates stand in for real names."""

    machine: Machine

    def links(self, numbers: Ints, arrow: str = "->") -> list[str]:
        """From sender to receiver. After the links of `Wiring` come the insides of nodes."""
        fabric = self.machine.topology
        is_cable, names = numbers < fabric.peers.size, np.empty(len(numbers), object)
        near, far = self._ports(numbers[is_cable]), self._ports(fabric.opposites(numbers[is_cable]))
        names[is_cable] = [f"{one} {arrow} {other}" for one, other in zip(near, far, strict=True)]
        names[~is_cable] = list(map(self._of_a_node, numbers[~is_cable].tolist()))
        return list(names)

    def switch(self, switch: int) -> str:
        if (real := self.machine.switches.get(switch)) and real.name:
            return real.name
        address = self.machine.topology.switch_address(switch)
        return f"switch {address}" if isinstance(address, int) else switch_text(address)

    def adapter(self, endpoint: int) -> str:
        return self.machine.endpoint_names.get(endpoint, f"endpoint {endpoint}")

    def node(self, endpoint: int) -> str:
        if self.machine.nodes:
            return self.machine.names_of(endpoint)[0]
        return f"the node at endpoint {endpoint}"

    def _of_a_node(self, number: int) -> str:
        fabric = self.machine.topology
        way, endpoint = divmod(number - fabric.peers.size, fabric.endpoints)
        if way == 2:
            return f"inside {self.node(endpoint)}"
        ends = self.adapter(endpoint), self.switch(int(fabric.switch_of(endpoint)))
        return " -> ".join(ends[::-1] if way else ends)

    def _ports(self, links: Ints) -> Iterator[str]:
        built, name_of = self.machine.topology.intact.peers, cache(self.switch)
        switches, ports = np.divmod(links, built.shape[1])
        numbers = self.machine.port_numbers.cables[switches, ports]
        is_parallel = built[switches] == built[switches, ports][:, None]
        places = ports - is_parallel.argmax(axis=1) + 1
        rows = np.column_stack([switches, numbers, places, is_parallel.sum(axis=1)])
        for switch, number, place, parallel in rows.tolist():
            yield name_of(switch) + (f" port {number}" if number else f" #{place}" * (parallel > 1))
