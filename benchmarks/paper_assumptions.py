"""Does a choice that the paper leaves open explain where Table 3 differs from ours?

    python benchmarks/paper_assumptions.py DIR [--all-cells] [--seeds N] [CHOICE ...]

Each choice replaces one assumption of `hxalloc paper`, whose runs in DIR are reused. By default,
only Full Spread and Random Endpoint on a full machine are measured.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from hxalloc._cli.terminal import print_table, progress_bar
from hxalloc._studies.paper.experiments import KERNELS, TABLE_3, TABLE_4
from hxalloc._studies.paper.measurements import Measurements
from hxalloc._studies.paper.published import gaps
from hxalloc._workloads.sizes import sized_workload

PACKETS = 512
MISSED = ["full-spread", "random-endpoint"]


def farthest_first(pattern, rng):
    """Rabenseifner's all-reduce with the largest messages between the most distant ranks."""
    ranks = np.arange(pattern.ranks)
    levels = range(1, pattern.ranks.bit_length())
    steps = [(pattern.ranks >> level, max(1, PACKETS // 2 >> level)) for level in levels]
    for tag, (mask, packets) in enumerate(steps + steps[::-1]):
        pattern.send(ranks, ranks ^ mask, packets, tag)
        pattern.receive(ranks, ranks ^ mask, packets, tag)


def changing(kind, change):
    """A choice that gives the workloads of one kind some other keys."""
    return lambda given, ranks: given | change(given, ranks) if given["kind"] == kind else given


def stencil_messages(packets):
    def change(given, ranks):
        size = min(packets, given["rounds"])
        return {"packets": size, "rounds": given["rounds"] // size}

    return changing("stencil", change)


def waiting_stencils(packets):
    def choice(given, ranks):
        if given["kind"] != "stencil":
            return given
        one_round = given | {"packets": packets, "rounds": 1}
        return {"kind": "phases", "rounds": given["rounds"] // packets, "phases": [one_round]}

    return choice


def farthest_all_reduce(given, ranks):
    return {"kind": "custom", "pattern": farthest_first} if given["kind"] == "all-reduce" else given


CHOICES = {
    "ours": {},
    "128-packets": {"packets": 128},
    "2048-packets": {"packets": 2048},
    "all-reduce-mirrored": {"change": changing("all-reduce", lambda *_: {"order": "mirrored"})},
    "all-reduce-farthest-first": {"change": farthest_all_reduce},
    "stencils-equal-rounds": {"change": changing("stencil", lambda *_: {"rounds": PACKETS // 8})},
    "stencils-16-packets": {"change": stencil_messages(16)},
    "stencils-one-round": {"change": stencil_messages(PACKETS)},
    "stencils-periodic": {"change": changing("stencil", lambda *_: {"periodic": True})},
    "stencils-8-wide": {"change": changing("stencil", lambda _, ranks: {"grid": [ranks // 8, 8]})},
    "stencils-waiting": {"change": waiting_stencils(1)},
    "stencils-waiting-16-packets": {"change": waiting_stencils(16)},
    "random-mapping": {"mapping": "random"},
}


def document(
    experiment, strategies, seeds, packets=PACKETS, change=lambda w, _: w, mapping="linear"
):
    study = experiment.document(packets, seeds)
    del study["packets_per_rank"]
    ranks = experiment.ranks
    workloads = [change(sized_workload(kernel, ranks, packets), ranks) for kernel in KERNELS]
    study["vary"] |= {"workload": workloads, "strategy": strategies or experiment.strategies}
    study["jobs"][0]["mapping"] = mapping
    return study


def measure(name, experiments, strategies, options):
    """A row of the paper's tables for each experiment."""
    documents = {
        each: document(each, strategies, options.seeds, **CHOICES[name]) for each in experiments
    }
    with progress_bar(name) as progress:
        measured = Measurements.take(documents, store=options.folder / "runs", progress=progress)
    return measured.table(experiments)


def missed_cells(name, options):
    full = [each for each in TABLE_3 if each.occupancy == 100]
    ours = measure(name, full, ["diagonal", *MISSED], options)
    cells = pd.concat(ours[strategy] for strategy in MISSED)
    return [name, *(f"{cell:.2f}" for cell in cells), f"{gaps(ours)[3]:.3f}"]


def all_cells(name, options):
    ours = measure(name, [*TABLE_3, *TABLE_4], None, options)
    return [name, *(f"{gap:.3f}" for gap in gaps(ours).values())]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("choices", nargs="*", help=", ".join(CHOICES))
    parser.add_argument("--all-cells", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    if arguments.all_cells:
        row, headers = all_cells, ["Table 3 gap", "Table 4 gap"]
    else:
        cells = [f"{strategy}\n{ranks}" for strategy in MISSED for ranks in (64, 128, 256)]
        row, headers = missed_cells, [*cells, "gap"]
    rows = [row(name, arguments) for name in arguments.choices or CHOICES]
    print_table(["choice", *headers], rows)
