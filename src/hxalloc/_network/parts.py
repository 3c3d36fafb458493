"""A machine's switches, cables and adapters, by the names that operators' tools give them."""

import re
from collections import defaultdict
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from hxalloc._network.fabric import Fabric
from hxalloc._network.hostlist import compress
from hxalloc._network.machine import Machine, RealSwitch, node_name
from hxalloc._network.paths import NO_PEER
from hxalloc._network.tables import NO_ENTRY
from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError

_PORT = re.compile(r"(.+?)(?:\s*:\s*|\s*\[|/p?|,?\s+(?:port\s*)?)(\d{1,9})\]?", re.IGNORECASE)
_FORMS = "name a switch, SWITCH:PORT, 'SWITCH to SWITCH', a host or HOST/ADAPTER"


class PortNumbers(NamedTuple):
    cables: Ints
    """For each switch and port of the fabric."""
    adapters: Ints
    """For each endpoint."""


def real_ports(machine: Machine, switch: int) -> Ints:
    """The number on each of a switch's ports in the fabric; 0 where none is known."""
    built = machine.topology.intact.peers[switch]
    given, places = (
        machine.switches.get(switch, RealSwitch()).ports,
        np.flatnonzero(built != NO_PEER),
    )
    numbers = np.zeros(len(built), np.int64)
    numbers[places[: len(given)]] = given[: len(places)]
    return numbers


def port_numbers(machine: Machine) -> PortNumbers:
    """The real ones. Where the machine has none: the lowest that are free, adapters first."""
    fabric = machine.topology
    numbers = PortNumbers(
        np.zeros(fabric.peers.shape, np.int64), np.zeros(fabric.endpoints, np.int64)
    )
    for switch in range(fabric.switches):
        real = machine.switches.get(switch, RealSwitch())
        known = [number for number in real.node_ports + real.ports if number]
        if len(set(known)) < len(known) or max(known, default=0) >= NO_ENTRY:
            raise InputError(
                f"switches: those of {fabric.switch_label(switch)!r} repeat a port or exceed "
                f"{NO_ENTRY - 1}; run `discover` again"
            )
        free = (number for number in count(1) if number not in known)
        adapters = numbers.adapters[slice(*fabric.first_endpoints[switch : switch + 2])]
        for row, given, is_built in (
            (adapters, real.node_ports, True),
            (
                numbers.cables[switch],
                real_ports(machine, switch),
                fabric.intact.peers[switch] != NO_PEER,
            ),
        ):
            row[: len(given)] = given[: len(row)]
            lacking = (row == 0) & is_built
            row[lacking] = list(islice(free, lacking.sum()))
    return numbers


def bundle(fabric: Fabric, here: int, there: int) -> Ints:
    """The ports of the live cables from one switch to another. Both ends list them alike."""
    return np.flatnonzero(fabric.peers[here] == there)


def far_port(fabric: Fabric, switch: int, port: int) -> tuple[int, int]:
    peer = int(fabric.peers[switch, port])
    return peer, int(bundle(fabric, peer, switch)[bundle(fabric, switch, peer).searchsorted(port)])


class Part(NamedTuple):
    text: str
    """In full, with both ends of a cable."""
    switch: int | None = None
    cable: tuple[int, int] | None = None
    number: int = 0
    """The real port at the cable's first switch; 0 for any one of parallel cables."""
    adapters: tuple[int, ...] = ()


