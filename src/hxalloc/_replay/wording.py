"""A replay in sentences and tables, the same in the terminal and in the report.

The verdict comes first, in plain words for a reader who decides and does not run the machine.
"""

from collections.abc import Callable

from hxalloc._replay.figures import Gain, ReplayFigures, Saving, Speedup, StrategyResult
from hxalloc._replay.gain import NO_GAIN, PLAUSIBLE_SHARES
from hxalloc._replay.options import AS_RUN, BALANCED, PLAIN, SITE, SITE_BY_LEAF, SITE_SRUN

_UNITS = (("h", 3600), ("min", 60))
WAYS = {
    SITE: "hxalloc's topology for Slurm",
    SITE_BY_LEAF: "the topology on Slurm 24.11 or later",
    SITE_SRUN: "the topology, with jobs started by hxalloc slurm srun",
    BALANCED: "hxalloc's own placement of every job",
}
_REMEDIES = {
    SITE_BY_LEAF: "Slurm 24.11 or later",
    SITE_SRUN: "starting jobs with hxalloc slurm srun",
}


def figure(value: float | None, form: str = ",.2f") -> str:
    return "-" if value is None else format(value, form)


def percent(fraction: float | None) -> str:
    return figure(fraction, "z.1%")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    unit, length = next((each for each in _UNITS if abs(seconds) >= 2 * each[1]), ("s", 1))
    return f"{seconds / length:z,.1f} {unit}"


def _shown(result: ReplayFigures, name: str = SITE) -> list[Saving]:
    """The saving at the stated share or, without one, at both ends of the plausible ones."""
    stated, savings = result.options.communication_share, result.gain.deployments[name].savings
    return [each for each in savings if stated in (None, each.share)]


def has_gain(result: ReplayFigures) -> bool:
    """Whether there is a saving that the sampling of moments does not put in doubt."""
    savings = _shown(result)
    return bool(savings) and savings[-1].fraction > NO_GAIN and (savings[-1].simulated_low or 0) > 0


def verdict(result: ReplayFigures) -> list[str]:
    """The saving first."""
    if not _shown(result):
        return ["No moment was simulated, so the gain is not known, and run times stay as logged."]
    parts = (_saving, _assumptions, _certainty, _more_to_gain)
    return [text for part in parts if (text := part(result))]


def _span(texts: list[str]) -> str:
    return " to ".join(dict.fromkeys(texts))


def _shorter(saved: float) -> str:
    return f"{duration(abs(saved))} {'longer' if saved < 0 else 'shorter'}"


def _saving(result: ReplayFigures) -> str:
    gain, savings = result.gain, _shown(result)
    fraction = savings[-1].fraction
    if abs(fraction) <= NO_GAIN:
        effect = f"would use the same {gain.node_hours:,.0f} node-hours as today"
    else:
        effect = (
            f"would use {_span([percent(abs(each.fraction)) for each in savings])} "
            f"{'fewer' if fraction > 0 else 'more'} node-hours than today: "
            f"{_span([_hours(abs(each.node_hours)) for each in savings])} "
            f"{'of' if fraction > 0 else 'on top of'} {_hours(gain.node_hours)}"
        )
    sentences = f"With {WAYS[SITE]}, these jobs {effect}. {_waiting(gain, savings)}"
    if has_gain(result):
        return sentences
    if fraction <= NO_GAIN:
        return f"There is no gain. {sentences}"
    return f"There is no clear gain: it is within the error of sampling. {sentences}"


def _hours(node_hours: float) -> str:
    return f"{node_hours:,.0f}" if node_hours >= 10 else f"{node_hours:.2g}"


def _waiting(gain: Gain, savings: list[Saving]) -> str:
    today = duration(gain.mean_wait)
    waits = sorted(gain.mean_wait - (each.mean_wait or 0) for each in savings)
    after = list(dict.fromkeys(map(duration, waits)))
    if after == [today]:
        return f"A job's average wait in the queue would stay at {today}."
    verb = "fall" if waits[-1] < gain.mean_wait else "rise" if waits[0] > gain.mean_wait else "go"
    end = after[0] if len(after) == 1 else f"between {after[0]} and {after[-1]}"
    return f"A job's average wait in the queue would {verb} from {today} to {end}."


def _assumptions(result: ReplayFigures) -> str:
    plausible = _span([f"{share:.0%}" for share in PLAUSIBLE_SHARES])
    options, workload = result.options, result.options.workload_name
    kind = "every process with every other" if workload == "all-to-all" else f"{workload} traffic"
    if options.workload == "all-to-all" and (options.packets, options.bytes) == (None, None):
        kind += " at once; in pairs, as with --bytes 1MiB, they gain far less"
    doing = f"communicating ({kind})"
    if (stated := options.communication_share) is None:
        shares = (
            f"The range is for jobs that spend {plausible} of their time {doing}; "
            "give your own figure with --communication-share."
        )
    else:
        savings = result.gain.deployments[SITE].savings
        ends = [percent(each.fraction) for each in savings if each.share in PLAUSIBLE_SHARES]
        # A queue has its accidents, so more speed need not save more waiting.
        least, most = PLAUSIBLE_SHARES
        waits = [each.mean_wait or 0 for each in savings if least <= each.share <= most]
        shares = (
            f"That is if jobs spend {stated:.0%} of their time {doing}. At a plausible "
            f"{plausible}, the saving is {_span(ends)} of the node-hours, and the wait is "
            f"{_span([_shorter(each) for each in (min(waits), max(waits))])}."
        )
    if result.gain.today == AS_RUN:
        return (
            f"{shares} Today means the nodes that the jobs really had. Both waits come from "
            "replaying the queue, so that only the placement differs."
        )
    return f"{shares} Today means plain Slurm, without a topology."


def _certainty(result: ReplayFigures) -> str:
    saving = _shown(result)[-1]
    lead = f"These figures come from simulating sampled moments ({result.told_by})."
    if saving.simulated_low is None:
        return f"{lead} One moment gives no interval: ask for more with --moments."
    return f"{lead} The 95% interval of the {percent(saving.fraction)} is {interval(saving)}."


def interval(saving: Saving) -> str:
    if saving.simulated_low is None:
        return "-"
    return _span([percent(saving.simulated_low), percent(saving.simulated_high)])


def _more_to_gain(result: ReplayFigures) -> str:
    def saved(name: str) -> str:
        return _span([percent(each.fraction) for each in _shown(result, name)])

    remedies = [
        f"{_REMEDIES[name]} wins back {_part(each.won_back)} (saving {saved(name)})"
        for name, each in result.gain.deployments.items()
        if each.won_back is not None
    ]
    if not remedies or _shown(result, BALANCED)[-1].fraction <= NO_GAIN:
        return ""
    return (
        f"More is possible: {WAYS[BALANCED]} would save {saved(BALANCED)}. Slurm gets less, as "
        "it picks the nodes and puts a job's processes on them in the order of their names. "
        f"Of the difference, {', and '.join(remedies)}."
    )


def _part(won_back: float) -> str:
    return "none" if won_back < 0.005 else "all" if won_back > 0.995 else f"{won_back:.0%}"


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


def tables(result: ReplayFigures) -> list[tuple[list[str], list[list[str]]]]:
    return [each for each in (summary_table(result), speedup_table(result)) if each[1]]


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
