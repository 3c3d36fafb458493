"""The switch grid in the terminal: one label and one colour for each job."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, product
from string import ascii_uppercase
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hxalloc._network.fabric import Fabric
    from hxalloc._network.hyperx import HyperX
    from hxalloc._support.arrays import Ints

MAX_SWITCHES = 8192

_GAP = 3
# Okabe and Ito's colours, then Tol's: both sets stay distinct for the colour-blind.
_COLOURS = (
    *("#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#F0E442", "#0072B2", "#D55E00", "#BBBBBB"),
    *("#99DDFF", "#EE8866", "#44BB99", "#FFAABB", "#AAAA00", "#AA4499", "#EEDD88", "#77AADD"),
)

_Span = tuple[str, str]
"""A text and its style."""


def job_label(index: int) -> str:
    """A, B, ... Z, AA, AB, ...: what the grid calls the job at this position."""
    before, letter = divmod(index, len(ascii_uppercase))
    return (job_label(before - 1) if before else "") + ascii_uppercase[letter]


def print_grid(machine: Fabric, jobs: Sequence[Ints]) -> None:
    """Draw which job is on each switch. A HyperX's planes stand side by side."""
    from rich.console import Console
    from rich.text import Text

    from hxalloc._network.hyperx import HyperX

    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if machine.switches > MAX_SWITCHES:
        console.print(f"The grid is not drawn past {MAX_SWITCHES:,} switches.")
        return
    cells = _cells(machine, jobs)
    cell_width = max(len(text) for text, _ in cells) + 1
    padded = [(text.ljust(cell_width), style) for text, style in cells]
    drawn = _planes(machine, padded) if isinstance(machine, HyperX) else [_rows(machine, padded)]
    planes = [[Text.assemble(*line) for line in plane] for plane in drawn]
    width = max(len(line) for plane in planes for line in plane) + _GAP
    abreast = max((console.width + _GAP) // width, 1)
    for start in range(0, len(planes), abreast):
        for lines in zip(*planes[start : start + abreast], strict=True):
            row = Text().join(line + " " * (width - len(line)) for line in lines)
            row.rstrip()
            console.print(row)
        console.print()
    console.print(_key([text for text, _ in cells]))


def _cells(machine: Fabric, jobs: Sequence[Ints]) -> list[_Span]:
    """The text and style of each switch. A shared one shows the job with most endpoints on it."""
    import numpy as np

    holder, held, sharers = np.zeros((3, machine.switches), int)
    for index, endpoints in enumerate(jobs):
        switches = machine.switch_of(endpoints)
        counts = np.bincount(switches, minlength=machine.switches)
        holder[counts > held] = index
        held = np.maximum(held, counts)
        sharers += counts > 0

    def cell(switch: int) -> _Span:
        if switch in machine.failed_switches:
            return "#", "red"
        if not held[switch]:
            return "." if machine.endpoint_counts[switch] else "-", "dim"
        label = job_label(holder[switch])
        if held[switch] < machine.endpoint_counts[switch]:
            label = label.lower() + ("+" if sharers[switch] > 1 else "")
        return label, f"black on {_COLOURS[holder[switch] % len(_COLOURS)]}"

    return [cell(switch) for switch in range(machine.switches)]


def _rows(machine: Fabric, cells: list[_Span]) -> list[list[_Span]]:
    rows = machine.rows()
    margin = max(len(title) for title, _ in rows)
    return [
        [(f"{title:>{margin}}  ", "dim"), *(cells[switch] for switch in switches)]
        for title, switches in rows
    ]


def _planes(machine: HyperX, cells: list[_Span]) -> Iterator[list[list[_Span]]]:
    *outer, rows, columns = (1, *machine.sides) if machine.dimensions == 1 else machine.sides
    width, margin = len(cells[0][0]), len(str(rows - 1)) + 1 if machine.dimensions > 1 else 0
    # Where the numbers are wider than the cells, every few columns get one.
    every = -(-(len(str(columns - 1)) + 1) // width)
    ruler = " " * margin + "".join(f"{x:<{every * width}}" for x in range(0, columns, every))
    remaining = iter(cells)
    for position in product(*map(range, outer)):
        lines = [[(f"[{', '.join(map(str, position))}, *, *]", "bold")]] if outer else []
        lines.append([(ruler, "dim")])
        for y in range(rows):
            number = f"{y:>{margin - 1}} " if margin else ""
            lines.append([(number, "dim"), *islice(remaining, columns)])
        yield lines


def _key(texts: list[str]) -> str:
    meanings = {
        "A: a whole switch": any(text.isupper() for text in texts),
        "a: part of one": any(text.islower() and text.isalpha() for text in texts),
        "a+: shared, and A has most of it": any(text.endswith("+") for text in texts),
        ".: no job": "." in texts,
        "-: no endpoints": "-" in texts,
        "#: failed": "#" in texts,
    }
    return "   ".join(meaning for meaning, shown in meanings.items() if shown)
