"""The HTML report of a replay."""

from collections.abc import Callable
from math import nan

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hxalloc._replay import wording
from hxalloc._replay.figures import Gain, ReplayFigures, SizeClass
from hxalloc._replay.wording import duration, figure, percent
from hxalloc._reports.figures import add_legend, draw_bars, panels
from hxalloc._reports.page import Page
from hxalloc._reports.style import style_of

_BOXES = "Marks are medians, thick lines span the middle half, and thin ones 10% to 90% of jobs."
_GROUP_WIDTH = 0.7
_SIZE_COLUMNS: dict[str, Callable[[SizeClass], str]] = {
    "jobs": lambda each: f"{each.jobs:,}",
    "PB": lambda each: figure(each.bandwidth),
    "PB, 10%": lambda each: figure(each.bandwidth_percentiles.get("p10")),
    "PB, 90%": lambda each: figure(each.bandwidth_percentiles.get("p90")),
    "locality": lambda each: figure(each.switch_locality, ".0%"),
    "on fewest switches": lambda each: figure(each.fewest_switches, ".0%"),
    "distance": lambda each: figure(each.mean_distance),
    "mean wait": lambda each: duration(each.mean_wait),
}


def build_page(result: ReplayFigures) -> Page:
    page = Page(f"Replay of {result.log.name}")
    saving, *reasons = wording.verdict(result)
    page.callout(saving, tone="good" if wording.has_gain(result) else "unsure")
    for text in reasons:
        page.text(text)
    if result.model:
        _add_gain(page, result.gain)
    page.section("Strategies")
    page.text(wording.accounting(result))
    page.table(*wording.summary_table(result), strategy_column=0)
    page.bullets(wording.notes(result))
    _add_speedups(page, result)
    _add_waiting(page, result)
    _add_placements(page, result)
    page.section("The log")
    options = result.options
    page.text(
        f"Cores per node: {options.cores_per_node}. Job sizes scaled by {options.scale:g}. "
        f"Seed: {options.seed}."
    )
    page.bullets(result.remarks)
    return page


def _add_gain(page: Page, gain: Gain) -> None:
    page.section("What each way to deploy saves")
    page.bullets(f"{name}: {wording.WAYS[name]}." for name in gain.deployments)
    rows = [
        [
            name if each is deployment.savings[0] else "",
            f"{each.share:.0%}",
            f"{each.node_hours:,.0f}",
            percent(each.fraction),
            wording.interval(each),
            duration(each.mean_wait),
        ]
        for name, deployment in gain.deployments.items()
        for each in deployment.savings
    ]
    page.table(
        ["deployed", "share", "node-hours saved", "of today's", "95% interval", "wait saved"],
        rows,
        caption="The share is the part of their time that jobs spend communicating. "
        "A negative saving is a loss.",
    )


def _add_speedups(page: Page, result: ReplayFigures) -> None:
    speedups = wording.speedups_of(result)
    if not speedups:
        return
    points = {
        name: (each.mean, each.low or nan, each.high or nan) for name, each in speedups.items()
    }
    page.section("Speed-up of communication")
    with panels(size=(6.0, 0.9 + 0.35 * len(points))) as (drawing, (axes,)):
        draw_bars(axes, points)
        axes.axvline(1, color="#555555", linewidth=1, linestyle="--")
        axes.set_xlabel(f"speed-up of communication over plain Slurm, under {result.routing}")
    page.figure(
        drawing,
        "speed-up",
        f"Bars: the jobs of each sampled moment ran {result.options.workload_name} traffic "
        f"together ({result.told_by}), once as the strategy placed them, and once as plain "
        "Slurm would have at the same start times. Every node-hour of a job that communicates "
        "weighs the same. Whiskers: 95% intervals.",
    )
    page.table(*wording.speedup_table(result), strategy_column=0)


