"""Find what keeps a schedule from ending, however its messages are timed.

Ranks that wait for each other's messages pass these checks: that shows only when they run.
"""

import numpy as np

from hxalloc._support.arrays import Ints

ANY = -1


def find_cycle(before: Ints, after: Ints) -> Ints:
    """The edges of one cycle, or none."""
    if (before < after).all():
        return np.zeros(0, np.int64)
    # SciPy takes half a second to load, and every `place` imports this file.
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    size = int(max(before.max(), after.max())) + 1
    graph = csr_array((np.ones(len(before)), (before, after)), shape=(size, size))
    _, components = connected_components(graph, connection="strong")
    closing = np.flatnonzero((components[before] == components[after]) & (before >= after))[:1]
    if not len(closing):
        return closing
    start, at = int(after[closing[0]]), int(before[closing[0]])
    _, parents = breadth_first_order(graph, start, return_predecessors=True)
    way_back = np.full(size, -1)
    while at != start:
        way_back[at] = parents[at]
        at = parents[at]
    return np.append(np.flatnonzero(way_back[after] == before), closing)


def unmatched_receive(sends: Ints, receives: Ints) -> int | None:
    """A receive that is left over when as many as possible are matched.

    Both arguments have three rows: the receiver, the source and the tag.
    """
    is_exact = (receives[1:] != ANY).all(axis=0)
    exact, wild = np.flatnonzero(is_exact), np.flatnonzero(~is_exact)
    # Serving the exact receives first loses nothing, as their messages are interchangeable.
    sent, wanted = np.split(_kinds(np.hstack([sends, receives[:, exact]])), [sends.shape[1]])
    if len(left := exact[_surplus(wanted, sent)]):
        return int(left[0])
    if len(wild) and len(
        left := wild[_unserved(sends[:, _surplus(sent, wanted)], receives[:, wild])]
    ):
        return int(left[0])
    return None


def _unserved(sends: Ints, receives: Ints) -> Ints:
    """The wildcard receives that a maximum flow from messages to kinds of receive leaves out."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_flow

    count = sends.shape[1]
    masks = np.array([[0, 1, 0], [0, 0, 1], [0, 1, 1]], np.bool_)
    views = [np.where(mask[:, None], ANY, sends) for mask in masks]
    offered, wanted = np.split(_kinds(np.hstack([*views, receives])), [3 * count])
    kinds, demands = np.unique(wanted, return_counts=True)
    is_wanted = np.isin(offered, kinds)
    # The vertices are the source, the sink, the messages and the kinds.
    messages, takers = 2 + np.arange(count), 2 + count + np.arange(len(kinds))
    tails = np.hstack([np.zeros_like(messages), np.tile(messages, 3)[is_wanted], takers])
    heads = np.hstack(
        [messages, takers[kinds.searchsorted(offered[is_wanted])], np.ones_like(takers)]
    )
    capacities = np.append(np.ones(len(tails) - len(kinds)), demands)
    size = int(takers[-1]) + 1
    ends = tails.astype(np.int32), heads.astype(np.int32)
    network = csr_array((capacities.astype(np.int32), ends), shape=(size, size))
    served = maximum_flow(network, 0, 1).flow[:, [1]].toarray().ravel()[takers]
    return _surplus(wanted, kinds.repeat(served))


def _kinds(rows: Ints) -> Ints:
    """For each column, a number that it shares with the columns equal to it."""
    order = np.lexsort(rows)
    kinds = np.zeros(len(order), np.int64)
    kinds[order[1:]] = np.diff(rows[:, order]).any(axis=0).cumsum()
    return kinds


def _surplus(kinds: Ints, others: Ints) -> Ints:
    """The positions in `kinds` that remain when each of `others` cancels the first of its kind."""
    order = kinds.argsort(kind="stable")
    ranked = kinds[order]
    earlier = np.arange(len(kinds)) - ranked.searchsorted(ranked)
    cancelled = np.bincount(others, minlength=kinds.max(initial=0) + 1)[ranked]
    return np.sort(order[earlier >= cancelled])
