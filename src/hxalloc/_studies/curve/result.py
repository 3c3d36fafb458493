"""What `curve` returns."""

from dataclasses import asdict, dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

from hxalloc._reports.columns import Column, table_text

if TYPE_CHECKING:
    import pandas as pd

KEYS = ("routing", "pattern", "topology")
LEGEND = (
    "Loads are flits per cycle and node. Latency is in cycles, with the wait at the source. A line "
    "saturates past the highest load at which the network accepts what is offered. Fairness is "
    "Jain's index over the senders."
)


@dataclass(frozen=True)
class LoadPoint:
    """Means over the seeds. Loads are flits per cycle and node, and times are cycles."""

    load: float
    accepted_load: float
    packet_latency: float | None
    """With the wait at the source. None if saturated, as it then grows without end."""
    network_latency: float | None
    mean_hops: float | None
    fairness: float | None
    saturated: bool
    steady: bool
    """False if even the longest warm-up was too short."""
    warmup: int
    measure: int
    accepted_load_margin: float | None
    packet_latency_margin: float | None
    """Half of the 95% interval, with several seeds."""


@dataclass(frozen=True)
class CurveLine:
    routing: str
    pattern: str
    topology: str
    saturation: float | None
    """The highest load that the network sustains; None if it sustained none of those run."""
    points: list[LoadPoint] = field(repr=False)
    """By rising load."""

    @property
    def peak_throughput(self) -> float:
        return max(point.accepted_load for point in self.points)


@dataclass(frozen=True, repr=False)
class Curves:
    """Print it for the table that ``hxalloc curve`` shows."""

    lines: list[CurveLine]
    seeds: tuple[int, ...]
    notes: list[str]

    @property
    def varied(self) -> list[str]:
        """Those of routing, pattern and topology in which the lines differ."""
        return [key for key in KEYS if len({getattr(line, key) for line in self.lines}) > 1]

    @property
    def question(self) -> str:
        first = self.lines[0]
        shared = {
            "pattern": f"{first.pattern} traffic",
            "topology": first.topology,
            "routing": f"{first.routing} routing",
        }
        seeds = f"{len(self.seeds)} seeds" if len(self.seeds) > 1 else f"seed {self.seeds[0]}"
        facts = [shared[key] for key in shared if key not in self.varied]
        return ", ".join([*facts, seeds, "packet model"])

    @property
    def columns(self) -> list[Column]:
        def column(header: str, values: list[float | None], decimals: int = 3) -> Column:
            return Column(header, ["-" if v is None else f"{v:,.{decimals}f}" for v in values])

        lines, last = self.lines, [line.points[-1] for line in self.lines]
        highest = "full load" if last[0].load == 1 else f"load {last[0].load:g}"
        return [
            *(
                Column(key, [getattr(line, key) for line in lines], "<")
                for key in self.varied or ["routing"]
            ),
            column("saturates\nat load", [line.saturation for line in lines]),
            column("latency at\nlowest load", [line.points[0].packet_latency for line in lines], 1),
            column(f"throughput\nat {highest}", [point.accepted_load for point in last]),
            column(f"fairness\nat {highest}", [point.fairness for point in last], 2),
        ]

    def __repr__(self) -> str:
        return table_text(self.question, self.columns, LEGEND, self.notes)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def to_dict(self) -> dict[str, Any]:
        """What ``hxalloc curve --json`` prints."""
        lines = [asdict(line) | {"peak_throughput": line.peak_throughput} for line in self.lines]
        return {"lines": lines, "model": "packet", "seeds": list(self.seeds), "notes": self.notes}

    def to_frame(self) -> "pd.DataFrame":
        """One row for each point, as ``hxalloc curve --csv`` prints them."""
        import pandas as pd

        return pd.DataFrame(
            {key: getattr(line, key) for key in KEYS}
            | vars(point)
            | {"saturation": line.saturation, "model": "packet"}
            for line in self.lines
            for point in line.points
        )
