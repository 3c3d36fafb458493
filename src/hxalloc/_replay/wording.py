"""A replay in tables and sentences, the same in the terminal and in the report."""

from collections.abc import Callable

from hxalloc._replay.figures import ReplayFigures, Speedup, StrategyResult
from hxalloc._replay.options import AS_RUN, PLAIN, SITE, SITE_BY_LEAF, SITE_SRUN

_UNITS = (("h", 3600), ("min", 60))


def figure(value: float | None, form: str = ",.2f") -> str:
    return "-" if value is None else format(value, form)


def percent(fraction: float | None) -> str:
    return figure(fraction, "z.1%")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    unit, length = next((each for each in _UNITS if abs(seconds) >= 2 * each[1]), ("s", 1))
    return f"{seconds / length:z,.1f} {unit}"


def _ratio(speedup: Speedup | None) -> str:
    if speedup is None:
        return "-"
    return f"{speedup.mean:.2f}" if speedup.low == speedup.high else str(speedup)


def accounting(result: ReplayFigures) -> str:
    skipped = sum(result.skipped.values())
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in result.skipped.items())
    return (
        f"{result.records - skipped:,} of {result.records:,} records replayed on "
        f"{result.machine.topology}, routing {result.routing}."
        + (f" Skipped: {skipped:,} ({reasons})." if skipped else "")
    )


def summary_table(result: ReplayFigures) -> tuple[list[str], list[list[str]]]:
    columns: dict[str, Callable[[StrategyResult], str]] = {
        "jobs": lambda each: f"{each.jobs:,}",
        "node-hours": lambda each: f"{each.node_hours:,.0f}",
        "utilisation": lambda each: figure(each.utilization, ".1%"),
        "mean wait": lambda each: duration(each.mean_wait),
    }
    if any(each.speedup for each in result.strategies.values()):
        columns["speed-up"] = lambda each: _ratio(each.speedup)
    if any(each.application_speedup for each in result.strategies.values()):
        columns["whole application"] = lambda each: _ratio(each.application_speedup)
    rows = [
        [name, *(cell(each) for cell in columns.values())]
        for name, each in result.strategies.items()
    ]
    return ["strategy", *columns], rows


def speedups_of(result: ReplayFigures) -> dict[str, Speedup]:
    """Of the strategies and the deployments, but for the one that they are measured against."""
    rows = {name: each.speedup for name, each in result.strategies.items()}
    rows |= {name: each.speedup for name, each in result.gain.deployments.items()}
    return {name: speedup for name, speedup in rows.items() if speedup and name != PLAIN}


def speedup_table(result: ReplayFigures) -> tuple[list[str], list[list[str]]]:
    ways = result.gain.deployments.items()
    return ["deployed", "speed-up"], [[name, _ratio(w.speedup)] for name, w in ways if w.speedup]


def findings(result: ReplayFigures) -> list[str]:
    speedups = {name: each for name, each in speedups_of(result).items() if name != AS_RUN}
    if not speedups:
        return []
    setting = f"Under {result.routing} routing and {result.options.workload_name} traffic"
    gains = {name: each for name, each in speedups.items() if each.low and each.low > 1}
    if not gains:
        return [f"{setting}, no strategy communicates faster than plain Slurm by more than noise."]
    name, best = max(gains.items(), key=lambda item: item[1].mean)
    close = [
        other
        for other, each in gains.items()
        if other != name and each.high and best.low and each.high >= best.low
    ]
    fastest = f"{setting}, {name} communicates {best.mean:.2f} times as fast as plain Slurm."
    return [fastest + (f" Within noise of it: {', '.join(close)}." if close else "")]


def notes(result: ReplayFigures) -> list[str]:
    """How to read the tables."""
    options, share = result.options, result.options.communication_share
    lines = []
    if moments := max((each.moments for each in speedups_of(result).values()), default=0):
        lines += [
            "Run times stay as logged in the table of strategies, as no share was given."
            if share is None
            else f"Jobs spend, as you stated, {share:.0%} of their logged time in communication. "
            "The speed-up of jobs of their size shortens that part, and the queue reacts.",
            f"Speed-up is of communication alone, over plain Slurm, with its 95% interval from "
            f"{moments} simulated moments of {options.workload_name} traffic ({result.told_by}).",
        ]
    srun = f"; {SITE_SRUN} as hxalloc slurm srun orders them"
    lines.append(
        f"{SITE} is Slurm with a topology whose leaves are {result.gain.groups}, and ranks "
        f"by node name; {SITE_BY_LEAF} has ranks leaf by leaf, as from Slurm 24.11"
        f"{srun if SITE_SRUN in result.gain.deployments else ''}."
    )
    if AS_RUN in result.strategies:
        lines.append("as-run has the log's own nodes and waits, from the site's real scheduler.")
    return lines
