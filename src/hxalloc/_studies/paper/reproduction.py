"""What `paper` returns."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from hxalloc._studies.paper import published
from hxalloc._studies.paper.experiments import EXTRAS, NEEDS, PEAKS, experiments_of
from hxalloc._studies.paper.lessons import Lesson, judge_lessons
from hxalloc._studies.paper.measurements import Measurements, Peak
from hxalloc._studies.paper.properties import table_1


@dataclass(frozen=True, eq=False)
class Reproduction:
    """The paper's results as we measure them. What the chosen parts do not give is empty."""

    packets: int
    seeds: int
    parts: list[str]
    """The chosen parts, without any that a failed run left incomplete."""
    gaps: dict[int, float]
    """The mean absolute gap to the paper, by table."""
    failures: list[str]
    tables: pd.DataFrame = field(repr=False)
    """Tables 3 and 4: each strategy's speed relative to Diagonal's."""
    published: pd.DataFrame = field(repr=False)
    """The same rows as the paper prints them."""
    table_1: pd.DataFrame = field(repr=False)
    peaks: list[Peak] = field(repr=False)
    lessons: list[Lesson] = field(repr=False)
    extras: pd.DataFrame = field(repr=False)
    """Rows like those of `tables`, for what the paper mentions without showing."""
    runs: pd.DataFrame = field(repr=False)
    """A row for each run."""
    cost: dict[str, float] = field(repr=False)
    """The number of different `runs`, how many were `reused`, and the `cpu_seconds` of all."""

    def to_dict(self) -> dict[str, Any]:
        """What ``hxalloc paper --json`` prints."""
        return {
            "packets": self.packets,
            "seeds": self.seeds,
            "parts": self.parts,
            "table_1": _records(self.table_1.reset_index()),
            "tables": _records(self.tables),
            "published": _records(self.published),
            "gaps": {str(table): gap for table, gap in self.gaps.items()},
            "peaks": [peak._asdict() for peak in self.peaks],
            "lessons": [asdict(lesson) for lesson in self.lessons],
            "extras": _records(self.extras),
            "failures": self.failures,
            **self.cost,
        }

    def _repr_html_(self) -> str:
        shown = {
            "Table 1": self.table_1.reset_index(),
            "Tables 3 and 4": self.tables,
            "As the paper prints them": self.published,
            "Lessons": pd.DataFrame(self.lessons, columns=["number", "statement", "verdict"]),
            "Extras": self.extras,
        }
        return "".join(
            f"<h4>{title}</h4>{table.round(2).to_html(index=False, na_rep='')}"
            for title, table in shown.items()
            if len(table)
        )


def _records(table: pd.DataFrame) -> Any:
    return json.loads(table.to_json(orient="records"))


def evaluate(measured: Measurements, chosen: list[str], packets: int, seeds: int) -> Reproduction:
    parts = [part for part in chosen if measured.has(NEEDS[part])]
    ours = measured.table(experiments_of(part for part in ("table-3", "table-4") if part in parts))
    properties = table_1() if {"table-1", "lessons"} & set(parts) else pd.DataFrame()
    return Reproduction(
        packets=packets,
        seeds=seeds,
        parts=parts,
        gaps=published.gaps(ours),
        failures=measured.failures(),
        tables=ours,
        published=published.rows_like(ours),
        table_1=properties,
        peaks=[measured.peak(each) for each in PEAKS] if "lessons" in parts else [],
        lessons=judge_lessons(measured, properties) if "lessons" in parts else [],
        extras=_extras(measured, [part for part in parts if part in EXTRAS]),
        runs=measured.runs(),
        cost=measured.cost(),
    )


def _extras(measured: Measurements, parts: list[str]) -> pd.DataFrame:
    rows = [(part, each) for part in parts for each in EXTRAS[part]]
    settings = pd.DataFrame(
        [(part, each.topology, each.routing, each.fabric_partitioning) for part, each in rows],
        columns=["extra", "topology", "routing", "fabric_partitioning"],
    )
    cycles = [measured.makespans(each)["diagonal"].mean() for _, each in rows]
    speeds = measured.table([each for _, each in rows])
    return settings.join(speeds).assign(diagonal_makespan=cycles)
