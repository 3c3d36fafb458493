"""What a replay returns. Times are seconds."""

from dataclasses import asdict, dataclass, field
from functools import cache
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hxalloc import __version__
from hxalloc._operations.hostlist import compress
from hxalloc._operations.machine import Machine
from hxalloc._operations.replay.options import Options
from hxalloc._operations.replay.scores import Placements, SizeClass
from hxalloc._operations.replay.traces import Trace
from hxalloc._operations.replay.wording import accounting, findings, notes, summary_table
from hxalloc._plugins import label
from hxalloc._reports.files import check_report_path
from hxalloc._topology import topology_table


@dataclass(frozen=True)
class Speedup:
    """A ratio with its 95% confidence interval, which a single moment does not give."""

    mean: float
    low: float | None
    high: float | None
    moments: int

    def __str__(self) -> str:
        interval = "" if self.low is None else f" ({self.low:.2f} to {self.high:.2f})"
        return f"{self.mean:.2f}{interval}"

    def diluted(self, share: float) -> "Speedup":
        """Amdahl's law, for applications that communicate for `share` of their time."""

        def whole(speedup: float) -> float:
            return 1 / (1 - share + share / speedup)

        low, high = (None if end is None else whole(end) for end in (self.low, self.high))
        return Speedup(whole(self.mean), low, high, self.moments)


@dataclass(frozen=True)
class StrategyResult(Placements):
    """The figures of placement cover the jobs larger than one switch; `by_size` covers all."""

    jobs: int
    utilization: float | None
    """The share of node-seconds in use, from the first submission to the last end."""
    mean_wait: float | None
    added_wait: float | None
    """The mean wait less that of a scheduler which never holds back a job that fits."""
    wait_percentiles: dict[str, float]
    speedup: Speedup | None
    """Of communication, over first fit at the same start times. None if nothing was simulated."""
    application_speedup: Speedup | None
    """Only with a `communication_share`."""
    skipped: dict[str, int]
    """Records that only this strategy leaves out."""
    by_size: list[SizeClass] = field(repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Replay:
    log: Path
    records: int
    skipped: dict[str, int]
    """How many records were not replayed, by reason."""
    strategies: dict[str, StrategyResult]
    remarks: list[str]
    machine: Machine
    options: Options
    _runs: dict[str, tuple[Trace, pd.DataFrame]]

    @property
    def routing(self) -> str:
        return label(self.machine.routing)

    def to_dict(self) -> dict[str, Any]:
        """What ``hxalloc replay --json`` prints."""
        topology = self.machine.topology
        options = {
            key: value for key, value in self.options if key not in ("strategies", "workers")
        }
        return {
            "records": self.records,
            "skipped": dict(self.skipped),
            "strategies": {name: asdict(each) for name, each in self.strategies.items()},
            "routing": self.routing,
            "topology": topology_table(topology),
            "options": {**options, "workload": self.options.workload_name},
            "remarks": list(self.remarks),
            "version": __version__,
        }

    def to_frame(self) -> pd.DataFrame:
        """One row for each job and strategy. Times count from the first submission."""

        @cache
        def hostlist(endpoints: bytes) -> str:
            return compress(self.machine.names_of(np.frombuffer(endpoints, np.int64)))

        tables = {
            name: table.assign(hostlist=[hostlist(run.endpoints.tobytes()) for run in trace])
            for name, (trace, table) in self._runs.items()
        }
        jobs = pd.concat(tables, names=["strategy"]).reset_index(level="strategy")
        return jobs.reset_index(drop=True)

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from hxalloc._operations.replay.report import build_page

        check_report_path(Path(path))
        build_page(self).write(Path(path))

    def _summary(self) -> pd.DataFrame:
        headers, rows = summary_table(self)
        return pd.DataFrame(rows, columns=headers)

    def __repr__(self) -> str:
        table = self._summary().to_string(index=False)
        return "\n".join([accounting(self), "", table, "", *findings(self), *notes(self)])

    def _repr_html_(self) -> str:
        lines = [accounting(self), *findings(self), *notes(self), *self.remarks]
        return f"{self._summary().to_html(index=False)}<p>{'<br>'.join(map(escape, lines))}</p>"
