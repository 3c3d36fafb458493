"""A study's runs pooled over seeds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan, nan

import pandas as pd

from hxalloc._metrics.size import PARTS
from hxalloc._models.result import model_text
from hxalloc._reports.columns import Column
from hxalloc._runs.runner import Outcome
from hxalloc._runs.statistics import Estimate, mean_interval
from hxalloc._studies.labels import Label
from hxalloc._studies.table import Study
from hxalloc._support.units import time_unit


@dataclass(frozen=True)
class Measure:
    column: str
    name: str
    unit: str
    decimals: int
    scale: float = 1
    """What the column holds for one of the unit."""
    is_share: bool = False


_SECONDS = "job_seconds"
MAKESPAN = Measure("job_makespan", "makespan", "cycles", 0)
THROUGHPUT = Measure("job_accepted_load", "accepted load", "flits/cycle/endpoint", 3, is_share=True)
LATENCY = Measure("job_network_latency", "network latency", "cycles", 1)
PACKET_LATENCY = Measure("job_packet_latency", "packet latency", "cycles", 1)
FAIRNESS = Measure("job_fairness", "fairness", "Jain's index", 2, is_share=True)


@dataclass(frozen=True)
class Cell:
    """The runs that differ only in their seed."""

    labels: dict[str, Label]
    """Of the first."""
    estimates: dict[Measure, Estimate]
    saturated: bool
    """In most of the runs."""
    runs: Sequence[Outcome] = ()
    knee: float | None = None
    """The load past which its line's latency has no bound, where that has been searched for."""

    @property
    def told_by(self) -> str:
        results = [each.unwrap().result for each in self.runs]
        return " or ".join(dict.fromkeys(model_text(each.model, each.host) for each in results))


class Summary:
    def __init__(self, study: Study) -> None:
        points, runs = study.sweep.points, study.table[study.table.status == "ok"]
        self.axes = [a for a in study.sweep.axes if a.name != "seed" and len(a.labels) > 1]
        self.measures = _measures(runs)
        groups: dict[tuple[Label, ...], list[int]] = defaultdict(list)
        for row in runs.index:
            groups[tuple(points[row].labels[axis.name] for axis in self.axes)].append(row)
        samples = {
            each: study.table[each.column].to_numpy(float, na_value=nan) / each.scale
            for each in self.measures
        }
        saturated = study.table.job_saturated.to_numpy(bool, na_value=False)
        self.cells = [
            Cell(
                points[rows[0]].labels,
                {measure: mean_interval(values[rows]) for measure, values in samples.items()},
                bool(saturated[rows].mean() >= 0.5),
                [study.outcomes[row] for row in rows],
            )
            for rows in groups.values()
        ]
        firsts = runs.loc[[rows[0] for rows in groups.values()]]
        self._parts = {part: firsts[part] for part in PARTS if "ports" in runs}
        self.models = list(dict.fromkeys(cell.told_by for cell in self.cells))
        self.has_intervals = any(len(cell.runs) > 1 for cell in self.cells)

    @property
    def legend(self) -> str:
        is_timed = any(each.column == _SECONDS for each in self.measures)
        facts = [f"By the {', and by the '.join(self.models)}"]
        if LATENCY in self.measures or MAKESPAN in self.measures:
            facts.append(f"{'latencies' if is_timed else 'times'} are cycles")
        if self.has_intervals:
            facts.append("± is the 95% confidence interval over seeds")
        if self._parts:
            facts.append("wires are cables between switches, and ports include the nodes'")
        return f"{'; '.join(facts)}."

    @property
    def columns(self) -> list[Column]:
        cells = self.cells
        columns = [
            Column(a.name, [a.text(c.labels[a.name]) for c in cells], "<") for a in self.axes
        ]
        columns += [
            Column(part, [f"{n:,}" for n in counts]) for part, counts in self._parts.items()
        ]
        for measure in self.measures:
            unit = f" ({measure.unit})" * (measure.column == _SECONDS)
            columns.append(Column(measure.name + unit, [_text(cell, measure) for cell in cells]))
        columns.append(Column("seeds", [str(len(cell.runs)) for cell in cells]))
        asked = [axis.name for axis in self.axes if axis.path[-1] in ("model", "exact", "host")]
        pairs = {(tuple(cell.labels[name] for name in asked), cell.told_by) for cell in cells}
        if len(pairs) > len(dict(pairs)):  # the varied keys do not tell the models apart
            columns.append(Column("by", [cell.told_by for cell in cells]))
        return columns


def _text(cell: Cell, measure: Measure) -> str:
    estimate, style = cell.estimates[measure], f",.{measure.decimals}f"
    if isnan(estimate.mean):
        return "-"
    text = f"{estimate.mean:{style}}"
    text += "" if isnan(estimate.margin) else f" ± {estimate.margin:{style}}"
    return f"saturated at {text}" if cell.saturated and measure is THROUGHPUT else text


def _measures(runs: pd.DataFrame) -> list[Measure]:
    ended = runs[MAKESPAN.column].notna()
    measures = [MAKESPAN] if ended.any() else []
    if ended.any() and _SECONDS in runs and runs[_SECONDS][ended].notna().all():
        scale, unit = time_unit(runs[_SECONDS].min())
        measures = [Measure(_SECONDS, "time", unit, 2, scale)]
    measures += [LATENCY] if ended.all() else [LATENCY, PACKET_LATENCY, THROUGHPUT, FAIRNESS]
    return [each for each in measures if runs[each.column].notna().any()]  # flows have no latency
