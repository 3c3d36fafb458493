"""The ways in which a flag or an argument may name a fabric."""

import os
import re
import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._network.machine_file import lift_stray_keys, load_machine
from hxalloc._network.topology import Topology, connected_fabric, parse_sides
from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import opened
from hxalloc._support.schema import Seed, Table, as_key

_SUFFIX = re.compile(r"\.(toml|json)$", re.IGNORECASE)


class _FabricOfFile(Table):
    seed: Seed
    topology: Topology


def machine_from_topology(given: Any, concentration: int | None, seed: int) -> Machine:
    """From sides, a `topology` table (perhaps as inline TOML), or a file that has either."""
    # `Path.is_file` would fail on a table that is longer than a file's name may be.
    if isinstance(given, str) and not (os.path.isfile(given) or _SUFFIX.search(given)):  # noqa: PTH113
        if "=" not in given:
            return Machine(HyperX(parse_sides(given), concentration))
        given = _inline_table(given)
    if concentration is not None and isinstance(given, str | PathLike | Fabric):
        raise InputError("this machine has its own concentration; drop that option")
    if isinstance(given, str | PathLike):
        return _from_file(given, seed)
    table: Any = given if isinstance(given, Mapping | Fabric) else {"sides": given}
    if concentration is not None:
        table = {**table, "concentration": concentration}
    return Machine(connected_fabric(Topology.parse(table), seed))


def _inline_table(text: str) -> Any:
    try:
        return tomllib.loads(f"topology = {{{text.strip().strip('{}')}}}")["topology"]
    except tomllib.TOMLDecodeError:
        raise InputError(
            f"cannot read {text!r} as a topology; write it like "
            """'kind="fat-tree", children=[8], parents=[4]'"""
        ) from None


def _from_file(path: str | PathLike[str], seed: int) -> Machine:
    with opened(path) as (document, folder):
        keys = {as_key(key): value for key, value in document.items()}
        if (machine := keys.get("machine")) is not None:
            is_inline = isinstance(machine, Mapping)
            return load_machine(machine if is_inline else folder / Path(str(machine)).expanduser())
        if "jobs" in keys or "nodes" not in lift_stray_keys(keys):
            wanted = {key: keys[key] for key in keys.keys() & _FabricOfFile.model_fields}
            file = _FabricOfFile.parse({"seed": seed, **wanted})
            with blame("topology"):
                return Machine(connected_fabric(file.topology, file.seed))
    return load_machine(path)
