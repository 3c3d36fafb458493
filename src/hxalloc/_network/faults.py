"""A machine after some parts have failed or slowed. They go by the names that operators use."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from hxalloc._network.hardware import Gbps
from hxalloc._network.hostlist import compress
from hxalloc._network.machine import Machine, PartFault, RealSwitch, node_name
from hxalloc._network.paths import NO_PEER
from hxalloc._network.topology import check_connected
from hxalloc._support.errors import InputError, blame
from hxalloc._support.schema import Table

_PORT = re.compile(r"(.+?)(?:\s*:\s*|\s*\[|/p?|,?\s+(?:port\s*)?)(\d{1,9})\]?", re.IGNORECASE)
_FORMS = "name a switch, SWITCH:PORT, 'SWITCH to SWITCH', a host or HOST/ADAPTER"
_GUID_FORMS = ("{:#x}", "{:#018x}", "s-{:016x}", "{:016x}")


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
        self._switches: dict[str, set[int]] = defaultdict(set)
        for switch, real in machine.switches.items():
            guids = [form.format(real.guid_number) for form in _GUID_FORMS if real.guid_number]
            for name in filter(None, (short_name(real.name), *guids)):
                self._switches[_spelt(name)].add(switch)
        self._hosts: dict[str, list[str]] = defaultdict(list)
        for name in machine.named_endpoints:
            for key in {name, node_name(name)}:
                self._hosts[_spelt(key)].append(name)

    def find(self, given: str) -> Part:
        text = " ".join(given.split())
        if names := self._hosts.get(_spelt(text)):
            if _spelt(text) in self._switches:
                raise InputError("a host and a switch have this name; give the switch's id or port")
            adapters = tuple(self._machine.named_endpoints[name] for name in names)
            return Part(names[0] if len(names) == 1 else node_name(names[0]), adapters=adapters)
        if (switch := self._switch(text)) is not None:
            return Part(f"switch {self.name(switch)}", switch=switch)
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
        found = sorted(self._switches.get(_spelt(short_name(text)), ()))
        if len(found) > 1:
            ids = ", ".join(repr(self._fabric.switch_label(each)) for each in found[:8])
            raise InputError(f"{len(found)} switches have this name; give a GUID or an id: {ids}")
        with suppress(InputError):
            address = int(text) if re.fullmatch("[0-9]{1,9}", text) else text
            found = found or [self._fabric.read_switch(address)]
        if found and found[0] in self._fabric.failed_switches:
            raise InputError(f"switch {self.name(found[0])} has failed already; leave it out")
        return found[0] if found else None

    def name(self, switch: int) -> str:
        name = short_name(self._machine.switches.get(switch, RealSwitch()).name)
        is_unique = self._switches.get(_spelt(name)) == {switch}
        return name if is_unique else self._fabric.switch_label(switch)

    def _cable(self, switch: int, port: int) -> Part:
        numbers, ports = self._machine.port_numbers.cables, self._fabric.peers.shape[1]
        far = divmod(self._fabric.opposites(np.array([switch * ports + port])).item(), ports)
        ends = [self._plug(end[0], numbers[end]) for end in ((switch, port), far)]
        return Part(" to ".join(ends), cable=(switch, far[0]), number=int(numbers[switch, port]))

    def _plug(self, switch: int, number: int) -> str:
        return f"{self.name(switch)}:{number}" if number else self.name(switch)

    def _at_port(self, switch: int, number: int) -> Part:
        here, names = self.name(switch), self._machine.endpoint_names
        cables, adapters = self._machine.port_numbers
        live_ports = np.flatnonzero(self._fabric.peers[switch] != NO_PEER).tolist()
        ports = {cables[switch, port]: port for port in live_ports if cables[switch, port]}
        if number in ports:
            return self._cable(switch, ports[number])
        endpoints = self._fabric.endpoints_of(switch).tolist()
        hosts = {adapters[at]: at for at in endpoints if adapters[at] and at in names}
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
        return [self.name(peer) for peer in peers if peer != NO_PEER] or ["none"]

    def _between(self, one: str, other: str) -> Part:
        here, there = self._switch(one), self._switch(other)
        if here is None or there is None:
            ends = self.find(one), self.find(other)
            if set(ends[0].text.split(" to ")) == set(ends[1].text.split(" to ")):
                return ends[0]
            raise InputError(f"one port names a cable, so give just {one!r} or {other!r}")
        ports = self._fabric.ports_to(here, there).tolist()
        if not ports:
            near = ", ".join(self._neighbours(here))
            raise InputError(f"no live cable joins them; {self.name(here)} is cabled to {near}")
        numbers = self._machine.port_numbers.cables[here]
        known = [port for port in ports if numbers[port]]
        if len(known) > 1:
            choices = ", ".join(self._plug(here, number) for number in numbers[known])
            raise InputError(f"{len(known)} cables join them; choose from: {choices}")
        return self._cable(here, (known or ports)[-1])

    def _unknown(self, text: str) -> InputError:
        names = [*map(self.name, self._machine.switches), *self._machine.nodes]
        spelt = {_spelt(name): name for name in names[:8192]}
        near = get_close_matches(_spelt(short_name(text)).partition("/")[0], spelt)
        last = self._fabric.switch_label(self._fabric.switches - 1)
        hint = f"did you mean {' or '.join(repr(spelt[each]) for each in near)}?"
        return InputError(
            f"the machine has no switch or host {text!r}; "
            + (hint if near else f"{_FORMS}. The last switch is {last!r}")
        )


def short_name(name: str) -> str:
    """`MF0;leaf01:MQM8700/U1` is `leaf01`."""
    return re.sub(r"^MF\d+;(.+):\w+/U1$", r"\1", name.strip("\"' "))


def _spelt(name: str) -> str:
    """The tools write `n1 mlx5_0` for our `n1/mlx5_0`."""
    return "/".join(name.strip("\"' ").lower().split())


def _as_names(given: Any) -> Any:
    """One name may stand alone, and a switch's id needs no quotes."""
    names = [given] if isinstance(given, str | int) else given
    if not isinstance(names, list | tuple):
        return names
    return [str(each) if type(each) is int else each for each in names if each != ""]


