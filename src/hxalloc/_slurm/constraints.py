"""Which nodes satisfy a `--constraint`."""

import re
from collections.abc import Iterator, Mapping, Set

from hxalloc._slurm.options import Unplaceable

Features = Mapping[str, Set[str]]
"""The features of each node."""

_TERM = r"[^][()&|,*\s]+"
_GROUP = rf"(?:{_TERM}|\({_TERM}(?:[&|,]{_TERM})*\))"
_FLAT = re.compile(rf"{_GROUP}(?:[&|,]{_GROUP})*")


def satisfying(constraint: str | None, features: Features) -> set[str]:
    if not constraint:
        return set(features)
    if not _FLAT.fullmatch(constraint):
        raise Unplaceable(f"the constraint {constraint!r} has brackets or counts, or is nested")
    return _evaluate(iter(re.findall(rf"{_TERM}|.", constraint)), features)


def _evaluate(tokens: Iterator[str], features: Features) -> set[str]:
    """Slurm reads from left to right: `&` binds no tighter than `|`."""
    nodes: set[str] = set()
    operator = "|"
    for token in tokens:
        if token == ")":
            break
        if token in ("&", ",", "|"):
            operator = token
            continue
        if token == "(":
            operand = _evaluate(tokens, features)
        else:
            operand = {node for node, has in features.items() if token in has}
        nodes = nodes | operand if operator == "|" else nodes & operand
    return nodes
