"""From adapters' descriptions, such as `n017 mlx5_0`, to the nodes on each switch."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from hxalloc._discover.dump import Adapter
from hxalloc._network.hostlist import compress, name_order

_HOST_NAME = re.compile(r"\w[\w.-]{0,254}", re.ASCII)
_NOT_A_HOST = re.compile(
    # As the adapter left the factory.
    r"MT\d+\s.*(Mellanox|Connect|Infini)|ConnectX|(Mellanox|NVIDIA|QLogic|Intel|Voltaire)\s+[A-Z]"
    # Set at boot, before the host had its name.
    r"|(HCA-\d+|mlx\d_\d+|(?i:localhost)(\.\S*)?)(\s|$)"
)
_SHOWN = 3


@dataclass
class Hosts:
    switch_of: dict[str, str] = field(default_factory=dict)
    """Each node's switch, in node-name order."""
    remarks: list[str] = field(default_factory=list)


def find_hosts(adapters: Sequence[Adapter], only: Collection[str] | None) -> Hosts:
    """The nodes, each on the switch of its first adapter. `only` names those to keep."""
    hosts = Hosts()
    adapters_of = _group_by_host(adapters, hosts.remarks)
    short = {name.partition(".")[0]: name for name in adapters_of}
    is_wanted_in_full = only is not None and any("." in name for name in only)
    can_shorten = len(short) == len(adapters_of) and short.keys() != adapters_of.keys()
    if can_shorten and not is_wanted_in_full:
        hosts.remarks.append("Host names are given without their domain, as Slurm has them.")
        adapters_of = {name: adapters_of[full] for name, full in short.items()}
    if only is not None:
        if absent := set(only) - adapters_of.keys():
            hosts.remarks.append(f"Asked for, but not in the dump: {_some_hosts(absent)}.")
        adapters_of = {name: adapters_of[name] for name in adapters_of.keys() & set(only)}
    spread = []
    for name in sorted(adapters_of, key=name_order):
        own = adapters_of[name]
        if len({adapter.switch for adapter in own}) > 1:
            spread.append(name)
            own.sort(key=lambda adapter: (name_order(adapter.description), adapter.port))
        hosts.switch_of[name] = own[0].switch
    if spread:
        hosts.remarks.append(
            "Hosts cabled to several switches are listed on that of their first adapter: "
            f"{_some_hosts(spread)}."
        )
    return hosts


def _group_by_host(adapters: Sequence[Adapter], remarks: list[str]) -> dict[str, list[Adapter]]:
    adapters_of: dict[str, list[Adapter]] = defaultdict(list)
    nameless: dict[str, str] = {}
    for adapter in adapters:
        description = adapter.description.strip()
        if description.endswith("Aggregation Node"):  # a part of the switch, for SHARP
            continue
        name = description.partition(" ")[0]
        if _HOST_NAME.fullmatch(name) and not _NOT_A_HOST.match(description):
            adapters_of[name].append(adapter)
        else:
            nameless[adapter.guid] = description
    if nameless:
        descriptions = sorted(set(nameless.values()))
        remarks.append(
            f"Adapters that name no host are left out: {len(nameless):,}, described as "
            f"{some([repr(each) for each in descriptions])}. To include their hosts, "
            "run rdma-ndd on them or give ibnetdiscover a --node-name-map."
        )
    if shared := [name for name, own in adapters_of.items() if _are_several_hosts(own)]:
        remarks.append(f"Names that several hosts share are left out: {_some_hosts(shared)}.")
        for name in shared:
            del adapters_of[name]
    return adapters_of


def _are_several_hosts(adapters: list[Adapter]) -> bool:
    """A host has one mlx5_0, so two that claim to be it, on two switches, are in two hosts."""
    return any(
        one.description == other.description and " " in one.description.strip()
        for one, other in pairwise(sorted(adapters))
        if one.guid != other.guid and one.switch != other.switch
    )


def some(items: Sequence[str]) -> str:
    """The first few items, for a remark."""
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more


def _some_hosts(names: Collection[str]) -> str:
    ordered = sorted(names, key=name_order)
    hostlist = compress(ordered)
    return hostlist if len(hostlist) <= 200 else some(ordered)
