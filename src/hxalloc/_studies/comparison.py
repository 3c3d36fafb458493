"""What `compare` returns: a row for each strategy, and the verdict on them."""

from dataclasses import dataclass
from html import escape
from math import inf
from typing import TYPE_CHECKING, Any

from hxalloc._models.result import model_text
from hxalloc._network.fabric import Fabric
from hxalloc._reports.columns import Column, filled, table_text
from hxalloc._studies.candidates import Makespan, Row
from hxalloc._studies.verdict import TIE, Answer, Lead, in_words, leads
from hxalloc._support.units import size_text, time_unit

if TYPE_CHECKING:
    import pandas as pd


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
    """A row whose place was settled early has only the first of them."""
    rows: list[Row]
    """The best first."""
    notes: list[str]
    ranks_per_node: int = 1
    hardware: dict[str, Any] | None = None
    """The table that the seconds rest on, if there are any, with the host's overhead and delay."""
    noise: dict[str, Any] | None = None
    """Its `pattern`, `load` and `warmup` in cycles, if there was any."""
    model: str = "packet"
    """Which told all the times."""
    seeds_matter: bool = True
    """False if nothing in these runs is left to chance."""
    seconds_instant: float | None = None
    """Of a job that computes, placed as `first_fit`, if messages between nodes took no time."""

    @property
    def host(self) -> str | None:
        return self.hardware["host"] if self.hardware else None

    def name_of(self, row: Row) -> str:
        """Its strategy, with its mapping if there are several."""
        return f"{row.strategy} + {row.mapping}" if self._has_mappings else row.strategy

    @property
    def _has_mappings(self) -> bool:
        return len({row.mapping for row in self.rows}) > 1

    @property
    def best(self) -> str:
        """The fastest under noise or, of several that tie, the one with the fewest hop bytes."""
        return self.rows[0].strategy

    @property
    def best_mapping(self) -> str:
        return self.rows[0].mapping

    @property
    def within_noise(self) -> list[str]:
        """The runners-up that the best does not clearly beat: ties, and open cases."""
        return [name for name, lead in self._leads(self.rows[0]).items() if not lead.is_clear]

    @property
    def tied(self) -> list[str]:
        """The runners-up that are as good as the best, to within 2%."""
        return [name for name, lead in self._leads(self.rows[0]).items() if lead.is_tie]

    def _leads(self, best: Row, condition: str = "deciding") -> dict[str, Lead]:
        repeats = 1 if self.seeds_matter else 2  # a certain time has an interval, of no width
        times = {self.name_of(row): getattr(row, condition).times * repeats for row in self.rows}
        return leads(times, self.name_of(best))

    def _ties(self, best: Row, condition: str) -> list[Row]:
        named = {self.name_of(row): row for row in self.rows}
        return [named[name] for name, lead in self._leads(best, condition).items() if lead.is_tie]

    def ranked(self, condition: str = "deciding") -> list[Row]:
        """The best, and then the others by their times."""

        def times(row: Row) -> list[float]:  # rounding errors must not put a twin ahead of `row`
            return [float(f"{each.time:.9g}") for each in (getattr(row, condition), row.alone)]

        rows = sorted(self.rows, key=times)
        ties = self._ties(rows[0], condition)
        best = min((row for row in rows if row in (rows[0], *ties)), key=lambda row: row.hop_bytes)
        return [best, *(row for row in rows if row is not best)]

    def _in_words(self, best: Row, condition: str) -> list[str]:
        used = [row.hop_bytes for row in self._ties(best, condition)]
        is_thriftiest = bool(used) and min(used) >= best.hop_bytes < max(used)
        return in_words(self._leads(best, condition), is_thriftiest)

    @property
    def question(self) -> str:
        seeds = f"{len(self.seeds)} seeds" if len(self.seeds) > 1 else f"seed {self.seeds[0]}"
        if (fewest := min(len(row.alone.runs) for row in self.rows)) < len(self.seeds):
            seeds = f"{fewest} to {seeds}"
        each = f", {self.ranks_per_node} a node," * (self.ranks_per_node > 1)
        size = f" ({self.packets_per_rank:,.0f} packets each)" * (not each and not self.hardware)
        facts = [self._routing]
        if not self._has_mappings and self.best_mapping != "linear":
            facts.append(f"{self.best_mapping} mapping")
        if self.hardware:
            facts.append(f"{self.hardware['link_gbps']:g} Gb/s")
        if self.hardware and self.model == "packet":
            facts.append(f"packets of {size_text(self.hardware['packet_bytes'])}")
        facts += [seeds] * self.seeds_matter
        return (
            f"{self.ranks:,} ranks of {self.workload}{size}{each} on {self.machine}\n"
            f"{', '.join(facts)}; {model_text(self.model, self.host)}"
        )

    @property
    def _routing(self) -> str:
        return f"{self.routing} routing{' with fabric partitioning' * self.fabric_partitioning}"

    @property
    def first_fit(self) -> Row:
        """What the best is measured against: `row`, or without it the slowest."""
        return max(
            self.rows[::-1], key=lambda row: (row.strategy == "row", row.mapping == "linear")
        )

    @property
    def answer(self) -> Answer | None:
        """Only for a job that computes."""
        if self.seconds_instant is None:
            return None
        usual, best = self.first_fit, self.rows[0]
        lead = self._leads(best).get(self.name_of(usual))
        kind = "tie" if lead is None or lead.is_tie else "clear" if lead.is_clear else "open"
        if kind == "tie":
            best = min(usual, *self.rows, key=lambda row: row.deciding.time)
        return Answer(
            placement=self.name_of(usual),
            seconds=usual.deciding.time,
            seconds_alone=usual.alone.time,
            seconds_instant=self.seconds_instant,
            under_noise=usual.under_noise is not None,
            best=self.name_of(best) if len(self.rows) > 1 else None,
            seconds_best=best.deciding.time,
            lead=kind,
        )

    @property
    def limits(self) -> list[str]:
        """A sentence on the best placement, and one on that with which it is compared."""
        rows = {self.name_of(row): row for row in (self.rows[0], self.first_fit)}
        noise = ", under noise" * bool(self.noise)
        return [f"{name}{noise}: {row.limit}" for name, row in rows.items() if row.limit]

    @property
    def verdict(self) -> str:
        """One paragraph for the job under noise, and one for the job alone."""
        best, noisy = self.rows[0], self.rows[0].under_noise is not None
        if len(self.rows) == 1 and (answer := self.answer) and answer.hardly_matters:
            return f"No choice of nodes can beat {self.name_of(best)} by {TIE:.0%}."
        lead = f"Best for {self._routing}{', under noise' * noisy}: {self.name_of(best)}"
        first_fit = self.first_fit
        if (ratio := first_fit.deciding.time / (best.deciding.time or inf)) >= 1 + TIE:
            lead += f", {ratio:.2f}× as fast as {self.name_of(first_fit)}"
        lines = [" ".join([f"{lead}.", *self._in_words(best, "deciding")])]
        if noisy:
            alone = self.ranked("alone")[0]
            words = self._in_words(alone, "alone")
            lines.append(" ".join([f"Best alone: {self.name_of(alone)}.", *words]))
        if len(self.seeds) == 1 and self.seeds_matter:
            lines.append("One seed cannot tell a lead from noise; use three or more.")
        return "\n".join(lines)

    @property
    def _static_paths(self) -> str:
        is_known = self.rows[0].metrics.bandwidth_routed is not None
        return "routed" if is_known and self.routing != "dor" else "dor"

    @property
    def time_unit(self) -> tuple[float, str]:
        """The unit that the table uses, in seconds or cycles, and its name."""
        seconds = self.rows[0].alone.seconds
        return (1, "cycles") if seconds is None else time_unit(seconds)

    @property
    def _shows_bytes(self) -> bool:
        return bool(self.hardware) or self._has_mappings

    @property
    def columns(self) -> list[Column]:
        rows, metrics = self.rows, [row.metrics for row in self.rows]
        columns = [Column("strategy", [row.strategy for row in rows], "<")]
        if self._has_mappings:
            columns.append(Column("mapping", [row.mapping for row in rows], "<"))
        if self._shows_bytes:
            columns.append(Column("node\nbytes", [size_text(row.node_bytes) for row in rows]))
            columns.append(Column("hop\nbytes", [size_text(row.hop_bytes) for row in rows]))
        else:
            local = ["yes" if each.switch_locality else "no" for each in metrics]
            columns += [
                Column("mean\ndistance", [f"{each.mean_distance:.2f}" for each in metrics]),
                Column("convexity", [each.convexity for each in metrics], "<"),
                Column("switch\nlocality", local, "<"),
            ]
        if not self._has_mappings:
            columns.append(Column("PB", [_bandwidth_text(each.bandwidth) for each in metrics]))
            if self.static_routing:
                static = [_bandwidth_text(each.static_bandwidth) for each in metrics]
                columns.append(Column(f"PB\n{self._static_paths}", static))
        if rows[0].wait_share is not None:
            columns.append(Column("waiting", [f"{row.wait_share:.1%}" for row in rows]))
        return columns + [self._times(title, each) for title, each in self.conditions.items()]

    @property
    def conditions(self) -> dict[str, list[Makespan]]:
        """Each row's times alone and, if there was any, under noise."""
        alone = {"alone": [row.alone for row in self.rows]}
        noisy = [row.under_noise for row in self.rows if row.under_noise]
        return alone | {"under noise": noisy} if noisy else alone

    def _times(self, condition: str, makespans: list[Makespan]) -> Column:
        """Means, each with its spread as a percentage, lined up."""
        scale, unit = self.time_unit
        title, decimals = (f"time ({unit})", 2) if self.hardware else ("makespan", 0)
        spreads = [each.spread_text if self.seeds_matter else "" for each in makespans]
        width = max(map(len, spreads))
        cells = [
            f"{each.time / scale:,.{decimals}f}{spread:>{width}}"
            for each, spread in zip(makespans, spreads, strict=True)
        ]
        return Column(f"{title}\n{condition}", cells)

    @property
    def legend(self) -> str:
        paths = "dimension order" if self._static_paths == "dor" else self.routing
        paths = "the forwarding tables" if paths == "tables" else paths
        dor = f"; PB {self._static_paths} keeps to the paths of {paths}" * self.static_routing
        spread = ", ± the standard deviation over seeds" * (len(self.seeds) > 1) * self.seeds_matter
        sentences: dict[str, object] = {
            "Node bytes leave a node; hop bytes count once for each hop.": self._shows_bytes,
            f"PB is partition bandwidth{dor}.": not self._has_mappings,
            "Waiting is the ranks' time, alone, that goes to messages or to slower ranks.": (
                self.rows[0].wait_share is not None
            ),
            f"{'Times are means' if self.hardware else 'Makespans are cycles'}{spread}.": (
                spread or not self.hardware
            ),
        }
        if self.noise:
            pattern, load, warmup = (self.noise[key] for key in ("pattern", "load", "warmup"))
            level = "full load" if load == 1 else f"load {load:g}"
            since = f"from {warmup:,} cycles before the job" if warmup else "starting with the job"
            since = f", {since}" * (self.model == "packet")  # flows have no buffers to fill
            sentences[f"Noise is {pattern} traffic at {level} on all other endpoints{since}."] = 1
        return " ".join(sentence for sentence, applies in sentences.items() if applies)

    def __repr__(self) -> str:
        blocks = [
            filled([str(self.answer or "")]),
            table_text(self.question, self.columns, self.legend, self.notes),
            filled(self.limits),
            filled(self.verdict.splitlines()),
        ]
        return "\n\n".join(filter(None, blocks))

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def to_dict(self) -> dict[str, Any]:
        """What ``hxalloc compare --json`` prints."""
        plain = (
            *("ranks", "workload", "packets_per_rank", "routing", "fabric_partitioning"),
            *("ranks_per_node", "model", "host", "hardware", "noise"),
        )
        found = ("tied", "best_mapping", "best", "within_noise", "verdict", "notes")
        return {
            **({"answer": self.answer.to_dict()} if self.answer else {}),
            "topology": self.machine.to_dict(),
            **{key: getattr(self, key) for key in plain},
            "seeds": list(self.seeds),
            "strategies": [row.to_dict() for row in self.rows],
            "leads": {name: lead.share.mean for name, lead in self._leads(self.rows[0]).items()},
            **{key: getattr(self, key) for key in found},
        }

    def to_frame(self) -> "pd.DataFrame":
        """One row per strategy and mapping, as ``hxalloc compare --csv`` prints them."""
        import pandas as pd

        rows = [{"strategy": row.strategy} | vars(row.metrics) | row.figures() for row in self.rows]
        table = pd.DataFrame(rows).set_index("strategy")
        return table.assign(routing=self.routing, model=self.model, host=self.host)


def _bandwidth_text(value: float | None) -> str:
    return "skipped" if value is None else "no limit" if value == inf else f"{value:.2f}"
