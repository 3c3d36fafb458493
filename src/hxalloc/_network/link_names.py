"""Links as an operator knows them: by switch and port, or by host and adapter."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from hxalloc._network.machine import Machine, RealSwitch
from hxalloc._network.paths import NO_PEER
from hxalloc._support.arrays import Ints

_UNNAMED = RealSwitch()


def switch_text(address: int | list[int]) -> str:
    """A switch in a sentence or a table: `(3, 5)` or `12`."""
    return str(tuple(address) if isinstance(address, list) else address)


@dataclass(frozen=True)
class LinkNames:
    """Links are numbered as in `Wiring`. Without real names, ids and coordinates stand in."""

    machine: Machine

    def links(self, numbers: Ints, arrow: str = "->") -> list[str]:
        """From sender to receiver. After the links of `Wiring` come the insides of nodes."""
        is_cable, names = numbers < self.machine.topology.peers.size, np.empty(len(numbers), object)
        ends = (
            self._ports(each) for each in (numbers[is_cable], self.opposites(numbers[is_cable]))
        )
        names[is_cable] = [f"{one} {arrow} {other}" for one, other in zip(*ends, strict=True)]
        names[~is_cable] = list(map(self._of_a_node, numbers[~is_cable].tolist()))
        return list(names)

    def opposites(self, links: Ints) -> Ints:
        """The other direction of each cable. Parallel ones are in the same order at both ends."""
        built = self.machine.topology.intact.peers
        here, port = np.divmod(links, built.shape[1])
        there = built[here, port].astype(np.int64)
        earlier = port - (built[here] == there[:, None]).argmax(axis=1)
        return np.asarray(
            there * built.shape[1] + (built[there] == here[:, None]).argmax(axis=1) + earlier
        )

    def switch(self, switch: int) -> str:
        address = self.machine.topology.switch_address(switch)
        plain = f"switch {address}" if isinstance(address, int) else switch_text(address)
        return self._real(switch).name or plain

    def adapter(self, endpoint: int) -> str:
        return self._adapters.get(endpoint, f"endpoint {endpoint}")

    def node(self, endpoint: int) -> str:
        if self.machine.nodes:
            return self.machine.names_of(endpoint)[0]
        return f"the node at endpoint {endpoint}"

    @cached_property
    def _adapters(self) -> dict[int, str]:
        named = self.machine.adapter_names or self.machine.nodes
        return {endpoint: name for name, endpoint in named.items()}

    def _real(self, switch: int) -> RealSwitch:
        return self.machine.switches.get(switch) or _UNNAMED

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
        peers, is_before = built[switches], np.arange(built.shape[1]) < ports[:, None]
        is_parallel = peers == built[switches, ports][:, None]
        counts = (peers != NO_PEER) & is_before, is_parallel & is_before, is_parallel
        rows = np.column_stack([switches, *(each.sum(axis=1) for each in counts)])
        for switch, place, earlier, parallel in rows.tolist():
            if place < len(real := self._real(switch).ports):
                yield f"{name_of(switch)} port {real[place]}"
            else:
                yield name_of(switch) + f" #{earlier + 1}" * (parallel > 1)
