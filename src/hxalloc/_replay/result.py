"""What a replay returns: its figures, as text, JSON, a table or a page."""

from dataclasses import asdict, dataclass
from functools import cache
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hxalloc import __version__
from hxalloc._network.hostlist import compress
from hxalloc._replay.figures import ReplayFigures
from hxalloc._replay.traces import Trace
from hxalloc._replay.wording import accounting, notes, tables, verdict
from hxalloc._reports.files import check_report_path


@dataclass(frozen=True, eq=False, repr=False)
class Replay(ReplayFigures):
    """Print it for the summary that ``hxalloc replay`` shows."""

    _runs: dict[str, tuple[Trace, pd.DataFrame]]

    def to_dict(self) -> dict[str, Any]:
        """What ``hxalloc replay --json`` prints."""
        options = {
            key: value for key, value in self.options if key not in ("strategies", "workers")
        }
        return {
            "records": self.records,
            "skipped": dict(self.skipped),
            "strategies": {name: asdict(each) for name, each in self.strategies.items()},
            "gain": asdict(self.gain),
            "model": self.model,
            "host": self.host,
            "routing": self.routing,
            "topology": self.machine.topology.to_dict(),
            "options": {**options, "workload": self.options.workload_name},
            "remarks": list(self.remarks),
            "version": __version__,
        }

    def to_frame(self) -> pd.DataFrame:
        """One row for each job and strategy. Times count from the first submission."""

        @cache
        def hostlist(endpoints: bytes) -> str:
            return compress(self.machine.names_of(np.frombuffer(endpoints, np.int64)))

        named = {
            name: table.assign(hostlist=[hostlist(run.endpoints.tobytes()) for run in trace])
            for name, (trace, table) in self._runs.items()
        }
        jobs = pd.concat(named, names=["strategy"]).reset_index(level="strategy")
        return jobs.reset_index(drop=True).assign(model=self.model)

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from hxalloc._replay.report import build_page

        check_report_path(Path(path))
        build_page(self).write(Path(path))

    def _tables(self) -> list[pd.DataFrame]:
        return [pd.DataFrame(rows, columns=headers) for headers, rows in tables(self)]

    def __repr__(self) -> str:
        table = "\n\n".join(each.to_string(index=False) for each in self._tables())
        opening = [*verdict(self), "", accounting(self)]
        return "\n".join([*opening, "", table, "", *notes(self)])

    def _repr_html_(self) -> str:
        lines = [accounting(self), *notes(self), *self.remarks]
        above, below = ("<br>".join(map(escape, each)) for each in (verdict(self), lines))
        middle = "".join(each.to_html(index=False) for each in self._tables())
        return f"<p>{above}</p>{middle}<p>{below}</p>"
