"""A machine's links as one table. A link is one direction of a cable."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from hxalloc._arrays import Floats, Ints
from hxalloc._network.fabric import Fabric
from hxalloc._network.paths import NO_PEER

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
    def alike(cls, fabric: Fabric, speed: float, delay: float) -> "Wiring":
        is_live = np.append(fabric.peers != NO_PEER, np.ones(2 * fabric.endpoints, bool))
        return cls(fabric, is_live * speed, is_live * delay)

    @property
    def first_adapter(self) -> int:
        return self.fabric.peers.size

    def from_adapters(self, endpoints: Ids) -> Ids:
        return self.first_adapter + endpoints

    def to_adapters(self, endpoints: Ids) -> Ids:
        return self.first_adapter + self.fabric.endpoints + endpoints
