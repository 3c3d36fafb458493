"""Tables 3 and 4, their distance from the paper's, and the peak speed-ups of Lesson 2."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from hxalloc._studies.paper import published
from hxalloc._studies.paper.experiments import PEAKS, Experiment
from hxalloc._studies.paper.measurements import Measurements
from hxalloc._studies.paper.published import ROW_KEYS, STRATEGIES


class Peak(NamedTuple):
    """Diagonal's largest speed-up over any strategy in any kernel, with 64-rank jobs."""

    replicas: int
    speedup: float
    kernel: str
    over: str
    paper_speedup: float
    paper_kernel: str


def speed_table(measured: Measurements, experiments: Sequence[Experiment]) -> pd.DataFrame:
    """A row for each experiment, in the form of the paper's tables."""
    rows = [
        {
            "table": 4 if each.background else 3,
            "ranks": each.ranks,
            "occupancy": each.occupancy,
            **measured.speeds(each).mean(),
        }
        for each in experiments
    ]
    kinds = dict.fromkeys(ROW_KEYS, "Int64") | dict.fromkeys(STRATEGIES, "float64")
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)


def papers_rows(ours: pd.DataFrame) -> pd.DataFrame:
    """The published row for each of ours."""
    return ours[ROW_KEYS].merge(published.tables(), how="left")


def gaps(ours: pd.DataFrame) -> dict[int, float]:
    """The mean absolute gap by table. Diagonal's cells, 1 by definition, do not count."""
    others = [name for name in STRATEGIES if name != "diagonal"]
    cells = (ours[others] - papers_rows(ours)[others]).abs()
    return {
        int(table): float(pd.Series(cells[ours.table == table].to_numpy().ravel()).mean())
        for table in ours.table.unique()
    }


def peaks(measured: Measurements) -> list[Peak]:
    found = []
    for experiment in PEAKS:
        cycles = measured.makespans(experiment).groupby("workload").mean()
        speedups = cycles.drop(columns="diagonal").div(cycles["diagonal"], axis="index")
        kernel, over = str(speedups.max(axis="columns").idxmax()), str(speedups.max().idxmax())
        replicas = experiment.replicas
        found.append(
            Peak(replicas, float(speedups[over][kernel]), kernel, over, *published.PEAKS[replicas])
        )
    return found
