"""Tables as plain text, for results that print themselves."""

from collections.abc import Iterable, Sequence
from textwrap import fill
from typing import NamedTuple

from rich.cells import cell_len  # Rich's own tables take a millisecond a row

_PAGE_WIDTH = 80


class Column(NamedTuple):
    header: str
    """It may have several lines."""
    cells: Sequence[str]
    side: str = ">"


def ruled(columns: Sequence[Column]) -> list[str]:
    """The headers, a rule and the rows; tight enough for 80 columns."""
    depth, texts = max(column.header.count("\n") for column in columns), []
    for header, cells, side in columns:
        top = [""] * (depth - header.count("\n")) + header.split("\n")
        width = max(map(cell_len, (*top, *cells)))
        lines = (*top, "─" * width, *cells)
        texts.append([f"{each:{side}{width + len(each) - cell_len(each)}}" for each in lines])
    return ["  ".join(line).rstrip() for line in zip(*texts, strict=True)]


def headers_and_rows(columns: Sequence[Column]) -> tuple[list[str], list[tuple[str, ...]]]:
    rows = zip(*(column.cells for column in columns), strict=True)
    return [column.header for column in columns], list(rows)


def filled(paragraphs: Iterable[str]) -> str:
    return "\n".join(fill(each, _PAGE_WIDTH, break_on_hyphens=False) for each in paragraphs)


def table_text(title: str, columns: Sequence[Column], legend: str, notes: Iterable[str]) -> str:
    prose = filled([legend, *(f"Note: {note}." for note in notes)])
    return "\n".join([title, "", *ruled(columns), "", prose])
