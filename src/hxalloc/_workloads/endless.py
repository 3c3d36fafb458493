"""Endless traffic from a user's own pattern or matrix."""

import numpy as np

from hxalloc._errors import InputError
from hxalloc._workloads.pattern import CHANCES, FOREVER, Amount, Op, Pattern, to_peers


def made_endless(rule: Pattern) -> Pattern:
    """Each packet's destination is drawn in proportion to what the `rule` sends there."""
    steps = rule._steps()
    if np.isin(steps["op"], (Op.RECEIVE, Op.COMPUTE)).any():
        raise InputError("with a `load`, a pattern only sends; drop its receives and pauses")
    sent = steps[to_peers(steps)]
    senders, which, spans = np.unique(sent["rank"], return_inverse=True, return_counts=True)
    weights = np.maximum(sent["bytes"], 1) * sent["runs"]
    shares = weights / np.bincount(which, weights)[which]

    pattern = Pattern(rule.ranks, rule._units)
    pattern._is_timed, columns = rule._is_timed, pattern._streamed(Amount(FOREVER))
    pattern._add(op=Op.DRAW, rank=senders, span=spans, **columns)
    chances = np.maximum((shares * CHANCES).round(), 1)
    pattern._add(op=Op.SHARE, rank=sent["rank"], peer=sent["peer"], count=chances, bytes=shares)
    return pattern
