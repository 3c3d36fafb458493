"""Users' own strategies, patterns and routings, named as `file.py:name`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

from pydantic import ValidationInfo

from hxalloc._support.errors import InputError, blame, unknown
from hxalloc._support.files import read_text
from hxalloc._support.reads import IN_USERS_CODE
from hxalloc._support.siblings import builtins_for


def is_reference(value: object) -> bool:
    return isinstance(value, str) and (".py:" in value or value.endswith(".py"))


def split(reference: str) -> tuple[Path, str]:
    """The file and the name of a reference."""
    if reference.endswith(".py"):
        raise InputError(f"say what to take from the file, as in '{reference}:name'")
    path, _, name = reference.rpartition(":")
    return Path(path), name


def anchored(reference: str, info: ValidationInfo) -> str:
    """The reference with an absolute path, counted from the file being validated."""
    path, name = split(reference)
    folder: Path = (info.context or {}).get("folder", Path())
    return f"{(folder / path.expanduser()).resolve()}:{name}"


def load(reference: str) -> Any:
    """The object that a reference names. The file runs again only once it has been edited."""
    path, name = split(reference)
    with blame(path):
        module = _run(path.resolve(), read_text(path))
        if not hasattr(module, name):
            raise unknown("name", name, (each for each in vars(module) if each[0] != "_"))
    return getattr(module, name)


@lru_cache(maxsize=64)
def _run(path: Path, source: str) -> ModuleType:
    module = ModuleType(f"hxalloc_user_{sha256(f'{path}{source}'.encode()).hexdigest()[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and Numba look a function's module up
    vars(module)["__builtins__"] = builtins_for(path.parent)
    with users_code("loading the file"):
        exec(compile(source, path, "exec"), vars(module))
    return module


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """Report a failure of the user's code as bad input, with the line that it came from."""
    token = IN_USERS_CODE.set(True)
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        ours = str(Path(__file__).parents[1])
        frames = extract_tb(error.__traceback__)[1:]
        theirs = [frame for frame in frames if not frame.filename.startswith((ours, "<frozen"))]
        where = f" at {theirs[0].filename}, line {theirs[0].lineno}" if theirs else ""
        raise InputError(f"{what} failed{where}: {type(error).__name__}: {error}") from error
    finally:
        IN_USERS_CODE.reset(token)


def label(value: object) -> str:
    """What tables call a built-in name, a reference or a user's object."""
    if isinstance(value, str):
        return split(value)[1] if is_reference(value) else value
    return str(getattr(value, "name", None) or getattr(value, "__name__", type(value).__name__))