class Parts:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._fabric = machine, machine.topology

    @cached_property
    def _switches(self) -> dict[str, set[int]]:
        """`MF0;leaf01:MQM8700/U1` also goes by `leaf01`, and any switch by its GUID."""
        found = defaultdict(set)
        for switch, real in self._machine.switches.items():
            forms = ("{:#x}", "{:#018x}", "s-{:016x}", "{:016x}") if real.guid_number else ()
            for name in filter(
                None, (_short(real.name), *(f.format(real.guid_number) for f in forms))
            ):
                found[_spelt(name)].add(switch)
        return dict(found)

    @cached_property
    def _adapters(self) -> dict[str, int]:
        return self._machine.adapter_names or self._machine.nodes

    @cached_property
    def _hosts(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for name in self._adapters:
            for key in {name, node_name(name)}:
                found[_spelt(key)].append(name)
        return dict(found)

    def find(self, given: str) -> Part:
        text = " ".join(given.split())
        if names := self._hosts.get(_spelt(text)):
            if _spelt(text) in self._switches:
                raise InputError("a host and a switch have this name; give the switch's id or port")
            adapters = tuple(self._adapters[name] for name in names)
            return Part(names[0] if len(names) == 1 else node_name(names[0]), adapters=adapters)
        if (switch := self._switch(text)) is not None:
            return Part(f"switch {self._name(switch)}", switch=switch)
        if len(ends := re.split(" to ", text, flags=re.IGNORECASE)) == 2:
            return self._between(*ends)
        plug = _PORT.fullmatch(text)
        if plug and (switch := self._switch(plug[1])) is not None:
            return self._at_port(switch, int(plug[2]))
        host, _, adapter = _spelt(text).partition("/")
        if adapter and host in self._hosts:
            if not self._machine.adapter_names:  # its only one, whose name was not kept
                return self.find(host)
            raise InputError(f"that host's live adapters are {compress(self._hosts[host])}")
        raise self._unknown(plug[1] if plug else text)

    def _switch(self, text: str) -> int | None:
        found = sorted(self._switches.get(_spelt(_short(text)), ()))
        if len(found) > 1:
            ids = ", ".join(repr(self._fabric.switch_label(each)) for each in found[:8])
            raise InputError(f"{len(found)} switches have this name; give a GUID or an id: {ids}")
        with suppress(InputError):
            found = found or [
                self._fabric.read_switch(int(text) if re.fullmatch("[0-9]{1,9}", text) else text)
            ]
        if found and found[0] in self._fabric.failed_switches:
            raise InputError(f"switch {self._name(found[0])} has failed already; leave it out")
        return found[0] if found else None

    def _name(self, switch: int) -> str:
        name = _short(self._machine.switches.get(switch, RealSwitch()).name)
        is_unique = self._switches.get(_spelt(name)) == {switch}
        return name if is_unique else self._fabric.switch_label(switch)

    def _real_ports(self, switch: int) -> dict[int, int]:
        """The fabric's port for each real one that has a live cable to a switch."""
        numbers = real_ports(self._machine, switch) * (self._fabric.peers[switch] != NO_PEER)
        return {number: port for port, number in enumerate(numbers.tolist()) if number}

    def _at_port(self, switch: int, number: int) -> Part:
        here, ports = self._name(switch), self._real_ports(switch)
        if number in ports:
            far = far_port(self._fabric, switch, ports[number])
            numbers = [f":{n}" for n, port in self._real_ports(far[0]).items() if port == far[1]]
            text = f"{here}:{number} to {self._name(far[0])}{''.join(numbers)}"
            return Part(text, cable=(switch, far[0]), number=number)
        names = {endpoint: name for name, endpoint in self._adapters.items()}
        node_ports = self._machine.switches.get(switch, RealSwitch()).node_ports
        pairs = zip(node_ports, self._fabric.endpoints_of(switch).tolist(), strict=False)
        hosts = {port: endpoint for port, endpoint in pairs if port and endpoint in names}
        if number in hosts:
            return Part(f"{here}:{number} to {names[hosts[number]]}", adapters=(hosts[number],))
        if not ports:
            raise InputError(
                f"the machine does not know the ports of switch {here}; run `discover` again, or "
                f"name both ends, as in '{here} to {self._neighbours(switch)[0]}'"
            )
        live = compress(f"{here}:{each}" for each in sorted([*ports, *hosts]))
        raise InputError(f"the machine has no live cable at that port; those of {here} are {live}")

    def _neighbours(self, switch: int) -> list[str]:
        peers = np.unique(self._fabric.peers[switch]).tolist()
        return [self._name(peer) for peer in peers if peer != NO_PEER] or ["none"]

    def _between(self, one: str, other: str) -> Part:
        here, there = self._switch(one), self._switch(other)
        if here is None or there is None:
            ends = self.find(one), self.find(other)
            if set(ends[0].text.split(" to ")) == set(ends[1].text.split(" to ")):
                return ends[0]
            raise InputError(f"one port names a cable, so give just {one!r} or {other!r}")
        ports = bundle(self._fabric, here, there).tolist()
        if not ports:
            near = ", ".join(self._neighbours(here))
            raise InputError(f"no live cable joins them; {self._name(here)} is cabled to {near}")
        numbers = [number for number, port in self._real_ports(here).items() if port in ports]
        if len(numbers) > 1:
            choices = ", ".join(f"{self._name(here)}:{number}" for number in numbers)
            raise InputError(f"{len(numbers)} cables join them; choose from: {choices}")
        if numbers:
            return self._at_port(here, numbers[0])
        return Part(f"{self._name(here)} to {self._name(there)}", cable=(here, there))

    def _unknown(self, text: str) -> InputError:
        names = [*map(self._name, self._machine.switches), *self._machine.nodes]
        spelt = {_spelt(name): name for name in names[:8192]}
        near = get_close_matches(_spelt(_short(text)).partition("/")[0], spelt)
        last = self._fabric.switch_label(self._fabric.switches - 1)
        hint = f"did you mean {' or '.join(repr(spelt[each]) for each in near)}?"
        return InputError(
            f"the machine has no switch or host {text!r}; "
            + (hint if near else f"{_FORMS}. The last switch is {last!r}")
        )


def _short(name: str) -> str:
    return re.sub(r"^MF\d+;(.+):\w+/U1$", r"\1", name.strip("\"' "))


def _spelt(name: str) -> str:
    """The tools write `n1 mlx5_0` for our `n1/mlx5_0`."""
    return "/".join(name.strip("\"' ").lower().split())
