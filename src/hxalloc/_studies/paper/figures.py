"""The paper's figures, drawn from our measurements."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hxalloc._reports.figures import add_legend, draw_bars, draw_line, panels
from hxalloc._reports.maps import placement_maps
from hxalloc._reports.style import nth_style, style_of
from hxalloc._runs.statistics import mean_interval
from hxalloc._studies.paper.experiments import Experiment
from hxalloc._studies.paper.measurements import Measurements
from hxalloc._studies.paper.properties import ENDPOINTS_BY_RADIX, MACHINE, partitions
from hxalloc._studies.paper.published import STRATEGIES

_THOUSANDS = "{x:,.0f}"


def scalability() -> Figure:
    radixes = range(4, 257, 4)
    with panels(size=(5.6, 3.6)) as (figure, [axes]):
        for index, (name, endpoints) in enumerate(ENDPOINTS_BY_RADIX.items()):
            color, marker = nth_style(index)
            # Two of the lines coincide, so their markers take turns.
            look = {"color": color, "marker": marker, "markevery": (3 + 4 * (index % 2), 8)}
            axes.semilogy(radixes, [*map(endpoints, radixes)], label=name, **look)
        axes.set(xlabel="ports per switch (radix)", ylabel="endpoints", xlim=(0, 260))
        axes.minorticks_off()
        axes.legend(loc="lower right")
    return figure


def partition_maps() -> Figure:
    """Every partition of every strategy. A switch that only one of them uses bears its number."""
    jobs = {name: partitions(name) for name in STRATEGIES}
    figure = placement_maps([(name, MACHINE, [(name, job) for job in jobs[name]]) for name in jobs])
    for axes, name in zip(figure.axes, jobs, strict=True):
        for number, job in enumerate(jobs[name]):
            switches, ranks = np.unique(MACHINE.switch_of(job), return_counts=True)
            for y, x in MACHINE.coordinates(switches[ranks == MACHINE.concentration]):
                color = "white" if number == 0 else "#333333"
                axes.text(x, y, str(number), color=color, size=7, ha="center", va="center")
    return figure


def scaling(measured: Measurements, experiments: Sequence[Experiment]) -> Figure:
    """Makespan against replicas, with a panel for each workload."""
    replicas, first = [each.replicas for each in experiments], experiments[0]
    cycles = [measured.makespans(each) for each in experiments]
    with panels(len(first.workloads), size=(3.4, 2.9)) as (figure, grid):
        for axes, workload in zip(grid, first.workloads, strict=True):
            for name in reversed(first.strategies):
                points = [mean_interval(each[name][workload]) for each in cycles]
                draw_line(axes, replicas, points, style_of(name))
            axes.set(title=workload, xlabel="replicas", ylabel="makespan (cycles)", xticks=replicas)
            axes.set_ylim(bottom=max(0, axes.get_ylim()[0]))  # a wide interval may reach below zero
            axes.yaxis.set_major_formatter(_THOUSANDS)
        add_legend(figure, first.strategies)
    return figure


def interference(measured: Measurements, noisy: Experiment) -> Figure:
    """A bar for each strategy: pale as far as it runs alone, solid for what the noise adds."""
    cycles, alone = measured.makespans(noisy), measured.makespans(noisy.alone())
    names = noisy.strategies
    with panels(len(noisy.workloads), size=(3.4, 2.2), sharex=True) as (figure, grid):
        for axes, workload in zip(grid, noisy.workloads, strict=True):
            draw_bars(axes, {name: mean_interval(cycles[name][workload]) for name in names})
            isolated = [alone[name][workload].mean() for name in names]
            axes.barh(range(len(isolated)), isolated, color="white", alpha=0.6)
            axes.set(title=workload, xlabel="makespan (cycles)")
            axes.xaxis.set_major_formatter(_THOUSANDS)
            axes.locator_params(axis="x", nbins=4)
    return figure


def agreement(ours: pd.DataFrame, theirs: pd.DataFrame) -> Figure:
    """Every cell of Tables 3 and 4 against the paper's."""
    tables, others = list(ours.table.unique()), STRATEGIES[1:]
    with panels(len(tables), size=(4.0, 3.7)) as (figure, grid):
        for axes, table in zip(grid, tables, strict=True):
            rows = ours.table == table
            for name in others:
                color, marker = style_of(name)
                axes.plot(theirs[name][rows], ours[name][rows], marker, color=color)
            ends = [*axes.get_xlim(), *axes.get_ylim()]
            axes.axline((1, 1), slope=1, color="#999999", linewidth=1, zorder=1)
            axes.set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)))
            axes.set(title=f"Table {table}", xlabel="the paper", ylabel="hxalloc")
        add_legend(figure, others)
    return figure
