"""Run experiments in one batch, and read makespans, speeds and the paper's tables from the runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from hxalloc._runs.runner import run_all
from hxalloc._studies.paper import published
from hxalloc._studies.paper.experiments import Experiment
from hxalloc._studies.paper.published import ROW_KEYS, STRATEGIES
from hxalloc._studies.sweep import expand
from hxalloc._studies.table import Study, results_table


class Peak(NamedTuple):
    """Diagonal's largest speed-up over any strategy in any kernel, with 64-rank jobs."""

    replicas: int
    speedup: float
    kernel: str
    over: str
    paper_speedup: float
    paper_kernel: str


@dataclass(frozen=True)
class Measurements:
    studies: dict[Experiment, Study]

    @classmethod
    def take(cls, documents: Mapping[Experiment, Mapping[str, Any]], **where: Any) -> Self:
        """In one call of `run_all`, so that the longest runs start first and none runs twice."""
        sweeps = {each: expand(document, Path(), None) for each, document in documents.items()}
        scenarios = (point.scenario for sweep in sweeps.values() for point in sweep.points)
        outcomes, studies = iter(run_all(scenarios, **where)), {}
        for experiment, sweep in sweeps.items():
            share = list(islice(outcomes, len(sweep.points)))
            studies[experiment] = Study(sweep, share, results_table(sweep, share))
        return cls(studies)

    def has(self, experiments: Iterable[Experiment]) -> bool:
        """Whether every run of these experiments ended well."""
        return all((self.studies[each].table.status == "ok").all() for each in experiments)

    def makespans(self, experiment: Experiment) -> pd.DataFrame:
        """Cycles until the last replica ends: a row per (workload, seed), a column per strategy."""
        runs = self.studies[experiment].table
        cycles = runs.pivot(index=["workload", "seed"], columns="strategy", values="job_makespan")
        return cycles.reindex(columns=runs.strategy.unique()).astype(float)

    def speeds(self, *experiments: Experiment) -> pd.DataFrame:
        """Diagonal's makespan divided by each strategy's: the mean of each seed's runs."""
        cycles = pd.concat(map(self.makespans, experiments))
        return cycles.rdiv(cycles["diagonal"], axis="index").groupby("seed").mean()

    def table(self, experiments: Sequence[Experiment]) -> pd.DataFrame:
        """A row for each experiment, in the form of Tables 3 and 4."""
        rows = [
            {
                "table": 4 if each.background else 3,
                "ranks": each.ranks,
                "occupancy": each.occupancy,
                **self.speeds(each).mean(),
            }
            for each in experiments
        ]
        kinds = dict.fromkeys(ROW_KEYS, "Int64") | dict.fromkeys(STRATEGIES, "float64")
        return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)

    def peak(self, experiment: Experiment) -> Peak:
        cycles = self.makespans(experiment).groupby("workload").mean()
        speedups = cycles.drop(columns="diagonal").div(cycles["diagonal"], axis="index")
        kernel, over = str(speedups.max(axis="columns").idxmax()), str(speedups.max().idxmax())
        papers = published.PEAKS[experiment.replicas]
        return Peak(experiment.replicas, float(speedups[over][kernel]), kernel, over, *papers)

    def runs(self) -> pd.DataFrame:
        """A row for each run of each study."""
        tables = []
        for each, study in self.studies.items():
            setting = {key: value for key, value in vars(each).items() if key != "workloads"}
            tables.append(pd.DataFrame({"study": each.name, **setting, **study.table}))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["study"])

    def failures(self) -> list[str]:
        return [
            f"{each.name}, {problem}"
            for each, study in self.studies.items()
            for problem in study.problems("failed")
        ]

    def cost(self) -> dict[str, float]:
        """How many different runs there are, how many were stored already, and their CPU time."""
        outcomes = {each.key: each for study in self.studies.values() for each in study.outcomes}
        return {
            "runs": len(outcomes),
            "reused": sum(each.reused for each in outcomes.values()),
            "cpu_seconds": sum(each.run.cpu_seconds for each in outcomes.values() if each.run),
        }
