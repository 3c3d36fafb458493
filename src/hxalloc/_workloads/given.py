"""The ways in which a flag or an argument may name a workload."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from math import prod
from os import PathLike
from pathlib import Path
from reprlib import repr as abridged
from typing import Any

from hxalloc._support import plugins
from hxalloc._support.errors import InputError
from hxalloc._support.files import opened
from hxalloc._support.schema import Table, as_name, by_key, choose
from hxalloc._workloads import schema
from hxalloc._workloads.recorded.kinds import is_json_trace
from hxalloc._workloads.recorded.open_mpi import find_run
from hxalloc._workloads.recorded.reading import kind_of
from hxalloc._workloads.sizes import PATTERNS, is_kernel, kernel_name, sized_workload

DEFAULT_PACKETS = 128
_INLINE = re.compile(r"""\s*(\{|["']?[\w-]+["']?\s*=)""")


class _Given(Table):
    workload: schema.WorkloadField


def workload_table(
    given: Any, ranks: int, packets: int | None = None, bytes: int | str | None = None
) -> schema.Workload:
    """A job's checked `workload`.

    `given` is a kernel's name, sized to about `packets` from each rank; a table, as a mapping,
    inline TOML or JSON, or a file; a pattern; or a recording's path. `bytes` is the table's key.
    """
    if packets is not None and bytes is not None:
        raise InputError("give either `packets` or `bytes`")
    if _is_name(given):
        size = DEFAULT_PACKETS if packets is None else packets
        return _parse(sized_workload(given, ranks, size, bytes))
    workload = _written(given, partial(_with_bytes, size=bytes))
    if packets is not None:
        raise InputError("this workload has its own sizes; drop `packets`, which sizes only a name")
    return workload


def endless_table(given: Any, load: float | None = None) -> schema.Workload:
    """As `workload_table`, for traffic at a `load`: by default the table's own, or else 1."""
    if _is_name(given):
        given = {"kind": choose("pattern", given, PATTERNS)}

    def loaded(table: Any) -> Any:
        if callable(table) or plugins.is_reference(table):
            table = {"kind": "custom", "pattern": table}
        if not isinstance(table, Mapping):
            return table
        keys = by_key(table)
        kind = schema.KINDS.get(name := as_name(keys.get("kind")))
        if kind and "load" not in kind.model_fields:
            raise InputError(f"{name} is a job that ends; give endless traffic, such as uniform")
        return keys | {"load": keys.get("load", 1.0) if load is None else load}

    return _written(given, loaded)


def own_ranks(given: Any, bytes: int | str | None = None, or_usual: bool = False) -> int | None:
    """How many ranks the workload has, if it says: a recording does, and a stencil's grid.

    One rank's trace fits any job, but its usual size is the recorded one.
    """
    match None if _is_name(given) else _written(given, partial(_with_bytes, size=bytes)):
        case schema.Workload() as workload if workload.in_groups:
            return None
        case schema.PyTorch() as traced if traced.recording.is_scalable and not or_usual:
            return None
        case schema.Recorded() as recorded:
            return recorded.ranks
        case schema.Training() as training:
            return training.ranks
        case schema.Stencil(grid=tuple() as grid):
            return prod(grid)
        case schema.Pairs(destinations=destinations):
            return len(destinations)
    return None


def workload_name(given: Any, workload: schema.Workload) -> str:
    """What tables and figures call it."""
    if workload.name:
        return workload.name
    if _is_name(given):
        return kernel_name(given)
    if isinstance(workload, schema.Recorded):
        return Path(workload.file).name
    return plugins.label(workload.pattern if isinstance(workload, schema.Custom) else workload.kind)


def recording_table(path: Path) -> dict[str, str]:
    """The workload that replays a file or a folder."""
    return {"kind": kind_of(path), "file": str(path)}


def _is_name(given: object) -> bool:
    """A kernel's name is never a path, whatever files lie about."""
    if not isinstance(given, str) or re.search(r"[./\\={]", given):
        return False
    if is_kernel(given):
        return True
    with suppress(InputError):  # it is then a misspelt name
        return not (_exists(given) or find_run(Path(given)))
    return True


def _exists(text: str) -> bool:
    with suppress(OSError):  # inline text may be too long for a name
        return Path(text).exists()
    return False


def _written(given: Any, amended: Callable[[Any], Any]) -> schema.Workload:
    if isinstance(given, str) and _INLINE.match(given) and not _exists(given):
        return _parse(amended(_inline_table(given)))
    if not isinstance(given, str | PathLike) or plugins.is_reference(given):
        return _parse(amended(given))
    path = Path(given).expanduser()
    if not _holds_a_table(path):
        return _parse(amended(recording_table(path)))
    with opened(path) as (document, folder):
        return _parse(amended(_workload_in(document)), folder)


def _holds_a_table(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix == ".toml" or (suffix == ".json" and not (path.is_dir() or is_json_trace(path)))


def _workload_in(document: Mapping[str, Any]) -> Any:
    """The file may also be a scenario that its workload sizes, so that one serves all commands."""
    keys = by_key(document)
    match keys.get("jobs"):
        case None:
            return keys.get("workload", document)
        case [job] if by_key(job).keys() & {"workload", "ranks"} == {"workload"}:
            return by_key(job)["workload"]
    raise InputError(
        "this is a scenario, whose other jobs or `ranks` would be ignored; "
        "give a file with only a job's `workload` table"
    )


def _inline_table(text: str) -> Any:
    try:
        if re.match(r'\s*\{\s*"[^"]*"\s*:', text):
            return json.loads(text)
        braced = text.strip() if text.lstrip().startswith("{") else f"{{{text}}}"
        return tomllib.loads(f"workload = {braced}")["workload"]
    except (ValueError, RecursionError):
        raise InputError(
            f"cannot read {abridged(text)} as a workload; write it like "
            """'kind="stencil", grid=[8, 8, 8], bytes="64 KiB"'"""
        ) from None


def _with_bytes(table: Any, size: int | str | None) -> Any:
    if size is None:
        return table
    keys = by_key(table)
    kind = schema.KINDS.get(as_name(keys.get("kind")))
    if not keys or (kind and "bytes" not in kind.model_fields):
        raise InputError("this workload has its own sizes; drop `bytes`")
    return {key: value for key, value in keys.items() if key != "packets"} | {"bytes": size}


def _parse(table: Any, folder: Path = Path()) -> schema.Workload:
    return _Given.parse({"workload": table}, folder).workload
