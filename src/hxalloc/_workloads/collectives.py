"""The collectives of MPI and NCCL: their algorithms, and which a library takes at which size.

A size is that of the whole vector, or of an all-to-all's message. It is split in whole units.
"""

from collections.abc import Callable

from hxalloc._workloads.exchanges import Exchange, Rule

Algorithm = Callable[[int, int], list[Exchange]]
"""(ranks, size) -> its exchanges."""

# MPICH's thresholds. docs/host.md cites them.
_SHORT_ALL_TO_ALL, _MEDIUM_ALL_TO_ALL, _BATCH = 256, 32768, 32
_FEWEST_FOR_BRUCK = 8
_SHORT_ALL_REDUCE = 2048
_SHORT_ALL_GATHER, _LONG_ALL_GATHER = 81920, 524288
_LONG_REDUCE_SCATTER = 524288
_SHORT_BROADCAST, _LONG_BROADCAST, _FEWEST_TO_SCATTER = 12288, 524288, 8
_ELEMENT_BYTES = 4
_FOR_LONG_VECTORS = ("rabenseifner", "ring")

# From NCCL's own estimates of its times.
_NCCL_STEP_BYTES = 350_000
"""What 200 Gb/s carry in the 14 µs of a ring's step."""
_NCCL_TREE_EFFICIENCY = 0.92


def algorithm_for(kind: str, size: int, ranks: int, host: str) -> str:
    if host == "gpu":
        return _as_nccl(kind, size, ranks)
    is_power_of_two = _core(ranks) == ranks
    if kind == "all-to-all":
        if size <= _SHORT_ALL_TO_ALL and ranks >= _FEWEST_FOR_BRUCK:
            return "bruck"
        return "batched" if size <= _MEDIUM_ALL_TO_ALL else "pairwise"
    if kind == "all-reduce":
        is_short = size <= _SHORT_ALL_REDUCE or size < _ELEMENT_BYTES * _core(ranks)
        return "recursive-doubling" if is_short else "rabenseifner"
    if kind == "broadcast":
        if size <= _SHORT_BROADCAST or ranks < _FEWEST_TO_SCATTER:
            return "tree"
        return "scatter-doubling" if size <= _LONG_BROADCAST and is_power_of_two else "scatter-ring"
    limit = _LONG_ALL_GATHER if is_power_of_two else _SHORT_ALL_GATHER
    is_short = size < (limit if kind == "all-gather" else _LONG_REDUCE_SCATTER)
    return "recursive-doubling" if is_short else "ring"


def _as_nccl(kind: str, size: int, ranks: int) -> str:
    """NCCL takes the all-reduce for which it expects the shorter time.

    Its tree is pipelined, and ours is not. Rabenseifner's has the same depth and the same bytes a
    rank, so it stands in for a long one; but twice the bytes without a power of two.
    """
    if kind != "all-reduce":
        return "batched" if kind == "all-to-all" else "ring"
    volume = size / _NCCL_TREE_EFFICIENCY if _core(ranks) == ranks else 2 * size
    by_tree = len(_distances(ranks)) * _NCCL_STEP_BYTES + volume
    by_ring = (ranks - 1) * (_NCCL_STEP_BYTES + size / ranks)
    if by_ring <= by_tree:
        return "ring"
    return "tree" if size <= _NCCL_STEP_BYTES else "rabenseifner"


def exchanges_of(kind: str, algorithm: str, ranks: int, size: int) -> list[Exchange]:
    return ALGORITHMS[kind][algorithm](ranks, size) if ranks > 1 else []


def library_exchanges(kind: str, ranks: int, size: int, host: str, rails: int) -> list[Exchange]:
    """As the host's library would run it, on nodes that have so many of the ranks on `rails`."""
    if kind == "reduce" and algorithm_for("all-reduce", size, ranks, host) in _FOR_LONG_VECTORS:
        return library_exchanges("reduce-scatter", ranks, size, host, 1) + _gather(ranks, size)
    if kind in _ONLY_RECORDED:
        return _ONLY_RECORDED[kind](ranks, size)
    algorithm = algorithm_for(kind, size, ranks, host)
    if host == "gpu" and algorithm == "ring" and 1 < rails < ranks and not ranks % rails:
        return along_rails(kind, ranks, size, rails)
    return exchanges_of(kind, algorithm, ranks, size)


