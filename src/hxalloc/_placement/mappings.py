"""Mappings: which rank goes on which of the nodes that a strategy has chosen."""

from numpy.random import Generator

from hxalloc._arrays import Ints

MAPPINGS = ("linear", "random")


def map_ranks(mapping: str, nodes: Ints, rng: Generator) -> Ints:
    """The endpoint of each rank."""
    return rng.permutation(nodes) if mapping == "random" else nodes
