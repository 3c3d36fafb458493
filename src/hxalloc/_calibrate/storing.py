"""Putting keys into the `[hardware]` of a file that its owner wrote."""

import json
import os
from codecs import BOM_UTF8
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import read_document, read_text
from hxalloc._support.schema import as_key
from hxalloc._support.writing import write_whole


def as_toml(keys: Mapping[str, Any]) -> str:
    return tomlkit.dumps({"hardware": _items(keys)})


def store(path: Path, keys: Mapping[str, Any]) -> None:
    with blame(path):
        if not (path.is_file() and os.access(path, os.W_OK)):
            raise InputError("cannot write to this file; allow it, or name a copy")
        document, text, raw = read_document(path), read_text(path), path.read_bytes()
    if text.lstrip().startswith("{"):
        indent = 2 if "\n" in text.strip() else None
        text = json.dumps(_updated(document, keys), indent=indent, ensure_ascii=False) + "\n"
    else:
        text = tomlkit.dumps(_updated(tomlkit.parse(text), _items(keys)))
    content = (text.replace("\n", "\r\n") if b"\r\n" in raw else text).encode()
    write_whole(path, BOM_UTF8 * raw.startswith(BOM_UTF8) + content)


def _updated(document: Any, keys: Mapping[str, Any]) -> Any:
    def as_written(key: str, table: Mapping[str, Any]) -> str:
        return next((written for written in table if as_key(written) == key), key)

    name = as_written("hardware", document)
    if document.get(name) is None:
        document[name] = {}
    for key, value in keys.items():
        written = as_written(key, document[name])
        if document[name].get(written) != value:
            document[name][written] = value
    return document


def _items(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A table of times has a line for each size."""
    return {
        key: tomlkit.array(json.dumps(value)).multiline(True) if isinstance(value, list) else value
        for key, value in keys.items()
    }
