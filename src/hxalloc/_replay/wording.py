"""A replay in tables and sentences, the same in the terminal and in the report."""

from collections.abc import Callable

from hxalloc._replay.figures import ReplayFigures, Speedup, StrategyResult
from hxalloc._replay.options import AS_RUN, FIRST_FIT, SITE

_UNITS = (("h", 3600), ("min", 60))


def figure(value: float | None, form: str = ",.2f") -> str:
    return "-" if value is None else format(value, form)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    unit, length = next((each for each in _UNITS if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds / length:,.1f} {unit}"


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


def _static(result: ReplayFigures) -> str:
    return "routed bandwidth" if result.routing == "tables" else "dor bandwidth"


def summary_table(result: ReplayFigures) -> tuple[list[str], list[list[str]]]:
    columns: dict[str, Callable[[StrategyResult], str]] = {
        "jobs": lambda each: f"{each.jobs:,}",
        "utilisation": lambda each: figure(each.utilization, ".1%"),
        "mean wait": lambda each: duration(each.mean_wait),
        "PB": lambda each: figure(each.bandwidth),
    }
    if result.machine.static_routing:
        columns[_static(result)] = lambda each: figure(each.bandwidth_routed or each.bandwidth_dor)
    columns["locality"] = lambda each: figure(each.switch_locality, ".0%")
    columns["distance"] = lambda each: figure(each.mean_distance)
    if any(each.speedup for each in result.strategies.values()):
        columns["speed-up"] = lambda each: _ratio(each.speedup)
    if any(each.application_speedup for each in result.strategies.values()):
        columns["whole application"] = lambda each: _ratio(each.application_speedup)
    rows = [
        [name, *(cell(each) for cell in columns.values())]
        for name, each in result.strategies.items()
    ]
    return ["strategy", *columns], rows


def findings(result: ReplayFigures) -> list[str]:
    return [sentence for sentence in (_fastest(result), _cost_of_site(result)) if sentence]


def _fastest(result: ReplayFigures) -> str:
    speedups = {
        name: each.speedup
        for name, each in result.strategies.items()
        if each.speedup and name not in (FIRST_FIT, AS_RUN)
    }
    if not speedups:
        return ""
    setting = f"Under {result.routing} routing and {result.options.workload_name} traffic"
    gains = {name: each for name, each in speedups.items() if each.low and each.low > 1}
    if not gains:
        return f"{setting}, no strategy communicates faster than {FIRST_FIT} by more than noise."
    name, best = max(gains.items(), key=lambda item: item[1].mean)
    close = [
        other
        for other, each in gains.items()
        if other != name and each.high and best.low and each.high >= best.low
    ]
    return f"{setting}, {name} communicates {best.mean:.2f} times as fast as {FIRST_FIT}." + (
        f" Its interval overlaps with that of {' and of '.join(close)}." if close else ""
    )


def _cost_of_site(result: ReplayFigures) -> str:
    site = result.strategies.get(SITE)
    if site is None or site.mean_wait is None or site.added_wait is None:
        return ""
    rules = f"The site-wide rules, holding a job for at most {result.options.max_wait:,.0f} s,"
    if round(site.added_wait, 1) == 0:
        return f"{rules} leave the mean wait at {duration(site.mean_wait)}."
    effect = "shorten" if site.added_wait < 0 else "lengthen"  # backfill has such accidents
    return (
        f"{rules} {effect} the mean wait of {duration(site.mean_wait - site.added_wait)} "
        f"by {duration(abs(site.added_wait))}."
    )


def notes(result: ReplayFigures) -> list[str]:
    """How to read the summary table."""
    options, strategies = result.options, result.strategies.values()
    lines = [
        "Run times stay as logged: a better placement does not shorten a job or the queue here.",
        "PB (partition bandwidth, a geometric mean), switch locality and distance cover the jobs "
        f"of more than {result.machine.topology.concentration} nodes.",
    ]
    if result.machine.static_routing:
        lines.append(
            f"{_static(result)} is PB over the one path that {result.routing} gives a pair."
        )
    lines.append("PB does not tell how fast jobs run; the simulated speed-up does.")
    if too_large := max(each.bandwidth_skipped for each in strategies):
        lines.append(f"PB leaves out up to {too_large:,} jobs whose linear program is too large.")
    if moments := max((each.speedup.moments for each in strategies if each.speedup), default=0):
        lines.append(
            f"Speed-up is of communication alone, over {FIRST_FIT} (first fit), with its 95% "
            f"interval from {moments} simulated moments of {options.workload_name} traffic. "
            "It depends on the order of ranks too: each strategy has its own, whereas Slurm, "
            "without a hostfile, goes by node name."
        )
        if options.communication_share is not None:
            lines.append(
                f"Whole application assumes, as you stated, {options.communication_share:.0%} "
                f"of the time under {FIRST_FIT} in such communication."
            )
    if AS_RUN in result.strategies:
        lines.append("as-run has the log's own nodes and waits, from the site's real scheduler.")
    if SITE not in result.strategies:
        lines.append(
            f"Add the strategy `{SITE}` to see what the site-wide Slurm rules cost in waiting."
        )
    return lines
