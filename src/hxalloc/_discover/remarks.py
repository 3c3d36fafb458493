"""What an operator should know about a discovered machine."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from hxalloc._discover.dump import Adapter, Cabling
from hxalloc._discover.hosts import family
from hxalloc._network.hostlist import name_order, some, some_hosts
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine, node_name

NAMED = 20
"""Of slow cables, and of those on the wrong rail."""
_COMMON_SHARE = 0.1


def summary(machine: Machine) -> str:
    fabric = machine.topology
    adapters = f" with {len(machine.adapter_names):,} adapters" * machine.has_several_adapters
    shape = f"{'a HyperX of ' * isinstance(fabric, HyperX)}{fabric}"
    return f"Found {shape}, and {len(machine.nodes):,} nodes{adapters}."


def on_rails(adapters: Mapping[str, Adapter], cabling: Cabling) -> Iterator[str]:
    counts = Counter(map(node_name, adapters))
    families = defaultdict(list)
    for node in counts:
        families[family(node)].append(node)
    short: dict[int, list[str]] = defaultdict(list)
    for nodes in families.values():
        usual = _commonest([counts[node] for node in nodes])
        short[usual] += [node for node in nodes if counts[node] < usual]
    for usual, nodes in short.items():
        if nodes:
            yield f"Hosts with fewer than the {usual} adapters of their like: {some_hosts(nodes)}."
    several = {name: each for name, each in adapters.items() if counts[node_name(name)] > 1}
    strays = list(_off_their_rails(several))
    for name, rails in strays[:NAMED]:
        yield (
            f"The cable from {name} to {cabling.name_plug(adapters[name].switch)} is on the wrong "
            f"rail: other hosts have {' and '.join(rails)} there."
        )
    if further := {node_name(name) for name, _ in strays[NAMED:]}:
        yield f"Further hosts with cables on the wrong rail: {some_hosts(further)}."


def _off_their_rails(adapters: Mapping[str, Adapter]) -> Iterator[tuple[str, list[str]]]:
    """A switch's rails are the adapters that most of its hosts have on it.

    Hosts may call one rail mlx5_0 or HCA-1, so only names of one style are compared.
    """
    hosts_by_rail: dict[tuple[str, str], dict[str, set[str]]] = defaultdict(dict)
    for name, adapter in adapters.items():
        host, _, rail = name.partition("/")
        hosts_by_rail[adapter.switch.guid, family(rail)].setdefault(rail, set()).add(host)
    rails = {}
    for place, hosts in hosts_by_rail.items():
        most = len(set().union(*hosts.values())) / 2
        rails[place] = sorted(rail for rail in hosts if len(hosts[rail]) > max(most, 1))
    known = set().union(*rails.values())
    for name, adapter in adapters.items():
        rail = name.partition("/")[2]
        usual = rails[adapter.switch.guid, family(rail)]
        if usual and rail in known and rail not in usual:
            yield name, usual


def _commonest(counts: Sequence[int]) -> int:
    """Of those that tie, the highest."""
    return max(Counter(counts).items(), key=lambda pair: pair[::-1])[0]


def on_nodes(machine: Machine, cabling: Cabling, *, chose: bool) -> Iterator[str]:
    fabric = machine.topology
    if not cabling.is_whole:
        yield "Some adapters have no record. If the dump is cut short, nodes may be missing."
    families, few = Counter(map(family, machine.nodes)), _COMMON_SHARE * len(machine.nodes)
    odd = [name for name in machine.nodes if families[family(name)] <= few]
    advice = "If those are login or storage hosts, name the compute nodes with --only."
    if odd and not chose and 2 * len(odd) < len(machine.nodes):
        yield f"Named unlike most nodes: {some_hosts(odd)}. {advice}"
        advice = ""
    if not isinstance(fabric, HyperX):
        return
    sizes = np.bincount(fabric.switch_of(machine.adapters.endpoints))
    if empty := fabric.switches - len(fabric.failed_switches) - np.count_nonzero(sizes):
        yield f"Switches without nodes: {empty:,}."
    usual = _commonest(sizes[sizes > 0].tolist())
    if usual < fabric.concentration:
        crowded = some([f'"{fabric.switch_label(at)}"' for at, n in enumerate(sizes) if n > usual])
        more = f"The usual switch has {usual} nodes, but there are more on {crowded}. {advice}"
        yield more.strip()
    if list(machine.nodes) != sorted(machine.nodes, key=name_order):
        yield "Node names do not follow the cabling throughout; the file follows the cabling."
