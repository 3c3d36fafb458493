"""Decide where jobs should run on a HyperX network, and see what each choice costs.

The names in ``__all__`` and the module :mod:`hxalloc.routing` are the public API.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.3.0"

if TYPE_CHECKING:
    from hxalloc._calibrate.calibration import Calibration as Calibration
    from hxalloc._calibrate.calibration import calibrate as calibrate
    from hxalloc._discover.discovery import Discovery as Discovery
    from hxalloc._discover.discovery import discover as discover
    from hxalloc._models.result import SimulationResult as SimulationResult
    from hxalloc._network.fabric import Fabric as Fabric
    from hxalloc._network.hyperx import HyperX as HyperX
    from hxalloc._placement.place import Placement as Placement
    from hxalloc._placement.place import place as place
    from hxalloc._replay.result import Replay as Replay
    from hxalloc._replay.run import replay as replay
    from hxalloc._scenarios.analysis import Analysis as Analysis
    from hxalloc._scenarios.analysis import analyze as analyze
    from hxalloc._scenarios.simulate import simulate as simulate
    from hxalloc._studies.compare import compare as compare
    from hxalloc._studies.comparison import Comparison as Comparison
    from hxalloc._studies.curve.result import Curves as Curves
    from hxalloc._studies.curve.run import curve as curve
    from hxalloc._studies.paper.reproduction import Reproduction as Reproduction
    from hxalloc._studies.paper.run import paper as paper
    from hxalloc._studies.study import study as study
    from hxalloc._support.errors import InputError as InputError
    from hxalloc._support.errors import SimulationError as SimulationError
    from hxalloc._workloads.pattern import Pattern as Pattern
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
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> object:
        if name == "routing":
            return import_module("hxalloc.routing")
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"hxalloc.{module}"), name)
        raise AttributeError(f"module 'hxalloc' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__", "routing"]
