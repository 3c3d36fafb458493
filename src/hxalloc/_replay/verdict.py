"""The gain in plain sentences, for a reader who decides and does not run the machine."""

from hxalloc._replay.figures import Gain, ReplayFigures, Saving
from hxalloc._replay.gain import NO_GAIN, PLAUSIBLE_SHARES
from hxalloc._replay.options import AS_RUN, BALANCED, SITE, SITE_BY_LEAF, SITE_SRUN
from hxalloc._replay.wording import duration, percent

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


def _shown(result: ReplayFigures, gain: Gain, name: str) -> list[Saving]:
    """The saving at the stated share or, without one, at both ends of the plausible ones."""
    stated, savings = result.options.communication_share, gain.deployments[name].savings
    return [each for each in savings if stated in (None, each.share)]


def has_gain(result: ReplayFigures) -> bool:
    """Whether there is a saving that the sampling of moments does not put in doubt."""
    savings = _shown(result, result.gain, result.gain.deployed)
    return bool(savings) and savings[-1].fraction > NO_GAIN and (savings[-1].simulated_low or 0) > 0


def verdict(result: ReplayFigures) -> list[str]:
    """The saving first."""
    if not result.gain.deployments[result.gain.deployed].savings:
        return ["No moment was simulated, so the gain is not known, and run times stay as logged."]
    parts = (_saving, _assumptions, _certainty, _more_to_gain)
    return [text for part in parts if (text := part(result, result.gain))]


def _span(texts: list[str]) -> str:
    return " to ".join(dict.fromkeys(texts))


def _shorter(saved: float) -> str:
    return f"{duration(abs(saved))} {'longer' if saved < 0 else 'shorter'}"


def _saving(result: ReplayFigures, gain: Gain) -> str:
    savings = _shown(result, gain, gain.deployed)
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
    sentences = f"With {WAYS[gain.deployed]}, these jobs {effect}. {_waiting(gain, savings)}"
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


def _assumptions(result: ReplayFigures, gain: Gain) -> str:
    plausible = _span([f"{share:.0%}" for share in PLAUSIBLE_SHARES])
    workload = result.options.workload_name
    kind = "every process with every other" if workload == "all-to-all" else f"{workload} traffic"
    options = result.options
    if options.workload == "all-to-all" and (options.packets, options.bytes) == (None, None):
        kind += " at once; in pairs, as with --bytes 1MiB, they gain far less"
    doing = f"communicating ({kind})"
    if (stated := result.options.communication_share) is None:
        shares = (
            f"The range is for jobs that spend {plausible} of their time {doing}; "
            "give your own figure with --communication-share."
        )
    else:
        savings = gain.deployments[gain.deployed].savings
        ends = [percent(each.fraction) for each in savings if each.share in PLAUSIBLE_SHARES]
        # A queue has its accidents, so more speed need not save more waiting.
        waits = sorted(each.mean_wait or 0 for each in savings if each.share in PLAUSIBLE_SHARES)
        shares = (
            f"That is if jobs spend {stated:.0%} of their time {doing}. At a plausible "
            f"{plausible}, the saving is {_span(ends)} of the node-hours, and the wait is "
            f"{_span([_shorter(each) for each in waits])}."
        )
    if gain.today == AS_RUN:
        return (
            f"{shares} Today means the nodes that the jobs really had. Both waits come from "
            "replaying the queue, so that only the placement differs."
        )
    return f"{shares} Today means plain Slurm, without a topology."


def _certainty(result: ReplayFigures, gain: Gain) -> str:
    saving = _shown(result, gain, gain.deployed)[-1]
    lead = f"These figures come from simulating sampled moments ({result.told_by})."
    if saving.simulated_low is None:
        return f"{lead} One moment gives no interval: ask for more with --moments."
    return f"{lead} The 95% interval of the {percent(saving.fraction)} is {_interval(saving)}."


def _interval(saving: Saving) -> str:
    if saving.simulated_low is None:
        return "-"
    return _span([percent(saving.simulated_low), percent(saving.simulated_high)])


def _more_to_gain(result: ReplayFigures, gain: Gain) -> str:
    def saved(name: str) -> str:
        return _span([percent(each.fraction) for each in _shown(result, gain, name)])

    remedies = [
        f"{_REMEDIES[name]} wins back {_part(each.won_back)} (saving {saved(name)})"
        for name, each in gain.deployments.items()
        if each.won_back is not None
    ]
    if not remedies or _shown(result, gain, BALANCED)[-1].fraction <= NO_GAIN:
        return ""
    return (
        f"More is possible: {WAYS[BALANCED]} would save {saved(BALANCED)}. Slurm gets less, as "
        "it picks the nodes and puts a job's processes on them in the order of their names. "
        f"Of the difference, {', and '.join(remedies)}."
    )


def _part(won_back: float) -> str:
    return "none" if won_back < 0.005 else "all" if won_back > 0.995 else f"{won_back:.0%}"


def gain_table(gain: Gain) -> tuple[list[str], list[list[str]]]:
    """What each deployment saves, for each share."""
    rows = [
        [
            name if each is deployment.savings[0] else "",
            f"{each.share:.0%}",
            f"{each.node_hours:,.0f}",
            percent(each.fraction),
            _interval(each),
            duration(each.mean_wait),
        ]
        for name, deployment in gain.deployments.items()
        for each in deployment.savings
    ]
    headers = ["deployed", "share", "node-hours saved", "of today's", "95% interval", "wait saved"]
    return headers, rows
