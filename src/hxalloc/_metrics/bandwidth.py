"""The part of a machine that decides a job's bandwidths and distances."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hxalloc._metrics.routes import IntactRoutes, Routes
from hxalloc._network.fabric import Fabric
from hxalloc._network.hyperx import HyperX
from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError
from hxalloc._support.units import Units

MAX_LINKS = 1 << 25
"""Cables in the part of a machine that a job spans. 256x256 and 64x64x64 fit whole."""

_USUAL_GBPS = Units().link_gbps


@dataclass(frozen=True)
class Footprint:
    """All that a job's metrics depend on. Jobs of one shape have equal footprints."""

    fabric: Fabric
    switches: tuple[int, ...]
    counts: tuple[int, ...]
    link_gbps: float = _USUAL_GBPS

    @classmethod
    def of(cls, fabric: Fabric, endpoints: ArrayLike, link_gbps: float = _USUAL_GBPS) -> Self:
        switches, counts = np.unique(fabric.switch_of(endpoints), return_counts=True)
        if len(switches) < 2:
            return cls(HyperX([1]), (0,) * len(switches), tuple(counts.tolist()))
        if isinstance(fabric, HyperX) and fabric.has_like_lines and not fabric.failed_switches:
            fabric, switches = _spanned(fabric, switches)
        return cls(fabric, tuple(switches.tolist()), tuple(counts.tolist()), link_gbps)

    def routes(self) -> Routes | None:
        """None if the job needs no link."""
        if len(self.switches) < 2:
            return None
        if self.fabric.wires > MAX_LINKS:
            raise InputError(
                f"the job spans {self.fabric.wires:,} cables, and metrics are limited to "
                f"{MAX_LINKS:,}; use a smaller machine or a more compact job"
            )
        fabric, weights = self.fabric, np.zeros(self.fabric.switches)
        weights.put(self.switches, self.counts)
        is_plain = isinstance(fabric, HyperX) and fabric.has_like_lines and not fabric.is_damaged
        # The closed form's work doubles with each dimension; a search's grows with the job.
        is_closed = is_plain and 2**fabric.diameter <= 64 * len(self.switches)
        return (IntactRoutes if is_closed else Routes)(fabric, weights, self.link_gbps)


def _spanned(fabric: HyperX, switches: Ints) -> tuple[HyperX, Ints]:
    """Minimal paths stay among the coordinates that a job uses, unless a cable there has failed."""
    coordinates, axes = fabric.coordinates(switches), np.arange(fabric.dimensions)
    used = np.zeros((fabric.dimensions, max(fabric.sides)), bool)
    used[axes, coordinates] = True
    if used[axes, fabric.coordinates(fabric.severed)].all(axis=(1, 2)).any():
        return fabric, switches
    sides, renumbered = used.sum(axis=1), used.cumsum(axis=1)[axes, coordinates] - 1
    smaller = HyperX(sides[sides > 1], 1)
    return smaller, smaller.switch_at(renumbered[:, sides > 1])