def along_rails(kind: str, ranks: int, size: int, rails: int) -> list[Exchange]:
    """NCCL runs a ring for each adapter of a node. One ring on each rail, between rings within
    the nodes, puts the same bytes on each adapter.
    """
    gather = [
        Exchange(Rule.SHIFT, rails, _part(size, ranks), ranks // rails - 1),
        Exchange(Rule.CIRCLE, rails, _part(size, rails), rails - 1),
    ]
    scatter = [step._replace(sums=True) for step in reversed(gather)]
    return {"all-reduce": scatter + gather, "reduce-scatter": scatter}.get(kind, gather)


def in_ascending_order(steps: list[Exchange]) -> list[Exchange]:
    """Rabenseifner's with the partners of the first half again in the second, as in CAMINOS."""
    distances = iter([step.distance for step in steps if step.rule == Rule.SWAP and step.sums] * 2)
    return [
        step._replace(distance=next(distances)) if step.rule == Rule.SWAP else step
        for step in steps
    ]


def _core(ranks: int) -> int:
    return 1 << ranks.bit_length() - 1


def _distances(ranks: int) -> list[int]:
    return [1 << level for level in range((ranks - 1).bit_length())]


def _part(size: int, parts: int) -> int:
    return -(-size // parts)


# All-to-all


def _in_batches(width: int | None) -> Algorithm:
    return lambda ranks, size: [
        Exchange(Rule.SWEEP, 1, size, ranks - 1, min(width or ranks, ranks - 1))
    ]


def _bruck(ranks: int, size: int) -> list[Exchange]:
    """Each step passes on the blocks whose way has that bit."""
    return [
        Exchange(
            Rule.SHIFT, bit, size * (ranks // (2 * bit) * bit + max(ranks % (2 * bit) - bit, 0))
        )
        for bit in _distances(ranks)
    ]


# All-gather, and reduce-scatter, which is one run backwards


def _ring(ranks: int, size: int) -> list[Exchange]:
    return [Exchange(Rule.SHIFT, 1, _part(size, ranks), ranks - 1)]


def _doubling(ranks: int, size: int) -> list[Exchange]:
    """Without a power of two, Bruck's variant."""
    rule, block = Rule.SWAP if _core(ranks) == ranks else Rule.SHIFT, _part(size, ranks)
    return [Exchange(rule, bit, block * min(bit, ranks - bit)) for bit in _distances(ranks)]


def _reducing(gather: Algorithm) -> Algorithm:
    return lambda ranks, size: [step._replace(sums=True) for step in reversed(gather(ranks, size))]


# To and from rank 0


def _broadcast(ranks: int, size: int) -> list[Exchange]:
    """A binomial tree from rank 0, farthest child first."""
    return [Exchange(Rule.DOWN, bit, size) for bit in reversed(_distances(ranks))]


def _reduce(ranks: int, size: int) -> list[Exchange]:
    return [Exchange(Rule.UP, bit, size, sums=True) for bit in _distances(ranks)]


def _gather(ranks: int, size: int) -> list[Exchange]:
    return [step._replace(rule=Rule.UP) for step in _doubling(ranks, size)]


def _scatter(ranks: int, size: int) -> list[Exchange]:
    return [step._replace(rule=Rule.DOWN) for step in reversed(_doubling(ranks, size))]


def _in_turn(first: Algorithm, second: Algorithm) -> Algorithm:
    return lambda ranks, size: first(ranks, size) + second(ranks, size)


# All-reduce


def _folded(ranks: int, size: int, steps: list[Exchange]) -> list[Exchange]:
    """Ranks past a power of two hand their vector over first, and get the sum back last."""
    if (core := _core(ranks)) == ranks:
        return steps
    return [Exchange(Rule.FOLD, core, size, sums=True), *steps, Exchange(Rule.UNFOLD, core, size)]


def _recursive_doubling(ranks: int, size: int) -> list[Exchange]:
    swaps = [Exchange(Rule.SWAP, bit, size, sums=True) for bit in _distances(_core(ranks))]
    return _folded(ranks, size, swaps)


def _rabenseifner(ranks: int, size: int) -> list[Exchange]:
    halves = [Exchange(Rule.SWAP, bit, _part(size, 2 * bit)) for bit in _distances(_core(ranks))]
    return _folded(ranks, size, [step._replace(sums=True) for step in halves] + halves[::-1])


ALGORITHMS: dict[str, dict[str, Algorithm]] = {
    "all-to-all": {
        "pairwise": _in_batches(1),
        "batched": _in_batches(_BATCH),
        "at-once": _in_batches(None),
        "bruck": _bruck,
    },
    "all-reduce": {
        "rabenseifner": _rabenseifner,
        "recursive-doubling": _recursive_doubling,
        "ring": _in_turn(_reducing(_ring), _ring),
        "tree": _in_turn(_reduce, _broadcast),
    },
    "all-gather": {"ring": _ring, "recursive-doubling": _doubling},
    "reduce-scatter": {"ring": _reducing(_ring), "recursive-doubling": _reducing(_doubling)},
    "broadcast": {
        "tree": _broadcast,
        "scatter-doubling": _in_turn(_scatter, _doubling),
        "scatter-ring": _in_turn(_scatter, _ring),
        "ring": _ring,  # a pipelined chain has the steps and the links of an all-gather
    },
}
_ONLY_RECORDED: dict[str, Algorithm] = {
    "barrier": lambda ranks, _: _doubling(ranks, 0),
    "scan": _recursive_doubling,
    "reduce": _reduce,
    "gather": _gather,
    "scatter": _scatter,
}
