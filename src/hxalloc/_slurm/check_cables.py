"""How a fabric, as a fresh dump shows it, differs from the machine file."""

from collections import Counter
from collections.abc import Iterator, Mapping

from hxalloc._network.hostlist import some_hosts
from hxalloc._network.machine import Machine
from hxalloc._slurm.check import CheckFinding

_CABLES_NAMED = 8
_REMEDY = (
    "Mend the fabric; or write the machine file again with `hxalloc discover`, "
    "and then run `hxalloc slurm config --update`."
)


def check_cables(filed: Machine, found: Machine) -> Iterator[CheckFinding]:
    """The two may number their switches differently, so a switch goes by one of its nodes."""
    by_adapter = bool(filed.adapter_names.keys() & found.adapter_names)
    before, now = (_switch_of_each(machine, by_adapter) for machine in (filed, found))
    if absent := before.keys() - now:
        text = f"The dump lacks {some_hosts(absent)}."
        remedy = (
            "A host that is down is in no dump. If these are up, look at their cables and names."
        )
        is_switch_lost = {before[name] for name in before if name in now} != set(before.values())
        yield CheckFinding("cables", text, remedy, is_problem=is_switch_lost)
    places = {name: (before[name], now[name]) for name in before if name in now}
    same_switch: dict[int, int] = {}
    matched = set()
    for (old, new), _ in Counter(places.values()).most_common():
        if old not in same_switch and new not in matched:
            same_switch[old] = new
            matched.add(new)
    stayed = {name for name, (old, new) in places.items() if same_switch.get(old) == new}
    if moved := places.keys() - stayed:
        text = f"In the dump, these are on other switches: {some_hosts(moved)}."
        yield CheckFinding("cables", text, _REMEDY)
    namesakes = {before[name]: name for name in reversed(places) if name in stayed}.values()
    old_cables = _cables(filed, {before[name]: name for name in namesakes})
    new_cables = _cables(found, {now[name]: name for name in namesakes})
    for change, cables in (("lacks", old_cables - new_cables), ("adds", new_cables - old_cables)):
        if cables:
            named = "; ".join(_describe(*each) for each in sorted(cables.items())[:_CABLES_NAMED])
            more = f"; and {len(cables) - _CABLES_NAMED:,} more" * (len(cables) > _CABLES_NAMED)
            yield CheckFinding("cables", f"The dump {change} {named}{more}.", _REMEDY)


def _switch_of_each(machine: Machine, by_adapter: bool) -> dict[str, int]:
    named = machine.adapter_names if by_adapter else machine.nodes
    return dict(zip(named, machine.topology.switch_of(list(named.values())).tolist(), strict=True))


def _cables(machine: Machine, names: Mapping[int, str]) -> Counter[tuple[str, ...]]:
    """The working cables, by the names of their ends. A switch without nodes has none."""
    return Counter(
        tuple(sorted(names[end] for end in ends if end in names))
        for ends in machine.topology.cables.tolist()
    )


def _describe(ends: tuple[str, ...], count: int) -> str:
    cables = "a cable" if count == 1 else f"{count:,} cables"
    if len(ends) == 2:
        return f"{cables} between the switches of {ends[0]} and {ends[1]}"
    start = f"from the switch of {ends[0]} to" if ends else "among"
    return f"{cables} {start} switches without nodes"
