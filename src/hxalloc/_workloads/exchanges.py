"""A collective is a list of exchanges, which all the members of its group share.

An exchange has a rule that tells each member's partners from its own place. So a collective is one
step a rank whatever its size, and both engines, the metrics and the placer read it from here.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Rule(IntEnum):
    SHIFT = 0
    """To the member `distance` further on, round the end."""
    SWEEP = 1
    """The same, and one further with each message."""
    SWAP = 2
    """With the member whose place differs in the bit `distance`, within a power of two."""
    FOLD = 3
    """The members from `distance` on send to those that lie `distance` before them."""
    UNFOLD = 4
    UP = 5
    """A level of a binomial tree: odd multiples of `distance` send to the multiple before."""
    DOWN = 6
    CIRCLE = 7
    """To the next member of a block of `distance`, round the block's end."""


class Exchange(NamedTuple):
    rule: Rule
    distance: int
    bytes: float
    """Of one message."""
    messages: int = 1
    """From each member that sends."""
    width: int = 1
    """How many of them are one step."""
    sums: bool = False
    is_paced: bool = True
    """As libraries run it. If not, a send never waits for its receiver."""
    folds: int = 1
    """How many messages in a row each stands for, with the bytes and the latencies of all."""


EXCHANGE = np.dtype(
    list(zip(Exchange._fields, ("i8", "i8", "f8", "i8", "i8", "?", "?", "i8"), strict=True)),
    align=True,
)
Exchanges = NDArray[np.void]


def folded(exchange: Exchange, times: int, volume: float) -> Exchange:
    """One message to each partner, for `times` the latencies and `volume` times the bytes."""
    laps = 1 if exchange.rule == Rule.SWEEP else exchange.messages
    size, messages = exchange.bytes * laps * volume, exchange.messages // laps
    return exchange._replace(bytes=size, messages=messages, folds=laps * times)


def partner(exchange: Any, message: Any, member: Any, size: int, is_sending: bool) -> Any:
    """The member that a message goes to, or else comes from; -1 if there is none.

    It is only arithmetic, so that NumPy can run it on all members and the engines on one.
    """
    rule, distance = exchange["rule"], exchange["distance"]
    if rule <= Rule.SWEEP:
        shift = distance + message * (rule == Rule.SWEEP)
        ahead = member + (shift if is_sending else size - shift)
        return ahead - size * (ahead >= size)
    if rule == Rule.CIRCLE:
        return member - member % distance + (member + (1 if is_sending else -1)) % distance
    if rule == Rule.SWAP:
        # Past the largest power of two, a place shares its top bit with the size.
        other, takes_part = member ^ distance, member & size < member ^ size
    elif is_sending == (rule == Rule.FOLD or rule == Rule.UP):
        is_child = member >= distance if rule < Rule.UP else member % (2 * distance) == distance
        other, takes_part = member - distance, is_child
    else:
        is_parent = member < distance if rule < Rule.UP else member % (2 * distance) == 0
        other, takes_part = member + distance, is_parent & (member + distance < size)
    return (other + 1) * takes_part - 1
