"""Writing a machine file, and its forwarding tables beside it."""

import gzip
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from textwrap import wrap
from typing import Any

from hxalloc._network.fabric import Fabric
from hxalloc._network.hostlist import compress_adapters
from hxalloc._network.machine_file import MachineFile, lift_stray_keys
from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import read_document, unpacked
from hxalloc._support.schema import FORMAT_VERSION, by_key
from hxalloc._support.writing import make_folder, write_together

_DISCOVERED = MachineFile.model_fields.keys() - {"router", "hardware", "fail", "slow"}


def as_document(
    fabric: Fabric, nodes: Mapping[str, int], switches: Mapping[int, Any], **more: Any
) -> dict[str, Any]:
    """`nodes` has the switch of each node or adapter, ascending. Empty keys are left out."""
    label, is_named = fabric.switch_label, any("/" in name for name in nodes)
    topology = fabric.intact.to_dict()
    if fabric.slow_cables:
        topology["slow_cables"] = [[label(a), label(b), gbps] for a, b, gbps in fabric.slow_cables]
    hostlists: str | dict[str, str] = compress_adapters(nodes)
    if is_named or len(nodes) < fabric.endpoints:
        hostlists = {
            label(at): compress_adapters(on) for at, on in groupby(nodes, nodes.__getitem__)
        }
    failed = list(map(label, fabric.failed_switches))
    return {
        "format_version": FORMAT_VERSION,
        "routing": "ecmp" if fabric.kind == "hyperx" else "d-mod-k",  # the nearest to OpenSM's
        "failed_cables": [list(map(label, cable)) for cable in sorted(fabric.failed_cables)],
        **_filled({"failed_switches": failed, "named_adapters": is_named, **more}),
        "nodes": hostlists,
        "switches": {label(at): _filled(switch) for at, switch in switches.items()},
        "topology": topology,
    }


def _filled(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value}


def as_toml(document: Mapping[str, Any]) -> str:
    """Comments give the real names of the switches of failed and slow cables."""
    names = {label: switch.get("name") for label, switch in document["switches"].items()}
    sections = {key: value for key, value in document.items() if isinstance(value, Mapping)}
    plain = {key: value for key, value in document.items() if key not in sections and value != []}
    lines = list(_assignments(plain, names))
    for key, section in sections.items():
        lines += ["", f"[{_key(key)}]", *_assignments(section, names)]
    return "\n".join(lines) + "\n"


def _assignments(table: Mapping[str, Any], names: Mapping[str, str]) -> Iterator[str]:
    def name(label: str) -> str:
        return json.dumps(names.get(label, "not in the dump"))

    for key, value in table.items():
        rows: Iterable[str]
        match key:
            case "failed_cables" | "slow_cables":
                rows = (f"{_value(each)},  # {name(each[0])} to {name(each[1])}" for each in value)
            case "endpoints":
                rows = wrap(" ".join(f"{count}," for count in value), 96)
            case "cables" | "wide_cables":
                by_switch = groupby(value, lambda cable: cable[0])
                rows = (" ".join(f"{cable}," for cable in cables) for _, cables in by_switch)
            case "switches":
                yield from (f"switches.{_key(at)} = {_value(each)}" for at, each in value.items())
                continue
            case _:
                yield f"{_key(key)} = {_value(value)}"
                continue
        yield from (f"{key} = [", *(f"    {row}" for row in rows), "]")


def _key(key: str) -> str:
    return key if re.fullmatch("[a-z_]+", key) else _value(key)


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_key(k)} = {_value(v)}" for k, v in value.items()) + "}"
    # TOML reads JSON's values, but for surrogate pairs and a bare DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def save(
    path: Path, document: Mapping[str, Any], kept: dict[str, Any], *, sets_speed: bool
) -> list[Path]:
    """Write the file, as JSON if its name says so, and return the paths written."""
    files = {}
    ours, theirs = document.get("hardware", {}), kept.pop("hardware", {})
    hardware = {**theirs, **ours} if sets_speed else {**ours, **theirs}
    document = {**document, **kept, **({"hardware": hardware} if hardware else {})}
    if "tables" in document:
        beside = path.with_name(f"{path.stem}.tables.json.gz")
        _check_holds_tables(beside)
        packed = json.dumps(document["tables"], separators=(",", ":")).encode()
        files[beside] = gzip.compress(packed, compresslevel=6, mtime=0)
        document["tables"] = beside.name
    is_json = path.suffix.lower() == ".json"
    files[path] = (json.dumps(document) + "\n" if is_json else as_toml(document)).encode()
    make_folder(path.parent)
    write_together(files)
    return list(files)[::-1]


def _check_is_a_file(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: this is not a plain file; name one, such as machine.toml")


def _check_holds_tables(path: Path) -> None:
    """Or nothing. The dump itself might bear this name."""
    _check_is_a_file(path)
    if path.exists():
        with blame(path), unpacked(path) as file:
            if file.read(1) not in b"{":
                raise InputError("the stored tables would replace this other file; move it away")


def settings_in(path: Path) -> dict[str, Any]:
    """What its owner added to the machine file that we replace, such as `[router]`."""
    _check_is_a_file(path)
    if not path.exists() or not path.stat().st_size:
        return {}
    try:
        old = by_key(lift_stray_keys(read_document(path)))
    except InputError:
        old = {}
    if not {"topology", "nodes"} <= old.keys():
        raise InputError(
            f"{path}: this is not a readable machine file, and would be lost; "
            "move it away, or name another file"
        )
    if isinstance(table := old.pop("hardware", None), Mapping):
        old["hardware"] = hardware = by_key(table)
        if hardware.get("link_gbps") == old.get("discovered_gbps"):
            hardware.pop("link_gbps", None)
    return {key: value for key, value in old.items() if key not in _DISCOVERED}
