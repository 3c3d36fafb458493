"""How busy each link was, as a share of the measured time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hxalloc._network.fabric import Fabric
from hxalloc._network.links import LinkNames
from hxalloc._network.paths import NO_PEER
from hxalloc._support.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class LinkUse(ABC):
    names: LinkNames = field(repr=False)
    numbers: Ints = field(repr=False)
    """As in `Wiring`. One more for each endpoint stands for the inside of its node."""
    by_job: Floats
    """One row per link, one column per job."""

    @property
    def machine(self) -> Fabric:
        return self.names.machine.topology

    @property
    def utilization(self) -> Floats:
        total: Floats = self.by_job.sum(axis=1)
        return total

    def hottest(self, count: int | None = 10) -> list[dict[str, Any]]:
        """The busiest links that carried anything. None gives all."""
        total = self.utilization
        order = (-total).argsort(kind="stable")[: (total > 0).sum()][:count]
        columns = self._ends(order) | {
            "name": self.names.links(self.numbers[order]),
            "utilization": total[order].tolist(),
            "by_job": self.by_job[order].tolist(),
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    @abstractmethod
    def _ends(self, rows: Ints) -> dict[str, list[Any]]: ...


class Links(LinkUse):
    """The directed links between switches. Each of several parallel cables has its own row."""

    @property
    def sources(self) -> Ints:
        return np.asarray(self.numbers // self.machine.peers.shape[1])

    @property
    def targets(self) -> Ints:
        return self.machine.peers.ravel()[self.numbers].astype(np.int64)

    def _ends(self, rows: Ints) -> dict[str, list[Any]]:
        return {
            end: list(map(self.machine.switch_address, switches[rows].tolist()))
            for end, switches in (("source", self.sources), ("target", self.targets))
        }


class NodeLinks(LinkUse):
    """Each adapter's link `out` to its switch and back `in`, and the copies `inside` a node."""

    @property
    def endpoints(self) -> Ints:
        return (self.numbers - self.machine.peers.size) % self.machine.endpoints

    @property
    def directions(self) -> np.typing.NDArray[np.str_]:
        kinds = (self.numbers - self.machine.peers.size) // self.machine.endpoints
        return np.array(["out", "in", "inside"])[kinds]

    def _ends(self, rows: Ints) -> dict[str, list[Any]]:
        return {
            "endpoint": self.endpoints[rows].tolist(),
            "direction": self.directions[rows].tolist(),
        }


@dataclass(frozen=True, eq=False)
class LinkLoads:
    """The links between switches that carried anything, with all jobs summed: for pictures."""

    sources: Ints
    targets: Ints
    utilization: Floats
    adapters: Floats = field(default_factory=lambda: np.zeros(0))
    """For each endpoint, in its busier direction. Earlier releases stored none."""
    numbers: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """Of the links, which tell parallel cables apart. They are not stored."""

    @classmethod
    def of(cls, links: Links, nodes: NodeLinks) -> "LinkLoads":
        use, adapters = links.utilization.round(4), np.zeros(links.machine.endpoints)
        np.maximum.at(adapters, nodes.endpoints, nodes.utilization * (nodes.directions != "inside"))
        ends = links.sources[use > 0], links.targets[use > 0]
        return cls(*ends, use[use > 0], adapters.round(4), links.numbers[use > 0])


def link_uses(names: LinkNames, shares: Floats, rank_endpoints: Ints) -> dict[str, Any]:
    """A result's fields. `shares` has the rows of `Wiring`, and then perhaps two for each rank.

    Those are its copies, out and in. A node is as busy inside as the busiest of them.
    """
    fabric, adapters = names.machine.topology, np.sort(names.machine.adapters.endpoints)
    cables = np.flatnonzero(fabric.peers != NO_PEER)
    adapters = fabric.peers.size + np.append(adapters, fabric.endpoints + adapters)
    first_inside = fabric.peers.size + 2 * fabric.endpoints
    order = (-shares[first_inside:].sum(axis=1)).argsort(kind="stable")
    nodes, busiest = np.unique(rank_endpoints[order // 2], return_index=True)
    rows = np.append(adapters, first_inside + order[busiest])
    return {
        "links": Links(names, cables, shares[cables]),
        "node_links": NodeLinks(names, np.append(adapters, first_inside + nodes), shares[rows]),
    }
