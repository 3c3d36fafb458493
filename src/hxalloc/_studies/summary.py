"""A study's runs pooled over seeds."""

from collections import defaultdict
from dataclasses import dataclass
from math import isnan

import numpy as np
import pandas as pd

from hxalloc._metrics.size import PARTS
from hxalloc._models.result import model_text
from hxalloc._runs.runner import Outcome
from hxalloc._runs.statistics import Estimate, mean_interval
from hxalloc._studies.labels import Label
from hxalloc._studies.sweep import Axis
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

    def title(self, between: str) -> str:
        return f"{self.name}{between}({self.unit})"

    def text(self, estimate: Estimate) -> str:
        if isnan(estimate.mean):
            return "-"
        margin = "" if isnan(estimate.margin) else f" ± {estimate.margin:,.{self.decimals}f}"
        return f"{estimate.mean:,.{self.decimals}f}{margin}"


_SECONDS = "job_seconds"
MAKESPAN = Measure("job_makespan", "makespan", "cycles", 0)
THROUGHPUT = Measure("job_accepted_load", "accepted load", "flits/cycle/endpoint", 3)
LATENCY = Measure("job_network_latency", "network latency", "cycles", 1)
PACKET_LATENCY = Measure("job_packet_latency", "packet latency", "cycles", 1)
FAIRNESS = Measure("job_fairness", "fairness", "Jain's index", 2)


@dataclass(frozen=True)
class Cell:
    """The runs that differ only in their seed."""

    labels: dict[str, Label]
    """Of the first."""
    estimates: dict[Measure, Estimate]
    seeds: int
    saturated: bool
    """In most of the runs."""
    first: Outcome
    told_by: str
    parts: dict[str, int]
    """Of its machine; empty unless the study's machines differ in them."""


@dataclass(frozen=True)
class Summary:
    axes: list[Axis]
    """The keys that take several values, but for the seed."""
    measures: list[Measure]
    cells: list[Cell]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(cell.told_by for cell in self.cells))

    @property
    def legend(self) -> str:
        is_timed = any(each.column == _SECONDS for each in self.measures)
        facts = [f"By the {', and by the '.join(self.models)}"]
        if LATENCY in self.measures or MAKESPAN in self.measures:
            facts.append(f"{'latencies' if is_timed else 'times'} are cycles")
        if any(cell.seeds > 1 for cell in self.cells):
            facts.append("± is the 95% confidence interval over seeds")
        if self._parts:
            facts.append("wires are cables between switches, and ports include the nodes'")
        return f"{'; '.join(facts)}."

    @property
    def _parts(self) -> list[str]:
        return list(self.cells[0].parts) if self.cells else []

    @property
    def _names_models(self) -> bool:
        """Where the varied keys do not already tell them apart."""
        asked = [axis.name for axis in self.axes if axis.path[-1] in ("model", "exact", "host")]
        pairs = {(tuple(c.labels[name] for name in asked), c.told_by) for c in self.cells}
        return len(pairs) > len(dict(pairs))

    def headers(self) -> list[str]:
        names = (m.name + f" ({m.unit})" * (m.column == _SECONDS) for m in self.measures)
        keys = (axis.name for axis in self.axes)
        return [*keys, *self._parts, *names, "seeds", *["by"] * self._names_models]

    def rows(self) -> list[list[str]]:
        names_models = self._names_models
        return [
            [
                *(axis.text(cell.labels[axis.name]) for axis in self.axes),
                *(f"{count:,}" for count in cell.parts.values()),
                *(_text(cell, measure) for measure in self.measures),
                str(cell.seeds),
                *[cell.told_by] * names_models,
            ]
            for cell in self.cells
        ]


def _text(cell: Cell, measure: Measure) -> str:
    text = measure.text(cell.estimates[measure])
    return f"saturated at {text}" if cell.saturated and measure is THROUGHPUT else text


def _measures(runs: pd.DataFrame) -> list[Measure]:
    ended = runs[MAKESPAN.column].notna()
    measures = [MAKESPAN] if ended.any() else []
    if ended.any() and _SECONDS in runs and runs[_SECONDS][ended].notna().all():
        scale, unit = time_unit(runs[_SECONDS].min())
        measures = [Measure(_SECONDS, "time", unit, 2, scale)]
    measures += [LATENCY] if ended.all() else [LATENCY, PACKET_LATENCY, THROUGHPUT, FAIRNESS]
    return [each for each in measures if runs[each.column].notna().any()]  # flows have no latency


def _told_by(outcome: Outcome) -> str:
    result = outcome.unwrap().result
    return model_text(result.model, result.host)


def summarize(study: Study) -> Summary:
    axes = [axis for axis in study.sweep.axes if axis.name != "seed" and len(axis.values) > 1]
    groups: dict[tuple[Label, ...], list[int]] = defaultdict(list)
    for row, (point, outcome) in enumerate(zip(study.sweep.points, study.outcomes, strict=True)):
        if outcome.run is not None:
            groups[tuple(point.labels[axis.name] for axis in axes)].append(row)
    measures = _measures(study.table[study.table.status == "ok"])
    samples = {
        each: study.table[each.column].to_numpy(float, na_value=np.nan) / each.scale
        for each in measures
    }
    saturated = study.table.job_saturated.to_numpy(bool, na_value=False)
    parts = PARTS if "ports" in study.table else ()
    cells = [
        Cell(
            study.sweep.points[rows[0]].labels,
            {measure: mean_interval(samples[measure][rows]) for measure in measures},
            len(rows),
            bool(saturated[rows].mean() >= 0.5),
            study.outcomes[rows[0]],
            " or ".join(dict.fromkeys(_told_by(study.outcomes[row]) for row in rows)),
            {part: int(study.table[part].iloc[rows[0]]) for part in parts},
        )
        for rows in groups.values()
    ]
    return Summary(axes, measures, cells)