def _add_placements(page: Page, result: ReplayFigures) -> None:
    page.section("Placement by job size")
    page.text(
        "These figures describe where jobs ran, and do not tell how fast: for that, go by the "
        "simulated speed-up. PB (partition bandwidth) is what a job's nodes could send to each "
        "other if their traffic were spread ideally over shortest paths."
    )
    if too_large := max(each.bandwidth_skipped for each in result.strategies.values()):
        page.text(f"PB leaves out up to {too_large:,} jobs whose linear program is too large.")
    if any(each.bandwidth is not None for each in result.strategies.values()):
        page.figure(
            _by_size(result, "partition bandwidth", lambda each: each.bandwidth_percentiles),
            "bandwidth",
            f"PB of jobs larger than one switch; at 1, all nodes can send at full rate. {_BOXES}",
        )
    page.figure(
        _by_size(result, "mean distance (hops)", lambda each: each.distance_percentiles),
        "distance",
        f"Mean distance between a job's nodes. {_BOXES}",
    )
    locality = _by_size(result, "jobs with switch locality", _locality)
    locality.axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    page.figure(
        locality,
        "locality",
        "A job has switch locality if it fills every switch that it touches, so its size must be "
        f"a multiple of {result.machine.nodes_per_switch}.",
    )
    page.table(
        ["nodes", "strategy", *_SIZE_COLUMNS],
        [
            [sizes, name, *(cell(each) for cell in _SIZE_COLUMNS.values())]
            for sizes, members in _classes(result).items()
            for name, each in members.items()
        ],
        left=2,
        strategy_column=1,
    )


def _locality(each: SizeClass) -> dict[str, float]:
    return {"p50": each.switch_locality or 0.0}


def _classes(result: ReplayFigures) -> dict[str, dict[str, SizeClass]]:
    """For each range of sizes, ascending, what each strategy has in it."""
    pairs = [(name, sizes) for name, each in result.strategies.items() for sizes in each.by_size]
    classes: dict[str, dict[str, SizeClass]] = {}
    for name, each in sorted(pairs, key=lambda pair: pair[1].smallest):
        ends = dict.fromkeys((each.smallest, each.largest))
        classes.setdefault("–".join(f"{end:,}" for end in ends), {})[name] = each
    return classes


def _by_size(
    result: ReplayFigures, quantity: str, spread_of: Callable[[SizeClass], dict[str, float]]
) -> Figure:
    names = list(result.strategies)
    classes = {
        sizes: members
        for sizes, members in _classes(result).items()
        if any(map(spread_of, members.values()))
    }
    with panels(size=(max(6.0, 1.1 * len(classes)), 2.9)) as (drawing, (axes,)):
        for column, members in enumerate(classes.values()):
            for name, each in members.items():
                offset = (names.index(name) + 0.5) / len(names) - 0.5
                _draw_spread(axes, column + _GROUP_WIDTH * offset, spread_of(each), name)
        axes.set_xticks(range(len(classes)), list(classes))
        axes.set_xticks([edge - 0.5 for edge in range(len(classes) + 1)], minor=True)
        axes.grid(axis="x", visible=False)
        axes.grid(axis="x", which="minor")
        axes.tick_params(axis="x", which="both", length=0, pad=7)
        axes.set(xlabel="job size (nodes)", ylabel=quantity, xlim=(-0.5, len(classes) - 0.5))
        axes.set_ylim(bottom=0)
        add_legend(drawing, names)
    return drawing


def _draw_spread(axes: Axes, x: float, spread: dict[str, float], strategy: str) -> None:
    color, marker = style_of(strategy)
    if "p10" in spread:
        axes.vlines(x, spread["p10"], spread["p90"], color=color, linewidth=1)
        axes.vlines(x, spread["p25"], spread["p75"], color=color, linewidth=6, alpha=0.4)
    if spread:
        axes.plot(x, spread["p50"], color=color, marker=marker, markersize=6, clip_on=False)


def _add_waiting(page: Page, result: ReplayFigures) -> None:
    page.section("Waiting")
    page.text(
        "Jobs are scheduled first come, first served, with EASY backfill. A strategy never refuses "
        "a job that fits, so their waits differ only if their run times do."
    )
    page.table(
        ["strategy", "utilisation", "mean wait", "median", "90%", "99%", "longest"],
        [
            [name, figure(each.utilization, ".1%"), duration(each.mean_wait)]
            + [duration(each.wait_percentiles.get(f"p{rank}")) for rank in (50, 90, 99, 100)]
            for name, each in result.strategies.items()
        ],
        strategy_column=0,
    )
