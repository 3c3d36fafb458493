"""A machine from Slurm's view: topology.conf, topology.yaml or `scontrol show topology`."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import yaml

from hxalloc._discover.hosts import chosen
from hxalloc._network.fabric import Fabric, as_cables
from hxalloc._network.hostlist import MAX_NAMES, expand, name_order, some_hosts
from hxalloc._network.kinds import Graph
from hxalloc._support.errors import InputError, blame, unknown

_CONF_LINE = re.compile(
    r"\s*(switch|block|ring|torus\w*?)name\s*=|\s*include\s+\S+$", re.IGNORECASE
)
_YAML_LINE = re.compile(r"""[\s\[{-]*["']?topology["']?\s*:""")
_SETTING = re.compile(r'(\w+)\s*=\s*("[^"]*"|(?!\w+=)\S*)')
_CONF_KEYS = ("switchname", "blockname", "nodes", "switches", "level", "linkspeed")
_CONF_KEYS_OF_BLOCKS = ("blockindex", "blocksize")
_RATIO = re.compile(r"\s*(\d{1,4}(?:\.\d+)?)\s*(?::\s*(\d{1,4}(?:\.\d+)?)\s*)?")
_TOP = "all blocks"

Lines = Sequence[tuple[int, str]]


class Switch(NamedTuple):
    nodes: list[str]
    children: list[str]


def read_tree(lines: Lines, name: str | None, remarks: list[str]) -> dict[str, Switch] | None:
    """Each switch by its name; None if the text is not Slurm's."""
    if any(_YAML_LINE.match(line) for _, line in lines):
        entries = _yaml_entries(lines, name, remarks)
    elif any(_CONF_LINE.match(line) for _, line in lines):
        if name is not None:
            raise InputError("only a topology.yaml names its topologies; drop --slurm-topology")
        entries = _conf_entries(lines)
    else:
        return None
    tree: dict[str, Switch] = {}
    blocks, size, repeated = [], 0, dict[str, str]()
    for where, is_block, switch, nodes, children in entries:
        with blame(where):
            if not switch or switch in tree:
                raise InputError(f"the name {switch!r} is empty or taken; give each its own")
            # `scontrol` lists at each level all the nodes below.
            below = _names(children)
            tree[switch] = Switch([] if below else _names(nodes), below)
            repeated |= {nodes: where} if below else {}
            size += sum(map(len, tree[switch]))
            if size > MAX_NAMES:
                raise InputError(f"the topology is past the limit of {MAX_NAMES:,} names")
            blocks += [switch] * is_block
    if not tree:
        raise InputError("it has no switches and no blocks; give a tree or a block topology")
    on_leaves = {node for each in tree.values() for node in each.nodes}
    for hostlist, where in repeated.items():
        with blame(where):
            if lost := set(_names(hostlist)) - on_leaves:
                raise InputError(f"only a leaf can hold nodes; move {some_hosts(lost)} to one")
    if len(blocks) > 1:
        tree[_TOP] = Switch([], blocks)
        remarks.append("Each block is taken for a leaf, and one switch is assumed above them all.")
    return tree


def _names(hostlist: str) -> list[str]:
    names = list(dict.fromkeys(expand("" if hostlist == "(null)" else hostlist)))
    for name in (name for name in names if "/" in name):
        raise InputError(f"{name!r} cannot be a name; remove its slash")
    return names


_Entry = tuple[str, bool, str, str, str]
"""Where it stands, whether it is a block, its name, and hostlists of its nodes and its switches."""


def _conf_entries(lines: Lines) -> Iterator[_Entry]:
    line = ""
    for number, part in [*lines, (lines[-1][0], "")]:
        line += part.partition("#")[0].rstrip()
        if line.endswith("\\"):
            line = line[:-1]
            continue
        found, text, line = _CONF_LINE.match(line), line, ""
        if not found:
            if re.search(r"(?i)\b(nodes|switches)\s*=", text) and "Aggregated" not in text:
                raise InputError(f"line {number}: start it with SwitchName= or BlockName=")
            continue
        if (kind := (found[1] or "").lower()) not in ("switch", "block"):
            raise InputError(
                f"line {number}: only switches and blocks can be read, and from one file; "
                "give the output of `scontrol show topology` for a tree or a block topology"
            )
        keys = {key.lower(): value.strip('"') for key, value in _SETTING.findall(text)}
        with blame(f"line {number}"):
            if rest := _SETTING.sub("", text).split():
                raise InputError(f"{rest[0]!r} is no Key=value; write lists without spaces")
            for key in keys.keys() - {*_CONF_KEYS, *_CONF_KEYS_OF_BLOCKS}:
                raise unknown("key", key, _CONF_KEYS)
        below = keys.get("nodes", ""), keys.get("switches", "")
        yield f"line {number}", kind == "block", keys[f"{kind}name"], *below


def _yaml_entries(lines: Lines, name: str | None, remarks: list[str]) -> Iterator[_Entry]:
    text = dict(lines)
    try:
        whole = "\n".join(text.get(number, "") for number in range(1, lines[-1][0] + 1))
        document = yaml.load(whole, yaml.BaseLoader)  # which makes only lists, dicts and strings
        topology = _choose_topology(document, name, remarks)
        kind, key = ("tree", "switch") if "tree" in topology else ("block", "block")
        for each in topology[kind]["switches" if kind == "tree" else "blocks"]:
            with blame(where := f"{key} {each[key]!r}"):
                for stray in each.keys() - {key, "nodes", "children"}:
                    raise unknown("key", stray, (key, "nodes", "children"))
            lists = (each.get(part, "") for part in ("nodes", "children"))
            nodes, children = (it if isinstance(it, str) else ",".join(it) for it in lists)
            yield where, kind == "block", each[key].strip(), nodes, children
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}; mend it") from None
    except (TypeError, KeyError, AttributeError):
        raise InputError(
            "this is not laid out as Slurm's topology.yaml: a list of entries with `topology`, "
            "and `tree` with `switches` or `block` with `blocks`; see `man topology.yaml`"
        ) from None


def _choose_topology(document: Any, name: str | None, remarks: list[str]) -> Any:
    """A tree tells more of the network than blocks do. Then the cluster's default goes first."""
    usable = {each["topology"]: each for each in document if each.keys() & {"tree", "block"}}
    if not usable:
        raise InputError("no topology here is a `tree` or a `block`, so none tells of switches")
    if name is not None and name not in usable:
        raise unknown("tree or block topology", name, usable)
    if name is None:
        is_default = {
            key: usable[key].get("cluster_default", "").lower() == "true" for key in usable
        }
        name = max(usable, key=lambda key: ("tree" in usable[key], is_default[key]))
        if others := ", ".join(repr(key) for key in usable if key != name):
            remarks.append(f"This is the topology {name!r}; --slurm-topology picks from {others}.")
    return usable[name]


def as_fabric(
    tree: Mapping[str, Switch],
    only: Collection[str] | None,
    taper: float | str | None,
    link_gbps: float,
    remarks: list[str],
) -> tuple[Fabric, dict[str, int], list[str]]:
    """The fabric, the switch of each node or adapter, and the name of each switch.

    Each line between two switches is one cable, as fast as all those that it stands for.
    """
    places = Counter(node for switch in tree.values() for node in switch.nodes)
    kept = chosen(places, only, remarks)
    if not kept:
        raise InputError(" ".join(["the fabric has no nodes to list.", *remarks]))
    on = {name: sorted(kept.intersection(tree[name].nodes), key=name_order) for name in tree}
    order = sorted(tree, key=lambda name: (not on[name], name_order((on[name] or [name])[0])))
    ids = {name: at for at, name in enumerate(order)}
    ratio = _read_taper(taper)
    widths = _widths(tree, ratio)
    cables = sorted(
        (min(ids[name], ids[child]), max(ids[name], ids[child]), round(widths[child], 6))
        for name in tree
        for child in tree[name].children
    )
    graph = Graph.of(as_cables(each[:2] for each in cables), tuple(len(on[at]) for at in order))
    fabric = replace(graph, wide_cables=tuple(each for each in cables if each[2] != 1))
    if several := [node for node in kept if places[node] > 1]:
        remarks.append(f"Nodes on several leaves get an adapter on each: {some_hosts(several)}.")
    nodes, seen = dict[str, int](), Counter[str]()
    for name in order:
        nodes |= {f"{node}/{seen[node]}" if several else node: ids[name] for node in on[name]}
        seen.update(on[name])
    remarks.append(
        f"Slurm tells neither speeds nor how many cables there are. Assumed: adapters of "
        f"{link_gbps:g} Gb/s (--link-gbps), a taper of {ratio:g}:1 at the leaves "
        "(--taper) and none above. One cable stands for all between two switches, and is at least "
        "as fast as an adapter."
    )
    if "hyperx" in tree:
        remarks.append("If `hxalloc slurm config` wrote this topology, it is not the real cabling.")
    return fabric, nodes, order


def _read_taper(given: float | str | None) -> float:
    found = _RATIO.fullmatch("1" if given is None else str(given))
    down, up = map(float, found.groups("1")) if found else (0, 0)
    if not (down and up):
        raise InputError(f"cannot read the taper {given!r}; give a ratio above 0, like 2 or 3:2")
    return down / up


def _widths(tree: Mapping[str, Switch], taper: float) -> dict[str, float]:
    """How many adapters' worth each switch has to each one above it."""
    parents = Counter(child for switch in tree.values() for child in switch.children)
    for child in parents.keys() - tree.keys():
        raise InputError(
            f"the switch {child!r} is listed below another, but is not defined; add it"
        )
    widths: dict[str, float] = {}
    try:
        for name in TopologicalSorter({key: tree[key].children for key in tree}).static_order():
            nodes, children = tree[name]
            below = len(nodes) / taper + sum(widths[child] for child in children)
            widths[name] = max(below / (parents[name] or 1), 1)
    except CycleError as error:
        raise InputError(
            f"the switch {error.args[1][0]!r} is below itself; mend the tree"
        ) from None
    return widths
