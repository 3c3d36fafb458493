"""One colour and one marker for each strategy, the same in every figure."""

from typing import NamedTuple
from zlib import crc32


class Style(NamedTuple):
    color: str
    marker: str


# Okabe and Ito's palette, with Paul Tol's wine for their yellow, which fades on white.
_STYLES = {
    "row": Style("#D55E00", "s"),
    "diagonal": Style("#0072B2", "o"),
    "full-spread": Style("#009E73", "^"),
    "rectangular": Style("#E69F00", "D"),
    "l-shape": Style("#CC79A7", "v"),
    "random-switch": Style("#56B4E9", "P"),
    "random-endpoint": Style("#882255", "X"),
    "balanced": Style("#000000", "*"),
    "site": Style("#332288", "p"),
    "site-by-leaf": Style("#44AA99", "d"),
    "site-srun": Style("#999933", "8"),
    "as-run": Style("#777777", "h"),
    "rest": Style("#BBBBBB", "."),
}
_SPARE_COLORS = ("#332288", "#999933", "#44AA99", "#AA4499", "#117733", "#CC6677", "#663300")
_SPARE_MARKERS = "<>dH8"


def style_of(strategy: str) -> Style:
    """A user's strategy gets a spare style that depends only on its name."""
    draw = crc32(strategy.encode())
    spare = Style(
        _SPARE_COLORS[draw % len(_SPARE_COLORS)], _SPARE_MARKERS[draw % len(_SPARE_MARKERS)]
    )
    return _STYLES.get(strategy, spare)


def nth_style(index: int) -> Style:
    """For series that are not strategies, such as routings. It borrows no strategy's colour."""
    return Style(_SPARE_COLORS[index % len(_SPARE_COLORS)], "os^Dv"[index % 5])
