"""Decide where jobs should run on a HyperX network, and see what each choice costs.

The names in ``__all__`` and the module :mod:`hxalloc.routing` are the public API.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"

__all__ = [
    "Analysis",
    "Calibration",
    "Comparison",
    "Curves",
    "Discovery",
    "Fabric",
    "HyperX",
    "InputError",
    "Pattern",
    "Placement",
    "Replay",
    "Reproduction",
    "SimulationError",
    "SimulationResult",
    "analyze",
    "calibrate",
    "compare",
    "curve",
    "discover",
    "paper",
    "place",
    "replay",
    "simulate",
    "study",
]

if TYPE_CHECKING:
    from hxalloc._calibrate.calibration import Calibration, calibrate
    from hxalloc._discover.discovery import Discovery, discover
    from hxalloc._models.result import SimulationResult
    from hxalloc._network.fabric import Fabric
    from hxalloc._network.hyperx import HyperX
    from hxalloc._placement.place import Placement, place
    from hxalloc._replay.result import Replay
    from hxalloc._replay.run import replay
    from hxalloc._scenarios.analysis import Analysis, analyze
    from hxalloc._scenarios.simulate import simulate
    from hxalloc._studies.compare import compare
    from hxalloc._studies.comparison import Comparison
    from hxalloc._studies.curve.result import Curves
    from hxalloc._studies.curve.run import curve
    from hxalloc._studies.paper.reproduction import Reproduction
    from hxalloc._studies.paper.run import paper
    from hxalloc._studies.study import study
    from hxalloc._support.errors import InputError, SimulationError
    from hxalloc._workloads.pattern import Pattern
else:
    # The same names, imported on first use, so that the command line starts at once.
    _HOMES = {
        "_scenarios.analysis": ["Analysis", "analyze"],
        "_support.errors": ["InputError", "SimulationError"],
        "_calibrate.calibration": ["Calibration", "calibrate"],
        "_discover.discovery": ["Discovery", "discover"],
        "_placement.place": ["Placement", "place"],
        "_replay.result": ["Replay"],
        "_replay.run": ["replay"],
        "_models.result": ["SimulationResult"],
        "_scenarios.simulate": ["simulate"],
        "_studies.compare": ["compare"],
        "_studies.comparison": ["Comparison"],
        "_studies.curve.result": ["Curves"],
        "_studies.curve.run": ["curve"],
        "_studies.paper.reproduction": ["Reproduction"],
        "_studies.paper.run": ["paper"],
        "_studies.study": ["study"],
        "_network.fabric": ["Fabric"],
        "_network.hyperx": ["HyperX"],
        "_workloads.pattern": ["Pattern"],
    }

    def __getattr__(name: str) -> object:
        if name == "routing":
            return import_module("hxalloc.routing")
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"hxalloc.{module}"), name)
        raise AttributeError(f"module 'hxalloc' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__", "routing"]
