"""What makes two runs the same: the whole scenario, the user's code in it, and our version."""

import json
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import hxalloc
from hxalloc import _plugins
from hxalloc._errors import blame
from hxalloc._files import read_text
from hxalloc._fingerprint import fingerprint
from hxalloc._network.machine import Machine
from hxalloc._scenarios.schema import Scenario

_CODE_KEYS = ("strategy", "routing", "pattern")


@dataclass(frozen=True)
class Identity:
    key: str
    document: dict[str, Any]
    """The scenario as JSON, with every default filled in."""
    code: list[dict[str, str]]
    """The name and digest of each piece of the user's code."""
    files: dict[Path, str]
    """The digest of each of the user's files."""


def file_digest(path: Path) -> str:
    with blame(path):
        return sha256(read_text(path).encode()).hexdigest()


def as_document(scenario: Scenario) -> Any:
    return _plain(scenario, [], paths=True)


class Identifier:
    """Identifies the scenarios of one batch, looking at each piece of code once."""

    def __init__(self) -> None:
        self._digests: dict[object, str] = {}
        self._files: dict[Path, str] = {}

    def identify(self, scenario: Scenario) -> Identity:
        found: list[Any] = []
        document = _plain(scenario, found, paths=True)
        code = [{"name": _plugins.label(each), "digest": self._digest(each)} for each in found]
        paths = [_plugins.split(each)[0] for each in found if isinstance(each, str)]
        # Paths are left out, so that a study's folder can move.
        essence = [hxalloc.__version__, _plain(scenario, [], paths=False), code]
        key = sha256(json.dumps(essence, sort_keys=True).encode()).hexdigest()[:32]
        return Identity(key, document, code, {path: self._files[path] for path in paths})

    def _digest(self, code: object) -> str:
        handle = code if isinstance(code, str) else id(code)
        if handle not in self._digests:
            if isinstance(code, str):
                path = _plugins.split(code)[0]
                code = self._files.setdefault(path, file_digest(path)), _plugins.load(code)
            self._digests[handle] = fingerprint(code)
        return self._digests[handle]


def _plain(value: Any, found: list[Any], paths: bool, key: str = "") -> Any:
    """A table as JSON. The user's code in it is named, and added to `found`."""
    if isinstance(value, BaseModel):
        return {k: _plain(v, found, paths, k) for k, v in value if v is not None}
    if isinstance(value, Machine):  # its routing and router are the scenario's too
        return {"topology": value.topology.to_dict(), "nodes_and_tables": value.digest}
    if isinstance(value, tuple):
        return [_plain(each, found, paths) for each in value]
    if key in _CODE_KEYS and (not isinstance(value, str) or _plugins.is_reference(value)):
        found.append(value)
        return value if paths and isinstance(value, str) else {"code": _plugins.label(value)}
    return value
