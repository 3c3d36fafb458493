"""A digest of a user's function that changes with anything that it can reach.

It follows code, defaults, closures and the globals that the code names, into the user's other
functions, classes and modules. Installed libraries count by name and version. Line numbers and
addresses do not count, so the digest is the same in the next process. Code that a function finds
only while it runs cannot be followed, so such a function never has the same digest twice.
"""

import dis
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from inspect import getattr_static
from operator import attrgetter
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from uuid import uuid4

LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)
NOT_THE_USERS = (*LIBRARY_FOLDERS, str(Path(__file__).parents[1]))
_BOOKKEEPING = {
    *("__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__"),
    *("__dict__", "__firstlineno__", "__module__", "__slotnames__", "__weakref__", "_abc_impl"),
    *("__dataclass_fields__", "__dataclass_params__", "__doc__", "__warningregistry__"),
    *("__name__", "__package__"),
}
_IMPORTERS = ("import_module", "__import__")
_LOADERS = (*_IMPORTERS, "exec", "exec_module", "load_module", "run_module", "run_path")


def fingerprint(value: object) -> str:
    digest = sha256()
    seen: dict[int, tuple[int, object]] = {}  # holds each object, so that no id is used twice
    pending = [value]
    while pending:
        item = pending.pop()
        if item is None or type(item) in (bool, int, float, complex, str, bytes):
            token = item if isinstance(item, bytes) else ascii(item).encode()
        elif id(item) in seen:
            token = b"again %d" % seen[id(item)][0]
        else:
            if not isinstance(item, tuple | frozenset | CodeType):  # shared at the compiler's whim
                seen[id(item)] = len(seen), item
            parts = _parts(item)
            pending += parts
            token = b"%d parts" % len(parts)
        digest.update(b"%b %d %b" % (type(item).__name__.encode(), len(token), token))
    return digest.hexdigest()


def _parts(item: Any) -> list[Any]:
    """What an object's behaviour depends on."""
    if type(item) in (tuple, list):
        return list(item)
    if type(item) is dict:
        return list(item.items())
    if isinstance(item, set | frozenset):
        return sorted(item, key=repr)
    if isinstance(item, CodeType):
        arguments = item.co_argcount, item.co_kwonlyargcount, item.co_varnames
        return [item.co_code, item.co_consts, item.co_names, item.co_exceptiontable, arguments]
    if isinstance(item, FunctionType):
        return _function_parts(item)
    if isinstance(item, ModuleType):
        return [_release(item.__name__)] if _is_library(item) else _members(vars(item))
    if isinstance(item, type):
        if _is_library(sys.modules.get(item.__module__)):
            return [_release(item.__module__), item.__qualname__]
        return [item.__qualname__, item.__bases__, _members(vars(item))]
    return _instance_parts(item)


def _function_parts(function: FunctionType) -> list[Any]:
    bound = [function.__closure__, function.__defaults__, function.__kwdefaults__]
    if function.__code__.co_filename.startswith((*NOT_THE_USERS, "<frozen")):
        return [_release(function.__module__ or ""), function.__qualname__, *bound]
    return [function.__code__, *bound, vars(function), *_named(function, function.__code__)]


def _named(function: FunctionType, code: CodeType) -> Iterator[object]:
    """The globals that code reads and the modules that it imports."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    importer = attrgetter("__builtins__")(function)["__import__"]  # a file has its folder's own
    for at, instruction in enumerate(instructions):
        name = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield function.__globals__.get(name)
        elif instruction.opname == "IMPORT_NAME":
            level, names = (each.argval for each in instructions[at - 2 : at])
            with suppress(Exception):  # the run itself reports what cannot be imported
                yield importer(name, function.__globals__, None, names, level)
        elif isinstance(name, CodeType):
            yield from _named(function, name)
        if (loader := _loader(function, instruction)) is None:
            continue
        module = _only_argument(function, instructions[at + 1 :])
        if loader in _IMPORTERS and isinstance(module, str):
            with suppress(Exception):
                yield importer(module)
        else:
            yield uuid4().bytes


def _loader(function: FunctionType, instruction: dis.Instruction) -> str | None:
    """Which of Python's ways to load code it names, if any, be it under another name."""
    if instruction.opcode not in dis.hasname:
        return None
    name = instruction.argval
    if isinstance(value := function.__globals__.get(name), FunctionType):
        name = value.__name__
    return name if name in _LOADERS else None


def _only_argument(function: FunctionType, following: list[dis.Instruction]) -> object:
    """Of a call, if it is a constant or a global."""
    first, *rest = (each for each in following if each.opname not in ("PUSH_NULL", "PRECALL"))
    if not (rest and rest[0].opname == "CALL" and rest[0].arg == 1):
        return None
    if first.opname == "LOAD_GLOBAL":
        return function.__globals__.get(first.argval)
    return first.argval if first.opname == "LOAD_CONST" else None


def _instance_parts(item: Any) -> list[Any]:
    if isinstance(item, CellType):
        with suppress(ValueError):  # not yet assigned
            return [item.cell_contents]
    if isinstance(item, MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, property):
        return [item.fget]
    if isinstance(item, cached_property):
        return [item.func]
    is_wrapper = getattr_static(item, "__wrapped__", None) is not None
    if is_wrapper and _is_library(sys.modules.get(type(item).__module__)):
        return [type(item), item.__wrapped__]  # Numba, caches, static and class methods
    try:
        state = item.__reduce_ex__(4)
    except Exception:  # locks, open files and the like have no state to tell
        return [type(item), dict(item) if isinstance(item, Mapping) else None]
    if isinstance(state, str):
        return [state]
    return [type(item), *(list(part) if isinstance(part, Iterator) else part for part in state)]


def _members(namespace: Mapping[str, Any]) -> list[Any]:
    return [pair for pair in namespace.items() if pair[0] not in _BOOKKEEPING]


def _is_library(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    if file := getattr(module, "__file__", None):
        return str(file).startswith(NOT_THE_USERS)
    return module.__name__.partition(".")[0] in sys.stdlib_module_names


def _release(module: str) -> str:
    package = sys.modules.get(module.partition(".")[0])
    return f"{module} {getattr(package, '__dict__', {}).get('__version__', '')}"
