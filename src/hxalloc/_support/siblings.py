"""A user's file imports the modules beside it, though another folder has some of the same names.

Each folder becomes a package of its own, and its code gets an `__import__` that looks there.
"""

import builtins
import importlib
import sys
from collections.abc import Sequence
from functools import cache, partial
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from hxalloc._support.fingerprint import LIBRARY_FOLDERS

_PREFIX = "hxalloc_folder_"


@cache
def builtins_for(folder: Path) -> dict[str, Any]:
    """The `__builtins__` of the code in a folder."""
    package = ModuleType(_PREFIX + sha256(bytes(folder)).hexdigest()[:16])
    package.__path__ = [str(folder)]
    sys.modules.setdefault(package.__name__, package)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # for `pickle`, which takes no `__import__`
    return vars(builtins) | {"__import__": partial(_import, package.__name__, folder)}


def _import(
    package: str,
    folder: Path,
    name: str,
    globals: Any = None,
    locals: Any = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> ModuleType:
    top = name.partition(".")[0]
    if not level and _is_beside(package, folder, top):
        module = __import__(f"{package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{package}.{top}"]
    module = __import__(name, globals, locals, fromlist, level)
    return _importlib_for(package, folder) if module is importlib else module


def _importlib_for(own: str, folder: Path) -> ModuleType:
    """The real `import_module` would pass by the folder's `__import__`."""

    def import_module(name: str, package: str | None = None) -> ModuleType:
        is_own = _is_beside(own, folder, name.partition(".")[0])
        return importlib.import_module(f"{own}.{name}" if is_own else name, package)

    stand_in = ModuleType("importlib")
    vars(stand_in).update(import_module=import_module, __getattr__=partial(getattr, importlib))
    return stand_in


def _is_beside(package: str, folder: Path, name: str) -> bool:
    """Installed libraries come first, and a module that the caller has imported is shared."""
    if f"{package}.{name}" in sys.modules:
        return True
    if name in ("", "hxalloc") or name in sys.stdlib_module_names:
        return False
    own = PathFinder.find_spec(name, [str(folder)])
    if own is None or PathFinder.find_spec(name, list(LIBRARY_FOLDERS)):
        return False
    if own.origin is None:  # a plain folder yields to any module, as in Python
        other = PathFinder.find_spec(name)
        return other is None or other.origin is None
    loaded = getattr(sys.modules.get(name), "__file__", None)
    return loaded is None or Path(loaded).resolve() != Path(own.origin).resolve()


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PREFIX) else None
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        [folder] = sys.modules[self.name.partition(".")[0]].__path__
        vars(module)["__builtins__"] = builtins_for(Path(folder))
        super().exec_module(module)
