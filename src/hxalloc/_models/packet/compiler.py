"""Compiling the packet engine, once, with a cache on disk."""

from typing import Any

from hxalloc._models.compiled.cache import LOCK, Engine, compile_engine, source_stamp
from hxalloc._models.packet.engine.crew import advance
from hxalloc._models.packet.engine.state import Sim

_SOURCES = (
    "_models/channels.py",
    "_models/result.py",
    "_models/packet/constants.py",
    "_models/packet/engine/*.py",
)

_engines: dict[Any, Engine] = {}


def engine_for(sim: Sim) -> Engine:
    """The compiled main loop, for the width of this run's lanes."""
    stamp, lane = source_stamp(*_SOURCES), sim.state.gauges.dtype

    def run_engine(sim: Sim, work: int) -> None:
        stamp  # noqa: B018
        advance(sim, work)

    with LOCK:
        if lane not in _engines:
            _engines[lane] = compile_engine(run_engine, sim, "the packet model", seconds=30)
        return _engines[lane]
