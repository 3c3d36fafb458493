"""What limits a job, in one sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_NAMED = 2
_WORTH_A_MENTION = 0.2
_WORDS = {
    "computation": "computation",
    "summing": "the hosts' summing in reductions",
    "latency": "latency",
    "nodes": "copies inside nodes",
    "adapters": "the nodes' adapters",
    "cables": "cables",
}


@dataclass(frozen=True)
class Limit:
    kind: str
    """``computation``, ``summing``, ``latency``, ``nodes``, ``adapters`` or ``cables``."""
    sentence: str
    shares: dict[str, float]
    """Of the job's time, by kind. For an endless job, of the traffic that is held back."""
    links: list[str]
    """Up to 16 of the cables or adapters that are to blame."""

    def __str__(self) -> str:
        return self.sentence


def limit_of(
    shares: Mapping[str, float],
    links: Sequence[str] = (),
    *,
    count: int = 0,
    whole: str = "its time",
) -> Limit:
    """`links` are of the kind with the largest share.

    They are the first of `count` that hold the job throughout or, without one, some of those
    that do so in turn.
    """
    shares = {
        kind: round(shares[kind], 3)
        for kind in sorted(shares, key=shares.__getitem__, reverse=True)
        if shares[kind] >= 0.0005
    }
    kind, *others = shares
    what, named = _WORDS[kind], " and ".join(links[:_NAMED])
    if count:
        what = f"{count:,} {kind}" if count > 1 else f"one {kind.removesuffix('s')}"
    elif links:
        what = f"different {kind} in turn"
    sentence = f"Limited by {what} ({shares[kind]:.0%} of {whole})"
    if links:
        sentence += f": {named}" if 0 < count <= _NAMED else f", such as {named}"
    if others and shares[others[0]] >= _WORTH_A_MENTION:
        sentence += f"; then by {_WORDS[others[0]]} ({shares[others[0]]:.0%})"
    return Limit(kind, f"{sentence}.", shares, list(links))
