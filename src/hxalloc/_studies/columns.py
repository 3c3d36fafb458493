"""Tables as plain text, for results that print themselves."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple


class Column(NamedTuple):
    header: str
    """Of two lines."""
    cells: Sequence[str]
    side: str = ">"


def ruled(columns: Sequence[Column]) -> list[str]:
    """The headers, a rule and the rows; tight enough for 80 columns."""
    texts = []
    for header, cells, side in columns:
        top = header.split("\n")
        width = max(map(len, (*top, *cells)))
        texts.append([f"{cell:{side}{width}}" for cell in (*top, "─" * width, *cells)])
    return ["  ".join(line).rstrip() for line in zip(*texts, strict=True)]


def with_spreads(
    pairs: Sequence[tuple[float, float | None]], unit: float, decimals: int
) -> list[str]:
    """Means in a unit, each with its spread as a percentage, lined up."""
    spreads = ["" if spread is None else f" ±{spread / (mean or 1):.0%}" for mean, spread in pairs]
    width = max(map(len, spreads))
    return [
        f"{mean / unit:,.{decimals}f}{spread:>{width}}"
        for (mean, _), spread in zip(pairs, spreads, strict=True)
    ]


def bandwidth_text(value: float | None) -> str:
    return "skipped" if value is None else "no limit" if value == inf else f"{value:.2f}"
