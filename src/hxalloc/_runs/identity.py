"""What makes two runs the same: the scenario, the user's code and recordings, and our code."""

import json
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import hxalloc
from hxalloc._network.machine import Machine
from hxalloc._network.router import Router
from hxalloc._scenarios.schema import Scenario
from hxalloc._support import plugins
from hxalloc._support.errors import blame
from hxalloc._support.files import unpacked
from hxalloc._support.fingerprint import fingerprint
from hxalloc._workloads.recorded.reading import files_of
from hxalloc._workloads.schema import Recorded

_CODE_KEYS = ("strategy", "routing", "pattern", "mapping")
_PACKAGE = Path(hxalloc.__file__).parent
_ONLY_USE_RESULTS = ("_calibrate", "_cli", "_discover", "_replay", "_reports", "_slurm", "_studies")
_LIBRARIES = ("numpy", "scipy", "pymetis")
"""Random streams and placements may change with their releases."""


@dataclass(frozen=True)
class Identity:
    key: str
    scenario: Scenario
    code: list[dict[str, str]]
    """The name and digest of each piece of the user's code, and of each recording."""
    files: dict[Path, str]
    """The digest of each of the user's files."""
    likeness: int
    """The same for runs that differ only in seed and placement, and so are about as much work."""

    @property
    def digests(self) -> list[str]:
        return [each["digest"] for each in self.code]


def release() -> str:
    """Which hxalloc makes the results. A version number alone is too easily forgotten."""
    return f"{hxalloc.__version__} (code {_source_digest(_PACKAGE)})"


@cache
def _libraries() -> list[str]:
    return [version(name) for name in _LIBRARIES if find_spec(name)]


@cache
def _source_digest(package: Path) -> str:
    digest = sha256()
    for path in sorted(package.rglob("[!.]*.py")):
        if path.relative_to(package).parts[0] not in _ONLY_USE_RESULTS:
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]


def file_digest(path: Path) -> str:
    """Of a file's unpacked contents, or of all the files of a recorded run."""
    digest = sha256()
    for each in files_of(path):
        with blame(each), unpacked(each) as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()


def as_document(scenario: Scenario) -> Any:
    """As JSON, with every default filled in but the router's."""
    return _plain(scenario, [], paths=True)


class Identifier:
    """Identifies the scenarios of one batch, looking at each piece of code once."""

    def __init__(self) -> None:
        self._digests: dict[object, str] = {}
        self._files: dict[Path, str] = {}

    def identify(self, scenario: Scenario) -> Identity:
        found: list[Any] = []
        document = _plain(scenario, found, paths=False)  # so that a study's folder can move
        code = [{"name": _name(each), "digest": self._digest(each)} for each in found]
        paths = [_file(each) for each in found if isinstance(each, str | Path)]
        essence = [release(), _libraries(), document, code]
        key = sha256(json.dumps(essence, sort_keys=True).encode()).hexdigest()[:32]
        files = {path: self._files[path] for path in paths}
        return Identity(key, scenario, code, files, _likeness(document))

    def _digest(self, code: object) -> str:
        handle = code if isinstance(code, str | Path) else id(code)
        if handle not in self._digests:
            if isinstance(code, str | Path):
                text = self._files.setdefault(_file(code), file_digest(_file(code)))
                code = text, plugins.load(code) if isinstance(code, str) else None
            self._digests[handle] = fingerprint(code)
        return self._digests[handle]


def _likeness(document: dict[str, Any]) -> int:
    jobs = [
        {key: job[key] for key in job if key not in ("strategy", "mapping")}
        | {key: len(job[key]) for key in ("endpoints", "hosts") if key in job}
        for job in document["jobs"]
    ]
    return hash(json.dumps(document | {"seed": None, "jobs": jobs}))


def _file(found: str | Path) -> Path:
    return found if isinstance(found, Path) else plugins.split(found)[0]


def _name(found: object) -> str:
    return found.name if isinstance(found, Path) else plugins.label(found)


def _nodes(machine: Machine) -> dict[str, Any]:
    """The keys of a machine file that tell them."""
    fabric, named = machine.topology, machine.named_endpoints
    groups = groupby(sorted(named, key=named.__getitem__), lambda n: fabric.switch_of(named[n]))
    keys = {"nodes": {fabric.switch_label(int(at)): ",".join(names) for at, names in groups}}
    slow = {n: machine.adapter_gbps[at] for n, at in named.items() if at in machine.adapter_gbps}
    more = {"named_adapters": bool(machine.adapter_names), "adapter_gbps": slow}
    return keys | {key: value for key, value in more.items() if value}


def _plain(value: Any, found: list[Any], paths: bool, key: str = "") -> Any:
    """A table as JSON. The user's code and recordings in it are named, and added to `found`."""
    if isinstance(value, Recorded):
        found.append(Path(value.file))
        return {k: v for k, v in value if v is not None and (paths or k != "file")}
    if isinstance(value, Router):  # to give a key at all asks for the packet model
        return value.model_dump(exclude_unset=True)
    if isinstance(value, Scenario) and value.machine is not None and not value.machine.nodes:
        table = _plain(value.model_copy(update={"machine": None}), found, paths)
        tables = {"tables": value.machine.digest} if value.machine.tables and not paths else {}
        return table | {"topology": value.machine.topology.to_dict(), **tables}
    if isinstance(value, BaseModel):
        return {k: _plain(v, found, paths, k) for k, v in value if v is not None}
    if isinstance(value, Machine):  # its routing and router are the scenario's too
        is_spelt = paths and value.tables is None  # tables are too large to store with each run
        rest = _nodes(value) if is_spelt else {"nodes_and_tables": value.digest}
        return {"topology": value.topology.to_dict(), **rest}
    if key == "endpoints":  # there may be a million
        return list(value)
    if isinstance(value, tuple):
        return [_plain(each, found, paths) for each in value]
    if key in _CODE_KEYS and (not isinstance(value, str) or plugins.is_reference(value)):
        found.append(value)
        return value if paths and isinstance(value, str) else {"code": plugins.label(value)}
    return value
