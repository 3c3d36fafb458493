"""Where in a scenario a varied key points, and setting a value there."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from hxalloc._models.plan import Window
from hxalloc._network.hardware import Hardware
from hxalloc._network.router import Router
from hxalloc._network.topology import Topology
from hxalloc._scenarios.schema import Job, Scenario
from hxalloc._support.errors import InputError, unknown
from hxalloc._support.plugins import is_reference
from hxalloc._support.schema import as_key, as_name
from hxalloc._workloads.schema import KINDS, Own

KeyPath = tuple[str | int, ...]

SIZE = "packets_per_rank"

_SYNONYMS = {"seeds": "seed", "vcs": "virtual_channels"}
_WORKLOAD_KEYS = sorted({key for kind in KINDS.values() for key in kind.model_fields})
_HOMES: dict[str, KeyPath] = {
    **dict.fromkeys((*Scenario.model_fields, SIZE), ()),
    **dict.fromkeys(Topology.model_fields.keys() - {"kind"}, ("topology",)),
    **dict.fromkeys(Router.model_fields, ("router",)),
    **dict.fromkeys(Window.model_fields, ("window",)),
    **dict.fromkeys(Hardware.model_fields, ("hardware",)),
    **dict.fromkeys(Job.model_fields, ("jobs", 0)),
}
_RIVALS: dict[str | int, tuple[str, ...]] = {
    key: keys for keys in (("load", "packets", "bytes"), ("cycles", "seconds")) for key in keys
}


def split_key(written: str) -> KeyPath:
    """`jobs[1].Workload.load` and `jobs.1.workload.load` are ("jobs", 1, "workload", "load")."""
    parts = [as_key(part) for part in re.split(r"[.\[\]]+", written.rstrip("] "))]
    return tuple(
        int(part) if re.fullmatch("[0-9]{1,9}", part) else _SYNONYMS.get(part, part)
        for part in parts
    )


def join_key(path: KeyPath) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).lstrip(".")


def locate(key: KeyPath, scenario: Mapping[str, Any], *, workload_varies: bool) -> KeyPath:
    """The full path of a key that may be short, such as `ranks` or `load`."""
    head = str(key[0])
    if head in _HOMES:
        return (*_HOMES[head], *key)
    if head not in _WORKLOAD_KEYS:
        raise unknown("key", head, sorted([*_HOMES, *_WORKLOAD_KEYS]))
    for index, job in enumerate(jobs_of(scenario)):
        if workload_varies or _takes(get(job, "workload"), head):
            return ("jobs", index, "workload", *key)
    return ("jobs", 0, "workload", *key)


def setting_at(path: KeyPath) -> KeyPath:
    """The same for keys that oust each other, as `load` and `packets` do."""
    return *path[:-1], *_RIVALS.get(path[-1], path[-1:])


def _takes(workload: object, key: str) -> bool:
    is_pattern = callable(workload) or is_reference(workload)
    kind = KINDS.get("custom" if is_pattern else as_name(get(workload, "kind")))
    if kind and issubclass(kind, Own) and key == "load":
        return get(workload, key) is not None
    # A size goes to a job that ends, and a load to one that does not.
    rivals = {"load": ("packets", "bytes"), "packets": ("load",), "bytes": ("load",)}.get(key, ())
    has_rival = any(get(workload, rival) is not None for rival in rivals)
    return kind is None or (key in kind.model_fields and not has_rival)


def get(table: Any, *path: str | int) -> Any:
    """The value at a path, however its keys are spelt; None if there is none."""
    for part in path:
        if isinstance(table, Mapping):
            table = next((value for key, value in table.items() if as_key(key) == part), None)
        elif isinstance(table, list | tuple) and isinstance(part, int) and part < len(table):
            table = table[part]
        else:
            return None
    return table


def jobs_of(scenario: Mapping[str, Any]) -> Sequence[Any]:
    jobs = get(scenario, "jobs")
    return jobs if isinstance(jobs, list | tuple) else ()


def put(table: Any, path: KeyPath, value: Any) -> Any:
    """A copy of `table` with `value` at `path`. A `load` ousts `packets`, and so on."""
    if not path:
        return value
    part, rest = path[0], path[1:]
    if isinstance(part, int):
        items = list(table) if isinstance(table, list | tuple) else []
        if part >= len(items):
            raise InputError(f"there is no entry [{part}] to vary; entries count from 0")
        items[part] = put(items[part], rest, value)
        return items
    if isinstance(table, list | tuple):
        raise InputError(f"say which entry's {part!r} varies, as in 'jobs[0].ranks'")
    if not isinstance(table, Mapping | None):
        raise InputError(f"{table!r} is not a table, so it has no {part!r} to vary")
    kept = {k: v for k, v in (table or {}).items() if as_key(k) not in _RIVALS.get(part, [part])}
    return {**kept, part: put(get(table, part), rest, value)}
