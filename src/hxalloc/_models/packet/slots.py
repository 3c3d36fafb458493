"""How the simulators number a fabric's links.

A link is named by its sender: `switch * ports + port`, and after all of those, one for each
endpoint. A switch's ports to other switches come first, then those to its endpoints. Both come in
blocks of `BLOCK`, which the engine weighs at once; a slot may be empty.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from hxalloc._models.packet.constants import BLOCK
from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._network.paths import NO_PEER, Peers


def _whole_blocks(ports: int) -> int:
    return -(-ports // BLOCK) * BLOCK


@dataclass(frozen=True)
class Slots:
    fabric: Fabric

    @cached_property
    def first_ejection_port(self) -> int:
        return _whole_blocks(len(self.fabric.dor_ports))

    @cached_property
    def ports(self) -> int:
        return self.first_ejection_port + _whole_blocks(self.fabric.concentration)

    @cached_property
    def first_injection_link(self) -> int:
        return self.fabric.switches * self.ports

    @cached_property
    def links(self) -> int:
        return self.first_injection_link + self.fabric.endpoints

    @cached_property
    def peers(self) -> Peers:
        """The switch that each link leads to. Ejection links and empty slots have NO_PEER."""
        fabric = self.fabric
        peers = np.full(self.links, NO_PEER, np.int32)
        of_switches, of_endpoints = np.split(peers, [self.first_injection_link])
        of_switches.reshape(-1, self.ports)[:, : fabric.peers.shape[1]] = fabric.peers
        of_endpoints[:] = fabric.switch_of(np.arange(fabric.endpoints))
        return peers

    @cached_property
    def dimensions(self) -> np.typing.NDArray[np.int8]:
        """The dimension that each link of a HyperX runs along; -1 for the others."""
        dimensions = np.full(self.links, -1, np.int8)
        if isinstance(self.fabric, HyperX):
            ports = np.arange(self.fabric.dimensions).repeat(np.diff(self.fabric.first_ports))
            dimensions[: self.first_injection_link].reshape(-1, self.ports)[:, : len(ports)] = ports
        return dimensions


slots_of = lru_cache(maxsize=4)(Slots)
"""The runs of a study share their tables."""
