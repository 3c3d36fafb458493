"""From adapters' descriptions, such as `n017 mlx5_0`, to the nodes on each switch."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from hxalloc._discover.dump import Adapter
from hxalloc._errors import InputError
from hxalloc._network.hostlist import compress, name_order

_HOST_NAME = re.compile(r"\w[\w.-]{0,254}", re.ASCII)
_DEVICE = r"(?:HCA-\d+|(?:mlx\d|hfi1)_\d+|(?:qib|mthca)\d+|ibp\d+s\w+)"
# Some drivers put the host's name last, and so does rdma-ndd with the format "%d %h".
_BEFORE_THE_NAME = re.compile(rf"^(?:{_DEVICE}|(?i:\w+\s+InfiniBand\s+HCA))\s+")
_NOT_A_HOST = re.compile(
    # As the adapter left the factory.
    r"MT\d+\s.*(Mellanox|Connect|Infini)|ConnectX|(Mellanox|NVIDIA|QLogic|Intel|Voltaire)\s+[A-Z]"
    # Set at boot, before the host had its name.
    rf"|({_DEVICE}|(?i:localhost)(\.\S*)?)(\s|$)"
)
_VARYING = re.compile(r"^H-[0-9a-f]+$|\d+")
_COMMON_SHARE = 0.1
_SHOWN = 3


@dataclass
class Hosts:
    adapter_of: dict[str, Adapter] = field(default_factory=dict)
    """Each node's first adapter, in node-name order."""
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
            hosts.remarks.append(f"Asked for, but not in the dump: {some_hosts(absent)}.")
        adapters_of = {name: adapters_of[name] for name in adapters_of.keys() & set(only)}
    spread = []
    for name in sorted(adapters_of, key=name_order):
        own = adapters_of[name]
        if len({adapter.switch.guid for adapter in own}) > 1:
            spread.append(name)
        if len(own) > 1:
            own.sort(key=lambda each: (name_order(each.description), each.port, each.guid))
        hosts.adapter_of[name] = own[0]
    if not hosts.adapter_of:
        raise InputError(" ".join(["the fabric has no nodes to list.", *hosts.remarks]))
    if spread:
        hosts.remarks.append(
            "Hosts cabled to several switches are listed on that of their first adapter: "
            f"{some_hosts(spread)}."
        )
    return hosts


def _group_by_host(adapters: Sequence[Adapter], remarks: list[str]) -> dict[str, list[Adapter]]:
    adapters_of: dict[str, list[Adapter]] = defaultdict(list)
    nameless: dict[str, list[Adapter]] = defaultdict(list)
    for adapter in adapters:
        description = adapter.description.strip()
        if description.endswith("Aggregation Node"):  # a part of the switch, for SHARP
            continue
        if name := _host_name(description):
            adapters_of[name].append(adapter)
        else:
            nameless[adapter.guid].append(adapter)
    remedy = "run rdma-ndd on the hosts or give ibnetdiscover a --node-name-map."
    if nameless and not adapters_of:
        remarks.append(
            "No adapter names its host, so each is a node named by its GUID. "
            f"For names that Slurm and MPI know, {remedy}"
        )
        return nameless
    if nameless:
        descriptions = sorted({own[0].description.strip() for own in nameless.values()})
        remarks.append(
            f"Adapters that name no host are left out: {len(nameless):,}, described as "
            f"{some([repr(each) for each in descriptions])}. To include them, {remedy}"
        )
    if shared := [name for name, own in adapters_of.items() if _are_several_hosts(own)]:
        remarks.append(f"Names that several hosts share are left out: {some_hosts(shared)}.")
        for name in shared:
            del adapters_of[name]
    return adapters_of


def _host_name(description: str) -> str | None:
    rest = _BEFORE_THE_NAME.sub("", description)
    name = rest.partition(" ")[0]
    return name if _HOST_NAME.fullmatch(name) and not _NOT_A_HOST.match(rest) else None


def _are_several_hosts(adapters: list[Adapter]) -> bool:
    """A host has one mlx5_0, so two that claim to be it, on two switches, are in two hosts."""
    return any(
        one.description == other.description and re.search(_DEVICE, one.description)
        for one, other in pairwise(sorted(adapters))
        if one.guid != other.guid and one.switch.guid != other.switch.guid
    )


def named_like(names: Iterable[str], nodes: Collection[str]) -> list[str]:
    """The names that differ only in their numbers from those of a good share of the nodes."""
    families = Counter(_VARYING.sub("", node) for node in nodes)
    return [name for name in names if families[_VARYING.sub("", name)] > _COMMON_SHARE * len(nodes)]


def some(items: Sequence[str]) -> str:
    """The first few items, for a remark."""
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more


def some_hosts(names: Collection[str]) -> str:
    ordered = sorted(names, key=name_order)
    hostlist = compress(ordered)
    return hostlist if len(hostlist) <= 200 else some(ordered)
