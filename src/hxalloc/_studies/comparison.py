"""What `compare` returns: a row for each strategy, and the verdict on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import takewhile
from math import inf
from statistics import fmean, stdev
from textwrap import fill
from typing import TYPE_CHECKING, Any

from hxalloc._metrics.metrics import Metrics
from hxalloc._network.fabric import Fabric
from hxalloc._runs.statistics import difference_interval

if TYPE_CHECKING:
    import pandas as pd

_PAGE_WIDTH = 80


@dataclass(frozen=True)
class Makespan:
    """The cycles that the job took, with each seed."""

    runs: tuple[int, ...]

    @property
    def mean(self) -> float:
        return fmean(self.runs)

    @property
    def spread(self) -> float | None:
        """The standard deviation, if there are several seeds."""
        return stdev(self.runs) if len(self.runs) > 1 else None


@dataclass(frozen=True)
class Row:
    strategy: str
    metrics: Metrics
    """Means over the seeds; for convexity and locality, the worst case."""
    alone: Makespan
    under_noise: Makespan | None
    """None if the job leaves no room for noise."""
    endpoints: list[int] = field(repr=False)
    """With the first seed, in rank order."""

    @property
    def deciding(self) -> Makespan:
        return self.under_noise or self.alone

    def figures(self) -> dict[str, Any]:
        figures: dict[str, Any] = {}
        for name, makespan in (("alone", self.alone), ("noise", self.under_noise)):
            figures[f"makespan_{name}"] = makespan and makespan.mean
            figures[f"makespan_{name}_std"] = makespan and makespan.spread
        return figures


@dataclass(frozen=True, repr=False)
class Comparison:
    """Print it for the table that ``hxalloc compare`` shows."""

    machine: Fabric
    ranks: int
    workload: str
    packets_per_rank: float
    routing: str
    static_routing: bool
    fabric_partitioning: bool
    seeds: tuple[int, ...]
    rows: list[Row]
    """The best first."""
    notes: list[str]

    @property
    def best(self) -> str:
        """The strategy with the lowest mean makespan under noise."""
        return self.rows[0].strategy

    @property
    def within_noise(self) -> list[str]:
        """The runners-up that the seeds cannot tell from the best, at 95% confidence."""
        return [row.strategy for row in _leaders(self.rows, lambda row: row.deciding)[1:]]

    @property
    def question(self) -> str:
        seeds = f"{len(self.seeds)} seeds" if len(self.seeds) > 1 else f"seed {self.seeds[0]}"
        return (
            f"{self.ranks:,} ranks of {self.workload} ({self.packets_per_rank:,.0f} packets each) "
            f"on {self.machine}\n{self._routing}, {seeds}"
        )

    @property
    def _routing(self) -> str:
        return f"{self.routing} routing{' with fabric partitioning' * self.fabric_partitioning}"

    @property
    def verdict(self) -> str:
        """One paragraph for the job under noise, and one for the job alone."""
        best, noisy = self.rows[0], self.rows[0].under_noise is not None
        lead = f"Best for {self._routing}{', under noise' * noisy}: {best.strategy}"
        first_fit = next((row for row in self.rows if row.strategy == "row"), self.rows[-1])
        if best.deciding.mean and first_fit.deciding.mean >= best.deciding.mean * 1.005:
            ratio = first_fit.deciding.mean / best.deciding.mean
            lead += f", {ratio:.2f}× as fast as {first_fit.strategy}"
        lines = [f"{lead}.{self._doubt(lambda row: row.deciding)}"]
        if noisy:
            alone = min(self.rows, key=lambda row: row.alone.mean)
            lines.append(f"Best alone: {alone.strategy}.{self._doubt(lambda row: row.alone)}")
        if len(self.seeds) == 1:
            lines.append("One seed cannot tell a lead from noise; use three or more.")
        return "\n".join(lines)

    def _doubt(self, makespan: Callable[[Row], Makespan]) -> str:
        *others, last = (row.strategy for row in _leaders(self.rows, makespan))
        if len(self.seeds) == 1 or len(self.rows) == 1:
            return ""
        if not others:
            runner_up = sorted(self.rows, key=lambda row: makespan(row).mean)[1]
            return f" Its lead over {runner_up.strategy} is significant."
        if len(others) + 1 == len(self.rows):
            return " All strategies are within noise of each other."
        return f" The leaders ({', '.join(others)} and {last}) are within noise of each other."

    @property
    def _static_paths(self) -> str:
        return "routed" if self.routing == "tables" else "dor"

    def headers(self) -> list[str]:
        return [
            *("\nstrategy", "mean\ndistance", "\nconvexity", "switch\nlocality", "\nPB"),
            *([f"PB\n{self._static_paths}"] if self.static_routing else []),
            *("makespan\nalone", "makespan\nunder noise"),
        ]

    def cells(self) -> list[list[str]]:
        alone = _column([row.alone for row in self.rows])
        under_noise = _column([row.under_noise for row in self.rows])
        return [
            [
                row.strategy,
                f"{row.metrics.mean_distance:.2f}",
                row.metrics.convexity,
                "yes" if row.metrics.switch_locality else "no",
                _bandwidth(row.metrics.bandwidth),
                *([_bandwidth(row.metrics.static_bandwidth)] if self.static_routing else []),
                *makespans,
            ]
            for row, *makespans in zip(self.rows, alone, under_noise, strict=True)
        ]

    @property
    def legend(self) -> str:
        paths = "the forwarding tables" if self._static_paths == "routed" else "dimension order"
        dor = f"; PB {self._static_paths} is what {paths} can use" * self.static_routing
        spread = ", ± the standard deviation over seeds" * (len(self.seeds) > 1)
        return (
            f"PB is partition bandwidth{dor}. Makespans are cycles{spread}. Noise is a "
            "permutation at full load on all other endpoints."
        )

    def __repr__(self) -> str:
        prose = [self.legend, *(f"Note: {note}." for note in self.notes), ""]
        prose += self.verdict.splitlines()
        return "\n".join(
            [self.question, "", *_ruled(self.headers(), self.cells()), ""]
            + [fill(text, _PAGE_WIDTH, break_on_hyphens=False) for text in prose]
        )

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def to_dict(self) -> dict[str, Any]:
        """What ``hxalloc compare --json`` prints."""
        plain = ("ranks", "workload", "packets_per_rank", "routing", "fabric_partitioning")
        return {
            "topology": self.machine.to_dict(),
            **{key: getattr(self, key) for key in plain},
            "seeds": list(self.seeds),
            "strategies": [
                {
                    "strategy": row.strategy,
                    **row.metrics.to_dict(),
                    **row.figures(),
                    "makespan_alone_runs": list(row.alone.runs),
                    "makespan_noise_runs": row.under_noise and list(row.under_noise.runs),
                    "endpoints": row.endpoints,
                }
                for row in self.rows
            ],
            **{key: getattr(self, key) for key in ("best", "within_noise", "verdict", "notes")},
        }

    def to_frame(self) -> "pd.DataFrame":
        """One row per strategy, as ``hxalloc compare --csv`` prints them."""
        import pandas as pd

        rows = [
            {
                "strategy": row.strategy,
                **vars(row.metrics),
                **row.figures(),
                "routing": self.routing,
            }
            for row in self.rows
        ]
        return pd.DataFrame(rows).set_index("strategy")


def _leaders(rows: Sequence[Row], makespan: Callable[[Row], Makespan]) -> list[Row]:
    """The fastest and the runners-up, down to the first that it clearly beats."""
    best, *others = sorted(rows, key=lambda row: makespan(row).mean)

    def is_close(row: Row) -> bool:
        return not difference_interval(makespan(row).runs, makespan(best).runs).excludes(0)

    return [best, *takewhile(is_close, others)]


def _column(makespans: Sequence[Makespan | None]) -> list[str]:
    spreads = [
        f" ±{each.spread / (each.mean or 1):.0%}" if each and each.spread is not None else ""
        for each in makespans
    ]
    width = max(map(len, spreads))
    return [
        f"{each.mean:,.0f}{spread:>{width}}" if each else "-"
        for each, spread in zip(makespans, spreads, strict=True)
    ]


def _bandwidth(value: float | None) -> str:
    return "skipped" if value is None else "no limit" if value == inf else f"{value:.2f}"


def _ruled(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Two lines of headers, a rule and the rows; tight enough for 80 columns."""
    top = list(zip(*(header.split("\n") for header in headers), strict=True))
    widths = [max(map(len, column)) for column in zip(*top, *rows, strict=True)]
    sides = ["<" if name in ("strategy", "convexity", "locality") else ">" for name in top[1]]
    return [
        "  ".join(f"{c:{s}{w}}" for c, s, w in zip(line, sides, widths, strict=True)).rstrip()
        for line in (*top, ["─" * width for width in widths], *rows)
    ]
