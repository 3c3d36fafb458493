"""The ranks of a job that is being placed, and what they send."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from hxalloc._models.host import host_for
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._workloads.kernels import write_script
from hxalloc._workloads.pattern import Context
from hxalloc._workloads.schema import Workload
from hxalloc._workloads.script import Script
from hxalloc._workloads.volumes import Volumes

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_RANKS = 1 << 22


@dataclass(frozen=True)
class Ranks:
    """Users' mappings get this as `job`, and may read `ranks`, `ranks_per_node` and `traffic`."""

    script: Script
    ranks_per_node: int
    together: bool | None = None
    """Whether each node's ranks must be consecutive. By default they must on GPUs, for torchrun."""

    @property
    def stay_together(self) -> bool:
        return self.script.on_gpus if self.together is None else self.together

    @property
    def ranks(self) -> int:
        return self.script.ranks

    @cached_property
    def volumes(self) -> Volumes:
        return Volumes.of(self.script)

    @cached_property
    def traffic(self) -> "csr_array[np.float64]":
        """The bytes from each rank (a row) to each other."""
        return self.volumes.matrix()


def script_for(
    machine: Machine, workload: Workload | None, ranks: int, ranks_per_node: int, rng: Generator
) -> Script:
    fabric = machine.topology
    sides = fabric.sides if isinstance(fabric, HyperX) else ()
    on_gpus = workload is not None and workload.on_gpus
    host = host_for(machine.hardware, on_gpus)
    per_switch = machine.nodes_per_switch * ranks_per_node
    rails = ranks_per_node if machine.has_several_adapters else 1
    eager_bytes = host.figures.eager_bytes
    context = Context(sides, per_switch, machine.units, rng, host.name, rails, eager_bytes)
    return replace(write_script(workload, ranks, context), on_gpus=on_gpus)


def usual_ranks_per_node(machine: Machine, workload: Workload) -> int:
    """If neither the user nor the workload says. GPUs mostly have an adapter each."""
    return int(np.diff(machine.adapters.firsts).max()) if workload.on_gpus else 1
