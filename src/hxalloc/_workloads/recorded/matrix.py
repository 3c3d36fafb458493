"""How much each rank sent to each other, from a CSV or from Open MPI's monitoring files.

`matrix_csv` and `open_mpi` describe the formats, and `text` the limits of a file.
All the bytes of a matrix may add up to 10^18.
"""

from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError, blame
from hxalloc._workloads.recorded.cells import FORM
from hxalloc._workloads.recorded.matrix_csv import read_rows
from hxalloc._workloads.recorded.open_mpi import find_run, is_joined, read_joined, read_run

MAX_TOTAL = 10**18


@dataclass(frozen=True, eq=False)
class TrafficMatrix:
    """One entry for each pair with any bytes or messages, sorted by source, then destination."""

    ranks: int
    sources: Ints
    destinations: Ints
    bytes: Ints
    messages: Ints


def read_matrix(path: Path, ranks: int | None = None) -> TrafficMatrix:
    """Read a CSV, a folder of monitoring files, or the `DIR/prof` that `mpirun` was given.

    With `ranks`, a line that names a rank past those is refused.
    """
    remedy = (
        "monitoring misses persistent and one-sided messages, and `hxalloc record` follows more"
    )
    if files := find_run(path):
        recorded, rows = read_run(files, ranks)
    elif is_joined(path):
        with blame(path):
            recorded, rows = read_joined(path, ranks)
    else:
        with blame(path):
            rows = np.fromiter(chain.from_iterable(read_rows(path, ranks)), np.int64).reshape(-1, 4)
        recorded, remedy = int(rows[:, :2].max(initial=0)) + 1, FORM
    if not rows[:, 2:].any():
        raise InputError(f"{path}: it has no traffic; {remedy}")
    if rows[:, 2:].sum(axis=0, dtype=np.float64).max() > MAX_TOTAL:
        raise InputError(f"{path}: its sum is past the limit of {MAX_TOTAL:.0e}; scale it down")
    return _summed(recorded, rows[rows[:, 2:].any(axis=1)])


def _summed(ranks: int, rows: Ints) -> TrafficMatrix:
    pairs, entries = np.unique(rows[:, 0] * ranks + rows[:, 1], return_inverse=True)
    sizes, messages = np.zeros((2, len(pairs)), np.int64)
    np.add.at(sizes, entries, rows[:, 2])
    np.add.at(messages, entries, rows[:, 3])
    return TrafficMatrix(ranks, pairs // ranks, pairs % ranks, sizes, messages)
