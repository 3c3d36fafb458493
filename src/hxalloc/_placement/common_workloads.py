"""What a job is taken to send when nobody says: the patterns that parallel programs are made of."""

from functools import lru_cache
from typing import Any

import numpy as np

from hxalloc._placement.link_table import Forwarding
from hxalloc._placement.load_model import LoadModel
from hxalloc._placement.rounds import Rounds
from hxalloc._support.arrays import Ints
from hxalloc._support.units import Units
from hxalloc._workloads import schema
from hxalloc._workloads.kernels import write_script
from hxalloc._workloads.pattern import Context
from hxalloc._workloads.stencil import squarest_grid

_FLOWS = 30_000


def common_workloads(nodes: int) -> dict[str, schema.Workload]:
    """For one rank on each node."""
    rows, columns = squarest_grid(nodes)
    tables: dict[str, dict[str, Any]] = {
        "all-to-all": {"kind": "all-to-all"},
        "all-reduce": {"kind": "all-reduce", "packets": 128},
        "ring": {"kind": "ring-all-reduce", "packets": nodes},
        "stencil": {"kind": "stencil", "packets": 16},
        "transposes": {
            "kind": "phases",
            "phases": [
                {
                    "kind": "all-to-all",
                    "rounds": -(-64 // size),
                    "group_size": size,
                    "group_stride": stride,
                }
                for size, stride in ((columns, 1), (rows, columns))
            ],
        },
        "uniform": {"kind": "uniform", "packets": 64},
    }
    return {name: schema.KINDS[table["kind"]].parse(table) for name, table in tables.items()}


def common_model(forwarding: Forwarding, placements: list[Ints], free: Ints) -> LoadModel | None:
    """The score for these placements of one job and others nearby. None if the job is too large."""
    table = forwarding.table_around(placements, free)
    return None if table is None else LoadModel(table, common_rounds(len(placements[0])))


@lru_cache(maxsize=64)
def common_rounds(nodes: int) -> Rounds:
    context = Context((), 1, Units(), np.random.default_rng(0))
    each = {
        name: Rounds.of(write_script(workload, nodes, context), np.arange(nodes), _FLOWS)
        for name, workload in common_workloads(nodes).items()
    }
    # Irregular traffic is uniform only on average. Its busiest links carry about twice that.
    each["uniform"].load[:] *= 2
    return Rounds.joined(list(each.values()))


@lru_cache(maxsize=256)
def common_rounds_in_blocks(sizes: tuple[int, ...]) -> Rounds:
    """Far fewer flows, for as long as blocks of so many consecutive nodes each share a switch."""
    blocks = np.arange(len(sizes)).repeat(sizes)
    return common_rounds(len(blocks)).merged(blocks, blocks)
