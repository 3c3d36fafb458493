"""Rows of text that the terminal and the report both show."""

import pandas as pd

from hxalloc._studies.paper.published import STRATEGIES
from hxalloc._studies.paper.reproduction import Reproduction

TextTable = tuple[list[str], list[list[str]]]
"""Headers and rows."""


def _beside(ours: object, theirs: object) -> str:
    return f"{ours} ({theirs})"


def _yes_no(truth: object) -> str:
    return "yes" if truth else "no"


def _setting(ranks: int, occupancy: int | None) -> str:
    return f"{ranks} ranks\n" + ("in noise" if pd.isna(occupancy) else f"{occupancy}% full")


def properties(result: Reproduction) -> TextTable:
    headers = ["strategy", "function", "convexity", "switch\nlocality", "mean\ndistance"]
    headers += ["max\ndistance", "true PB", "bound", "printed PB"]
    return headers, [
        [
            row["strategy"],
            row["paper_function"],
            _beside(row["convexity"], row["paper_convexity"]),
            _beside(_yes_no(row["switch_locality"]), _yes_no(row["paper_switch_locality"])),
            _beside(f"{row['mean_distance']:.2f}", f"{row['paper_mean_distance']:g}"),
            _beside(f"{row['max_distance']:g}", row["paper_max_distance"]),
            f"{row['bandwidth']:.2f}",
            f"{row['bandwidth_bound']:.2f}",
            row["paper_formula"]
            + ("" if row["paper_formula"].isdigit() else f" = {row['paper_bandwidth']:.2f}"),
        ]
        for row in result.table_1.reset_index().to_dict("records")
    ]


def speeds(result: Reproduction, table: int) -> TextTable:
    """Table 3 or 4, a row for each strategy, with the paper's figures in brackets."""
    rows = result.tables.table == table
    ours, theirs = result.tables[rows], result.published[rows]
    headers = ["strategy", *map(_setting, ours.ranks, ours.occupancy)]
    return headers, [[name, *map(_cell, ours[name], theirs[name])] for name in STRATEGIES]


def _cell(ours: float, theirs: float | None = None) -> str:
    if pd.isna(ours):
        return "-"
    return f"{ours:.2f}" if theirs is None else _beside(f"{ours:.2f}", f"{theirs:.2f}")


def extra(result: Reproduction, part: str) -> TextTable:
    rows = result.extras[result.extras.extra == part]
    headers = ["strategy"] + [
        f"{row['routing']}\n{_setting(row['ranks'], row['occupancy'])}"
        + ("\npartitioned" if row["fabric_partitioning"] else "")
        for row in rows.to_dict("records")
    ]
    spread = rows[list(STRATEGIES)].max(axis="columns") - rows[list(STRATEGIES)].min(axis="columns")
    body = [[name, *map(_cell, rows[name])] for name in STRATEGIES if rows[name].notna().any()]
    cycles = ["diagonal's mean cycles", *(f"{each:,.0f}" for each in rows.diagonal_makespan)]
    return headers, [*body, ["best less worst", *map(_cell, spread)], cycles]


def peaks(result: Reproduction) -> TextTable:
    return ["replicas", "kernel", "over", "speed-up"], [
        [
            str(peak.replicas),
            _beside(peak.kernel, peak.paper_kernel),
            peak.over,
            _cell(peak.speedup, peak.paper_speedup),
        ]
        for peak in result.peaks
    ]


def size(result: Reproduction) -> str:
    seeds = "one seed" if result.seeds == 1 else f"{result.seeds} seeds"
    return f"{result.packets:,} packets per rank, {seeds}; packet model"
