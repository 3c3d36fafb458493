"""The machine's cables as a port table.

A link is named by its sender: `switch * ports + port`, and after all of those, one for each
endpoint. Ports come in blocks of `BLOCK`, which the engine weighs at once; a slot may be empty.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._network.hyperx import HyperX

BLOCK = 16
NO_PEER = -1


def _whole_blocks(ports: int) -> int:
    return -(-ports // BLOCK) * BLOCK


@dataclass(frozen=True)
class Slots:
    machine: HyperX

    @cached_property
    def first_ports(self) -> Ints:
        """The hop to coordinate c of dimension d leaves by port `first_ports[d] + c`."""
        return np.cumsum((0, *self.machine.sides[:-1]))

    @property
    def first_ejection_port(self) -> int:
        return _whole_blocks(sum(self.machine.sides))

    @property
    def ports(self) -> int:
        return self.first_ejection_port + _whole_blocks(self.machine.concentration)

    @property
    def first_injection_link(self) -> int:
        return self.machine.switches * self.ports

    @property
    def links(self) -> int:
        return self.first_injection_link + self.machine.endpoints

    @cached_property
    def coordinates(self) -> Ints:
        return self.machine.coordinates(np.arange(self.machine.switches))

    @cached_property
    def peers(self) -> Ints:
        """The switch that each link leads to. Ejection links and empty slots have NO_PEER."""
        machine = self.machine
        switches = np.arange(machine.switches)[:, None]
        table = np.full((machine.switches, self.ports), NO_PEER)
        for dimension, side in enumerate(machine.sides):
            steps = np.arange(side) - self.coordinates[:, dimension, None]
            reached = np.where(steps, switches + steps * machine.strides[dimension], NO_PEER)
            first = self.first_ports[dimension]
            table[:, first : first + side] = reached
        return np.concatenate([table.ravel(), switches.repeat(machine.concentration)])

    @cached_property
    def dimensions(self) -> Ints:
        """The dimension that each link runs along; -1 for the others."""
        machine = self.machine
        ports = np.full(self.ports, -1)
        ports[: sum(machine.sides)] = np.arange(machine.dimensions).repeat(machine.sides)
        return np.concatenate([np.tile(ports, machine.switches), np.full(machine.endpoints, -1)])
