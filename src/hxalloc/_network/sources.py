"""The ways in which a flag or an argument may name a fabric."""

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


class _FabricOfFile(Table):
    seed: Seed
    topology: Topology


def machine_from_topology(given: Any, concentration: int | None, seed: int) -> Machine:
    """From sides, a `topology` table (perhaps as inline TOML), or a file that has either."""
    is_text = isinstance(given, str) and not re.search(r"\.(toml|json)$", given, re.IGNORECASE)
    if isinstance(given, str | PathLike) and (not is_text or Path(given).is_file()):
        _refuse(concentration)
        return _from_file(given, seed)
    if isinstance(given, Fabric):
        _refuse(concentration)
        table = given.to_dict()
    elif is_text and "=" in given:
        table = _inline_table(given)
    elif is_text:
        return Machine(HyperX(parse_sides(given), concentration))
    else:
        table = dict(given) if isinstance(given, Mapping) else {"sides": given}
    if concentration is not None:
        table = {**table, "concentration": concentration}
    return Machine(connected_fabric(Topology.parse(table), seed))


def _refuse(concentration: int | None) -> None:
    if concentration is not None:
        raise InputError("this machine has its own concentration; drop that option")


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
        if "machine" in keys:
            return load_machine(folder / str(keys["machine"]))
        if "topology" not in keys:
            raise InputError("topology: this key is required; add it")
        if "nodes" not in lift_stray_keys(keys):
            file = _FabricOfFile.parse(
                {"seed": keys.get("seed", seed), "topology": keys["topology"]}
            )
            with blame("topology"):
                return Machine(connected_fabric(file.topology, file.seed))
    return load_machine(path)
