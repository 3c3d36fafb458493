"""A study's results as a tidy table: a row for each run, a column for each varied key."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pandas as pd

from hxalloc._metrics.size import PARTS, parts
from hxalloc._models.result import JobResult
from hxalloc._network.machine import Machine
from hxalloc._placement.optimized import KEPT_LINEAR
from hxalloc._placement.orders import UnsuitedShape
from hxalloc._runs.runner import Outcome
from hxalloc._studies.labels import as_notes
from hxalloc._studies.sweep import Sweep, describe

_FIGURES = {
    **dict.fromkeys(("cycles", "packets"), "Int64"),
    **dict.fromkeys(("accepted_load", "network_latency", "mean_hops", "derouted_share"), "float"),
    "saturated": "boolean",
    **dict.fromkeys(("latency_p50", "latency_p99", "job_makespan"), "Int64"),
    **dict.fromkeys(("job_accepted_load", "job_network_latency"), "float"),
    "job_saturated": "boolean",
    **dict.fromkeys(("packet_latency", "fairness", "job_packet_latency", "job_fairness"), "float"),
}
_IF_TIMED = dict.fromkeys(("seconds", "job_seconds", "job_wait_share"), "float") | {
    "host": "string"
}


@dataclass(frozen=True)
class Study:
    sweep: Sweep
    outcomes: list[Outcome]
    table: pd.DataFrame

    def problems(self, status: str) -> list[str]:
        """A line for each different error among the runs that are `failed`, or `unsuited`."""
        lines = []
        for error, runs in self.table[self.table.status == status].groupby("error", sort=False):
            first = describe(self.sweep.points[runs.index[0]].labels)
            more = f" and {len(runs) - 1:,} more" if len(runs) > 1 else ""
            lines.append(f"{first}{more}: {error}")
        return lines

    @property
    def notes(self) -> list[str]:
        results = [outcome.run.result for outcome in self.outcomes if outcome.run]
        notes = Counter(note for each in results for note in as_notes(each.remarks))
        notes[KEPT_LINEAR] = sum(KEPT_LINEAR in " ".join(each.remarks) for each in results)
        return [f"in {n:,} of {len(results):,} runs, {note}" for note, n in notes.items() if n]


def results_table(sweep: Sweep, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    rows = [
        {"seed": point.scenario.seed, **point.labels, **_row(outcome, sweep.job)}
        for point, outcome in zip(sweep.points, outcomes, strict=True)
    ]
    figures = dict(_FIGURES)
    if any(row.get("seconds") is not None for row in rows):
        figures |= _IF_TIMED
    if len({tuple(row[part] for part in PARTS) for row in rows if row["status"] == "ok"}) > 1:
        figures |= dict.fromkeys(PARTS, "Int64")
    varied = [axis.name for axis in sweep.axes]
    keys = [*varied, "seed", *figures, "model", "status", "error", "run"]
    return pd.DataFrame(rows, columns=list(dict.fromkeys(keys))).astype(figures)


def _row(outcome: Outcome, job: int) -> dict[str, Any]:
    if outcome.run is None:
        status = "unsuited" if isinstance(outcome.error, UnsuitedShape) else "failed"
        return {"status": status, "error": outcome.problem, "run": ""}
    result, tables = outcome.run.result, outcome.scenario.jobs
    first = sum(table.replicas for table in tables[:job])
    return {
        **{key: x for key, x in vars(result).items() if key in (*_FIGURES, *_IF_TIMED, "model")},
        **{f"latency_{name}": value for name, value in result.latency_percentiles.items()},
        **_over_replicas(result.jobs[first : first + tables[job].replicas]),
        **parts(outcome.scenario.machine or Machine(result.machine)),
        "status": "ok",
        "error": "",
        "run": outcome.key,
    }


def _over_replicas(replicas: Sequence[JobResult]) -> dict[str, Any]:
    finished = all(each.finished and each.offered_load is None for each in replicas)
    packets = sum(each.packets for each in replicas)
    latency = sum((each.network_latency or 0) * each.packets for each in replicas)
    shares = [each.wait_share for each in replicas if each.wait_share is not None]
    waits = sum((each.packet_latency or 0) * each.packets for each in replicas)
    fairness = [each.fairness for each in replicas if each.fairness is not None]
    is_timed = finished and replicas[0].seconds is not None
    return {
        "job_seconds": max(each.seconds or 0 for each in replicas) if is_timed else None,
        "job_wait_share": fmean(shares) if shares else None,
        "job_makespan": max(each.cycles for each in replicas) if finished else None,
        "job_accepted_load": fmean(each.accepted_load for each in replicas),
        "job_network_latency": latency / packets if latency else None,
        "job_packet_latency": waits / packets if waits else None,
        "job_fairness": fmean(fairness) if fairness else None,
        "job_saturated": any(each.saturated for each in replicas),
    }
