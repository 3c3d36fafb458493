"""Run experiments in one batch, and read makespans and relative speeds from the runs."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from hxalloc._models.run import Progress
from hxalloc._runs.runner import run_all
from hxalloc._studies.paper.experiments import Experiment
from hxalloc._studies.sweep import expand
from hxalloc._studies.table import Study, results_table


@dataclass(frozen=True)
class Measurements:
    studies: dict[Experiment, Study]

    def has(self, experiments: Iterable[Experiment]) -> bool:
        """Whether every run of these experiments ended well."""
        return all((self.studies[each].table.status == "ok").all() for each in experiments)

    def makespans(self, experiment: Experiment) -> pd.DataFrame:
        """Cycles until the last replica ends: a row per (workload, seed), a column per strategy."""
        runs = self.studies[experiment].table
        cycles = runs.pivot(index=["workload", "seed"], columns="strategy", values="job_makespan")
        return cycles.reindex(columns=runs.strategy.unique()).astype(float)

    def speeds(self, experiment: Experiment) -> pd.DataFrame:
        """A row of Table 3 or 4 for each seed."""
        return relative_speeds(self.makespans(experiment)).groupby("seed").mean()

    def runs(self) -> pd.DataFrame:
        """A row for each run of each study."""
        tables = [
            pd.DataFrame({"study": each.name, **_setting(each), **study.table})
            for each, study in self.studies.items()
        ]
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


def relative_speeds(makespans: pd.DataFrame) -> pd.DataFrame:
    """Diagonal's makespan divided by each strategy's."""
    return makespans.rdiv(makespans["diagonal"], axis="index")


def _setting(experiment: Experiment) -> dict[str, object]:
    return {key: value for key, value in vars(experiment).items() if key != "workloads"}


def run_studies(
    documents: Sequence[Mapping[str, Any]],
    *,
    store: Path | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> list[Study]:
    """As one batch, so that the longest runs start first and a shared run happens once."""
    sweeps = [expand(document, Path(), None) for document in documents]
    scenarios = (point.scenario for sweep in sweeps for point in sweep.points)
    outcomes = iter(
        run_all(scenarios, store=store, executor=executor, workers=workers, progress=progress)
    )
    shares = [(sweep, list(islice(outcomes, len(sweep.points)))) for sweep in sweeps]
    return [Study(sweep, share, results_table(sweep, share)) for sweep, share in shares]
