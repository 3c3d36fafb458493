"""The placer's first rule: as few switches as possible, and the remainder where it fits best."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hxalloc._arrays import Ints


@dataclass(frozen=True)
class Choice:
    """Any `count` of the `switches` will do. Each gives `take` endpoints."""

    switches: Ints
    count: int
    take: int


@dataclass(frozen=True)
class Alternatives:
    """The placements that are equal in locality."""

    fixed: Ints
    """What every one of them takes from each switch: those with more room than the main choice."""
    main: Choice
    remainder: Choice

    @classmethod
    def of(cls, room: Ints, size: int) -> Self:
        """`room` counts the free endpoints on each switch, and must be less than `size` on all."""
        roomiest = np.sort(room[room > 0])[::-1]
        emptied = roomiest[: np.searchsorted(roomiest.cumsum(), size, side="right")]
        least, left = int(emptied[-1]), size - int(emptied.sum())
        main = Choice(np.flatnonzero(room == least), int((emptied == least).sum()), least)
        fit = room[room >= left].min()
        remainder = Choice(np.flatnonzero(room == fit), int(left > 0), left)
        return cls(room * (room > least), main, remainder)