def _not_zero(gbps: Any) -> Any:
    if re.fullmatch(r"[0.\s]+", str(gbps)):
        raise InputError("give a speed above 0 Gb/s; what carries nothing belongs in `fail`")
    return gbps


class Faults(Table):
    fail: Annotated[tuple[str, ...], BeforeValidator(_as_names)] = ()
    slow: dict[str, Annotated[Gbps, BeforeValidator(_not_zero)]] = Field(default_factory=dict)

    @property
    def faults(self) -> tuple[PartFault, ...]:
        slowed = (PartFault(name, gbps) for name, gbps in self.slow.items())
        return (*slowed, *(PartFault(name, 0) for name in self.fail))


def damaged(machine: Machine, faults: Sequence[PartFault]) -> Machine:
    """Its tables stay as they were, and may lead into what has failed."""
    if not faults:
        return machine
    parts = Parts(machine)
    for name, gbps in faults:
        with blame(f"{'slow' if gbps else 'fail'}: {name!r}"):
            part = parts.find(name)
            if part.cable:
                machine = _with_cable(machine, *part.cable, part.number, gbps)
            else:
                machine = _slowed(machine, part, gbps) if gbps else _failed(machine, part)
    with blame("fail"):
        remedy = "fail fewer cables, or the switch that is cut off too"
        check_connected(machine.topology, machine.adapters.endpoints, remedy, parts.name)
    return machine


def _failed(machine: Machine, part: Part) -> Machine:
    fabric, lost = machine.topology, set(part.adapters)
    if part.switch is not None:
        fabric = fabric.without((), [part.switch])
        lost = set(fabric.endpoints_of(part.switch).tolist())
    if lost.issuperset(machine.adapters.endpoints.tolist()):
        raise InputError("no node would be left; fail less")
    return replace(machine.without(lost), topology=fabric)


def _slowed(machine: Machine, part: Part, gbps: float) -> Machine:
    fabric, adapters = machine.topology, list(part.adapters)
    if (switch := part.switch) is not None:
        adapters = fabric.endpoints_of(switch).tolist()
        others = (each for each in fabric.slow_cables if switch not in each[:2])
        own = ((low, high, gbps) for low, high in fabric.cables.tolist() if switch in (low, high))
        fabric = replace(fabric, slow_cables=(*others, *own))
    speeds = machine.adapter_gbps | dict.fromkeys(adapters, gbps)
    return replace(machine, topology=fabric, adapter_gbps=speeds)


def _with_cable(machine: Machine, here: int, there: int, number: int, gbps: float) -> Machine:
    """Of parallel cables, a fabric slows the first and fails the last, so this one moves there."""
    fabric, cable = machine.topology, (min(here, there), max(here, there))
    ports = machine.port_numbers.cables[here, fabric.ports_to(here, there)]
    chosen = [at for at, each in enumerate(ports) if number in (0, each)]
    if not chosen:  # it failed under another name
        return machine
    at, order = chosen[-1], list(range(len(ports)))
    speeds = [each[2] for each in fabric.slow_cables if each[:2] == cable][: len(ports)]
    place = min(at, len(speeds)) if gbps else len(ports) - 1
    order.insert(place, order.pop(at))
    speeds[at : at + 1] = [gbps] if gbps else []
    for ends in (cable, cable[::-1]):
        machine = _reordered(machine, *ends, order)
    others = (each for each in fabric.slow_cables if each[:2] != cable)
    fabric = replace(fabric, slow_cables=(*others, *((*cable, each) for each in speeds)))
    return replace(machine, topology=fabric if gbps else fabric.without([cable]))


def _reordered(machine: Machine, here: int, there: int, order: list[int]) -> Machine:
    """Real port numbers and the tables' entries follow their cables."""
    if order == sorted(order):
        return machine
    ports, built = machine.topology.ports_to(here, there), machine.topology.intact.peers[here]
    old_ports = np.arange(len(built))
    old_ports[ports] = ports[order]
    if real := machine.switches.get(here):
        numbers = machine.port_numbers.cables[here, old_ports[built != NO_PEER]]
        real = real.model_copy(update={"ports": tuple(numbers.tolist())})
        machine = replace(machine, switches=machine.switches | {here: real})
    if machine.tables is not None:
        entries = machine.tables.ports.copy()
        entries[here] = np.append(old_ports.argsort(), NO_PEER)[entries[here]]
        machine = replace(machine, tables=replace(machine.tables, ports=entries))
    return machine
