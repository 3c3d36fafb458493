"""Which nodes satisfy a `--constraint`."""

import re
from collections.abc import Iterator, Mapping, Set

from hxalloc._slurm.options import Unplaceable

Features = Mapping[str, Set[str]]
"""The features of each node."""

_TERM = r"[^][()&|,*\s]+"
_GROUP = rf"(?:{_TERM}|\({_TERM}(?:[&|,]{_TERM})*\))"
_FLAT = re.compile(rf"{_GROUP}(?:[&|,]{_GROUP})*")
_ONE_OF = re.compile(rf"\[({_TERM}(?:\|{_TERM})*)\]")


def pools(constraint: str | None, features: Features) -> list[set[str]]:
    """Sets of nodes, of which a job must keep to one. Only `[a|b]` gives several."""
    if not constraint:
        return [set(features)]
    one_of = _ONE_OF.search(constraint)
    choices = [constraint]
    if one_of:
        before, after = constraint[: one_of.start()], constraint[one_of.end() :]
        choices = [before + feature + after for feature in one_of[1].split("|")]
    if not _FLAT.fullmatch(choices[0]):
        raise Unplaceable(f"the constraint {constraint!r} counts nodes, or is nested")
    return [_satisfying(iter(re.findall(rf"{_TERM}|.", each)), features) for each in choices]


def _satisfying(tokens: Iterator[str], features: Features) -> set[str]:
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
            operand = _satisfying(tokens, features)
        else:
            operand = {node for node, has in features.items() if token in has}
        nodes = nodes | operand if operator == "|" else nodes & operand
    return nodes
