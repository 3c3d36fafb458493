"""Mappings: which rank goes on which of the nodes that a strategy has chosen."""

from collections.abc import Callable, Iterable, Mapping
from reprlib import repr as abridged
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from pydantic import Field, PlainValidator, ValidationInfo

from hxalloc._network.fabric import Fabric
from hxalloc._network.machine import Machine
from hxalloc._placement.ranks import MAX_RANKS, Ranks
from hxalloc._placement.strategies import answer_of, own_function
from hxalloc._support import plugins
from hxalloc._support.arrays import Ints, distinct
from hxalloc._support.errors import InputError
from hxalloc._support.schema import Count, choose
from hxalloc._support.seeds import Stream, generator

MAPPINGS = ("linear", "cyclic", "random", "optimized")
MAX_RANKS_PER_NODE = 1024

OwnMapping = Callable[[Fabric, Ints, Ranks, Generator], ArrayLike]
"""(fabric, the job's nodes, the job, generator) -> the endpoint of each rank."""
RankMapping = str | tuple[int, ...] | OwnMapping


def _check_mapping(value: Any, info: ValidationInfo) -> RankMapping:
    if callable(value) or plugins.is_reference(value):
        return own_function(value, info, "machine, nodes, job, rng")
    if not isinstance(value, Iterable) or isinstance(value, str | Mapping):
        return choose("mapping", value, MAPPINGS)
    listed = tuple(value.tolist() if isinstance(value, np.ndarray) else value)
    for each in listed:
        if not (isinstance(each, np.integer) or type(each) is int) or not 0 <= each < MAX_RANKS:
            raise InputError(f"list each rank's node, counting from 0, not {abridged(listed)}")
    return tuple(map(int, listed))


MappingField = Annotated[RankMapping, PlainValidator(_check_mapping)]
RanksPerNode = Annotated[Count, Field(le=MAX_RANKS_PER_NODE)]


def in_blocks(nodes: Ints, ranks_per_node: int, ranks: int | None = None) -> Ints:
    """The endpoint of each rank under `linear`. Nodes that are listed for each rank stay so."""
    if ranks_per_node == 1 or len(np.unique(nodes)) < len(nodes):
        return nodes
    if (ranks or len(nodes) * ranks_per_node) > MAX_RANKS:
        raise InputError(f"the job is past the limit of {MAX_RANKS:,} ranks; use fewer")
    return nodes.repeat(ranks_per_node)[:ranks]


def map_ranks(
    mapping: RankMapping,
    machine: Machine,
    linear: Ints,
    job: Ranks,
    seed: int,
    number: int = 0,
    *,
    free: Ints | None = None,
) -> tuple[Ints, str]:
    """The endpoint of each rank of the job with this `number`, and perhaps a remark.

    `optimized` may move the job to others of the `free` endpoints, if it is given any.
    """
    if mapping == "linear" or not len(linear):
        return linear, ""
    rng = generator(seed, Stream.MAPPING, number)
    if mapping == "optimized":
        from hxalloc._placement.judge import Judge
        from hxalloc._placement.optimized import optimize

        return optimize(Judge(machine, job.script, seed), linear, job, free)
    if mapping == "cyclic":
        return np.resize(distinct(linear), len(linear)), ""
    if mapping == "random":
        return rng.permutation(linear), ""
    if isinstance(mapping, tuple):
        return _as_listed(np.array(mapping, np.int64), linear, job), ""
    return _as_programmed(mapping, machine, distinct(linear), job, rng), ""


def _as_listed(places: Ints, linear: Ints, job: Ranks) -> Ints:
    """Each rank's node, or else a permutation: the rank whose place under `linear` it takes."""
    nodes = distinct(linear)
    if len(places) != job.ranks:
        raise InputError(
            f"the job has {job.ranks:,} ranks, and this lists {len(places):,}; give one entry each"
        )
    if np.array_equal(np.sort(places), np.arange(job.ranks)):
        return linear[places]
    if places.max() >= len(nodes):
        raise InputError(
            f"the job has no node {places.max()}; give each rank one from 0 to {len(nodes) - 1}"
        )
    if (counts := np.bincount(places)).max() > job.ranks_per_node:
        raise InputError(
            f"node {counts.argmax()} gets {counts.max()} ranks, and `ranks_per_node` is "
            f"{job.ranks_per_node}; spread them, or raise that"
        )
    return nodes[places]


def _as_programmed(
    mapping: str | OwnMapping, machine: Machine, nodes: Ints, job: Ranks, rng: Generator
) -> Ints:
    name = f"mapping {plugins.label(mapping)!r}"
    endpoints = answer_of(mapping, name, machine.topology, nodes.copy(), job, rng)
    if endpoints.shape != (job.ranks,) or endpoints.dtype.kind not in "iu":
        raise InputError(f"{name} must return an endpoint id for each of {job.ranks:,} ranks")
    for stranger in np.setdiff1d(endpoints, nodes):
        raise InputError(f"{name} returned endpoint {stranger}; choose among the job's `nodes`")
    used, counts = np.unique(endpoints, return_counts=True)
    if counts.max() > job.ranks_per_node:
        raise InputError(
            f"{name} gives endpoint {used[counts.argmax()]} {counts.max()} ranks; "
            f"keep to `job.ranks_per_node`, which is {job.ranks_per_node}"
        )
    return endpoints.astype(np.int64)
