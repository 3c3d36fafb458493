"""The ranks of a job that is being placed, and what they send."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._workloads.context import Context
from hxalloc._workloads.schema import Workload
from hxalloc._workloads.script import Script, write_script
from hxalloc._workloads.volumes import Volumes

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Ranks:
    """Users' mappings get this as `job`, and may read `ranks`, `ranks_per_node` and `traffic`."""

    script: Script
    ranks_per_node: int

    @property
    def ranks(self) -> int:
        return self.script.ranks

    @cached_property
    def volumes(self) -> Volumes:
        return Volumes.of(self.script.steps, self.ranks)

    @cached_property
    def traffic(self) -> "csr_array[np.float64]":
        """The bytes from each rank (a row) to each other."""
        return self.volumes.matrix()


def script_for(
    machine: Machine, workload: Workload | None, ranks: int, ranks_per_node: int, rng: Generator
) -> Script:
    fabric = machine.topology
    sides = fabric.sides if isinstance(fabric, HyperX) else ()
    context = Context(sides, fabric.concentration * ranks_per_node, machine.units, rng)
    return write_script(workload, ranks, context)
