"""A machine's links as one table. A link is one direction of a cable."""

from dataclasses import dataclass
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
