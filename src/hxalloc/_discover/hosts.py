"""From adapters' descriptions, such as `n017 mlx5_0`, to the nodes and their adapters."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from hxalloc._discover.dump import Adapter
from hxalloc._network.hostlist import name_order, some, some_hosts
from hxalloc._network.machine import node_name
from hxalloc._support.errors import InputError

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
_SERVICE = re.compile(
    r"(?<![a-z])(?:oss|ost|mds|mdt|mgs|nsd|ess|nas|io|lnet|ufm|nfs|adm(?:in)?|mgm?t)(?![a-z])"
    r"|lustre|gpfs|beegfs|storage|login|frontend|gateway",
    re.IGNORECASE,
)
_NOT_UP = (0, 0xFFFF)


def find_adapters(
    adapters: Sequence[Adapter], only: Collection[str] | None, remarks: list[str]
) -> dict[str, Adapter]:
    """The adapters of the nodes that `only` names, or of all, in name order.

    They go by "node/adapter" if any node has several, and else by their nodes' names.
    """
    adapters_of = _group_by_host(adapters, remarks)
    short = {name.partition(".")[0]: name for name in adapters_of}
    is_wanted_in_full = only is not None and any("." in name for name in only)
    can_shorten = len(short) == len(adapters_of) and short.keys() != adapters_of.keys()
    if can_shorten and not is_wanted_in_full:
        remarks.append("Host names are given without their domain, as Slurm has them.")
        adapters_of = {name: adapters_of[full] for name, full in short.items()}
    named = dict(_named({name: adapters_of[name] for name in chosen(adapters_of, only, remarks)}))
    if all(each.lid in _NOT_UP for each in adapters):
        remarks.append("No port has a LID yet. All are taken to come up with the subnet manager.")
    elif down := [name for name, each in named.items() if each.lid in _NOT_UP]:
        remarks.append(f"Ports without a LID are not up, and are left out: {some_hosts(down)}.")
        named = {name: each for name, each in named.items() if each.lid not in _NOT_UP}
    if not named:
        raise InputError(" ".join(["the fabric has no nodes to list.", *remarks]))
    return {name: named[name] for name in sorted(named, key=name_order)}


def chosen(names: Collection[str], only: Collection[str] | None, remarks: list[str]) -> set[str]:
    if absent := set(only or ()).difference(names):
        remarks.append(f"Asked for, but not in the dump: {some_hosts(absent)}.")
    return set(names) if only is None else set(only) - absent


def _named(adapters_of: Mapping[str, list[Adapter]]) -> Iterator[tuple[str, Adapter]]:
    if all(len(own) == 1 for own in adapters_of.values()):
        yield from ((host, own[0]) for host, own in adapters_of.items())
        return
    devices = {each: _device(each.description) for own in adapters_of.values() for each in own}
    two_ported = {device for each, device in devices.items() if each.port > 1}
    for host, own in adapters_of.items():
        seen: Counter[str] = Counter()
        for each in sorted(own):
            name = f"{host}/{devices[each]}" + f":{each.port}" * (devices[each] in two_ported)
            seen[name] += 1
            yield name + f"+{seen[name] - 1}" * (seen[name] > 1), each


def _device(description: str) -> str:
    found = re.search(rf"(?<!\S){_DEVICE}(?!\S)", description, re.ASCII)
    last_word = re.search(r"^\S+\s+([\w.-]{1,32})$", description, re.ASCII)
    return found[0] if found else last_word[1] if last_word else "ib"


def _group_by_host(adapters: Sequence[Adapter], remarks: list[str]) -> dict[str, list[Adapter]]:
    adapters_of: dict[str, list[Adapter]] = defaultdict(list)
    nameless: dict[str, list[Adapter]] = defaultdict(list)
    for adapter in adapters:
        if name := _host_name(adapter.description):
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
        descriptions = sorted({own[0].description for own in nameless.values()})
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
        (one.description, one.port) == (other.description, other.port)
        and re.search(_DEVICE, one.description)
        for one, other in pairwise(sorted(adapters))
        if one.guid != other.guid and one.switch.guid != other.switch.guid
    )


def family(name: str) -> str:
    """A name without its numbers."""
    return _VARYING.sub("", name)


def is_service(name: str) -> bool:
    """Whether a host's name says that it runs no jobs. An odd name alone does not."""
    return bool(_SERVICE.search(node_name(name)))
