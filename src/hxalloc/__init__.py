"""Decide where jobs should run on a HyperX network, and see what each choice costs.

The names in ``__all__`` and the module :mod:`hxalloc.routing` are the public API.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "HyperX": "_topology",
    "InputError": "_errors",
    "SimulationError": "_errors",
    "Pattern": "_workloads.pattern",
    "SimulationResult": "_simulation.result",
    "simulate": "_simulation.run",
    "analyze": "_analysis",
    "compare": "_studies.compare",
    "study": "_studies.study",
    "paper": "_studies.paper",
    "place": "_operations.place",
    "discover": "_operations.discover",
    "replay": "_operations.replay",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hxalloc' has no attribute {name!r}")
    return getattr(import_module(f"hxalloc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
