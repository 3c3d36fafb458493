"""A machine after some of its named parts have failed or slowed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from hxalloc._network.hardware import Gbps
from hxalloc._network.machine import Machine, PartFault
from hxalloc._network.parts import Part, Parts
from hxalloc._network.paths import NO_PEER
from hxalloc._network.topology import check_connected
from hxalloc._support.errors import InputError, blame
from hxalloc._support.schema import Table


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
        check_connected(machine.topology, machine.adapters.endpoints, remedy)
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
