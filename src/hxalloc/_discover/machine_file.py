"""Writing a machine file, and its forwarding tables beside it."""

import gzip
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from hxalloc._errors import InputError
from hxalloc._files import read_document
from hxalloc._network.hostlist import compress
from hxalloc._network.machine import Machine
from hxalloc._network.machine_file import lift_stray_keys
from hxalloc._schema import FORMAT_VERSION, as_key
from hxalloc._writing import make_folder, write_together

_DISCOVERED = (
    *("format_version", "routing", "failed_cables", "failed_switches"),
    *("topology", "nodes", "tables"),
)


def as_document(machine: Machine, tables: Mapping[str, Any] | None) -> dict[str, Any]:
    fabric, label = machine.topology, machine.topology.switch_label
    failed_switches = list(map(label, fabric.failed_switches))
    return {
        "format_version": FORMAT_VERSION,
        "routing": machine.routing,
        "failed_cables": [list(map(label, cable)) for cable in sorted(fabric.failed_cables)],
        **({"failed_switches": failed_switches} if failed_switches else {}),
        "topology": fabric.intact.to_dict(),
        "nodes": _hostlists(machine),
        **({"tables": tables} if tables else {}),
    }


def _hostlists(machine: Machine) -> str | dict[str, str]:
    fabric = machine.topology
    if len(machine.nodes) == fabric.endpoints:
        return compress(machine.nodes)
    names_at = defaultdict(list)
    for name, switch in zip(machine.nodes, fabric.switch_of(machine.endpoints), strict=True):
        names_at[switch].append(name)
    return {fabric.switch_label(at): compress(names_at[at]) for at in range(fabric.switches)}


def as_toml(document: Mapping[str, Any], switches: Mapping[str, str]) -> str:
    """Comments give the real name of each switch that `switches` has one for."""
    sections = {key: value for key, value in document.items() if isinstance(value, Mapping)}
    plain = {key: value for key, value in document.items() if key not in sections and value != []}
    lines = list(_assignments(plain, switches))
    for key, section in sections.items():
        lines += ["", f"[{_key(key)}]", *_assignments(section, switches)]
    return "\n".join(lines) + "\n"


def _assignments(table: Mapping[str, Any], switches: Mapping[str, str]) -> Iterator[str]:
    def name(label: object) -> str:
        return json.dumps(switches.get(str(label), "not in the dump"))

    for key, value in table.items():
        rows: Iterable[str]
        match key:
            case "failed_cables":
                rows = (f"{_value(ends)},  # {' to '.join(map(name, ends))}" for ends in value)
            case "endpoints":
                rows = (f"{count},  # {at}: {name(at)}" for at, count in enumerate(value))
            case "cables":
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


def save(path: Path, document: Mapping[str, Any], switches: Mapping[str, str]) -> list[Path]:
    """Write the file, as JSON if its name says so, and return the paths written."""
    document, files = {**document, **_settings_in(path)}, {}
    if "tables" in document:
        beside = path.with_name(f"{path.stem}.tables.json.gz")
        _check_is_a_file(beside)
        packed = json.dumps(document["tables"], separators=(",", ":")).encode()
        files[beside] = gzip.compress(packed, compresslevel=6, mtime=0)
        document["tables"] = beside.name
    is_json = path.suffix.lower() == ".json"
    files[path] = (json.dumps(document) + "\n" if is_json else as_toml(document, switches)).encode()
    make_folder(path.parent)
    write_together(files)
    return list(files)[::-1]


def _check_is_a_file(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: this is not a plain file; name one, such as machine.toml")


def _settings_in(path: Path) -> dict[str, Any]:
    """What its owner added to the machine file that we replace, such as `[router]`."""
    _check_is_a_file(path)
    if not path.exists() or not path.stat().st_size:
        return {}
    try:
        old = {as_key(key): value for key, value in lift_stray_keys(read_document(path)).items()}
    except InputError:
        old = {}
    if not {"topology", "nodes"} <= old.keys():
        raise InputError(
            f"{path}: this is not a readable machine file, and would be lost; "
            "move it away, or name another file"
        )
    return {key: value for key, value in old.items() if key not in _DISCOVERED}
