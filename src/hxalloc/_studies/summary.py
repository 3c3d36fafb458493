"""A study's runs pooled over seeds."""

from collections import defaultdict
from dataclasses import dataclass
from math import isnan

import numpy as np

from hxalloc._runs.runner import Outcome
from hxalloc._runs.statistics import Estimate, mean_interval
from hxalloc._studies.labels import Label
from hxalloc._studies.sweep import Axis
from hxalloc._studies.table import Study


@dataclass(frozen=True)
class Measure:
    column: str
    name: str
    unit: str
    decimals: int

    def text(self, estimate: Estimate) -> str:
        if isnan(estimate.mean):
            return "-"
        margin = "" if isnan(estimate.margin) else f" ± {estimate.margin:,.{self.decimals}f}"
        return f"{estimate.mean:,.{self.decimals}f}{margin}"


MAKESPAN = Measure("job_makespan", "makespan", "cycles", 0)
THROUGHPUT = Measure("job_accepted_load", "accepted load", "flits/cycle/endpoint", 3)
LATENCY = Measure("job_network_latency", "network latency", "cycles", 1)


@dataclass(frozen=True)
class Cell:
    """The runs that differ only in their seed."""

    labels: dict[str, Label]
    estimates: dict[Measure, Estimate]
    seeds: int
    saturated: bool
    """In most of the runs."""
    first: Outcome


@dataclass(frozen=True)
class Summary:
    axes: list[Axis]
    """The keys that take several values, but for the seed."""
    measures: list[Measure]
    cells: list[Cell]

    @property
    def legend(self) -> str:
        several = any(cell.seeds > 1 for cell in self.cells)
        return f"Times are cycles{'; ± is the 95% confidence interval over seeds' * several}."

    def headers(self) -> list[str]:
        return [*(axis.name for axis in self.axes), *(each.name for each in self.measures), "seeds"]

    def rows(self) -> list[list[str]]:
        return [
            [
                *map(str, cell.labels.values()),
                *(_text(cell, measure) for measure in self.measures),
                str(cell.seeds),
            ]
            for cell in self.cells
        ]


def _text(cell: Cell, measure: Measure) -> str:
    text = measure.text(cell.estimates[measure])
    return f"saturated at {text}" if cell.saturated and measure is THROUGHPUT else text


def summarize(study: Study) -> Summary:
    axes = [axis for axis in study.sweep.axes if axis.name != "seed" and len(axis.values) > 1]
    groups: dict[tuple[Label, ...], list[int]] = defaultdict(list)
    for row, (point, outcome) in enumerate(zip(study.sweep.points, study.outcomes, strict=True)):
        if outcome.run is not None:
            groups[tuple(point.labels[axis.name] for axis in axes)].append(row)
    makespans = study.table.loc[study.table.status == "ok", MAKESPAN.column]
    measures = [MAKESPAN] if makespans.notna().any() else []
    measures += [LATENCY, THROUGHPUT] if makespans.isna().any() else [LATENCY]
    samples = {each: study.table[each.column].to_numpy(float, na_value=np.nan) for each in measures}
    saturated = study.table.job_saturated.to_numpy(bool, na_value=False)
    cells = [
        Cell(
            {axis.name: label for axis, label in zip(axes, labels, strict=True)},
            {measure: mean_interval(samples[measure][rows]) for measure in measures},
            len(rows),
            bool(saturated[rows].mean() >= 0.5),
            study.outcomes[rows[0]],
        )
        for labels, rows in groups.items()
    ]
    return Summary(axes, measures, cells)
