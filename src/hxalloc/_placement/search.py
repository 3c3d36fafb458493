"""Improve a placement under the load model, by swapping whole switches or parts of them."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from hxalloc._placement.load_model import Loaded, LoadModel
from hxalloc._support.arrays import Flags, Floats, Ints, places_among_equals

_BATCH = 48
_BATCH_WORK = 6000
"""What a batch costs beyond its table entries, of which about 10 million take a second."""
_BATCH_ENTRIES = 15_000
_MOST_CELLS = 1 << 22
_PATIENCE = 6
"""How often each swap may be expected to have been tried before a search gives up."""


def improve(
    model: LoadModel, seats: Ints, free: Ints, work: float, rng: Generator, part: int = 0
) -> Ints:
    """The best endpoints found for the job's nodes, among the `free` ones, which are ascending.

    It swaps whole switches or else, within the job, parts of them with at most `part` nodes.
    """
    fabric = model.forwarding.fabric
    if part:
        switches = fabric.switch_of(seats)
        order = switches.argsort(kind="stable")
        firsts = np.flatnonzero(places_among_equals(switches)[order] % part == 0)
        blocks = seats[order], np.diff(firsts, append=len(seats))
    else:
        free = free[np.isin(fabric.switch_of(free), model.table.switches)]
        blocks = free, np.unique(fabric.switch_of(free), return_counts=True)[1]
    return _Climb(model, seats, *blocks).run(work, rng)


class _Climb:
    """The `endpoints` lie in blocks of some `sizes`, and two of one size may exchange their nodes.

    A piece is the nodes that began in one block, perhaps none. They move together.
    """

    def __init__(self, model: LoadModel, seats: Ints, endpoints: Ints, sizes: Ints) -> None:
        count, order = len(sizes), endpoints.argsort()
        places = order[endpoints.searchsorted(seats, sorter=order)]
        self.endpoints, self.starts = endpoints, sizes.cumsum() - sizes
        self.piece = np.arange(count).repeat(sizes)[places]
        self.offset = places - self.starts[self.piece]
        receivers = np.arange(len(seats)) if model.forwarding.targets else self.piece
        rounds = model.rounds.merged(self.piece, receivers)
        self.model = replace(model, rounds=rounds)
        self.senders, self.receivers = self.piece[rounds.source], self.piece[rounds.target]
        ends = np.concatenate([self.senders, self.receivers])
        self.flows = ends.argsort(kind="stable") % max(len(self.senders), 1)
        self.degrees = np.bincount(ends, minlength=count)
        self.first_flows = self.degrees.cumsum() - self.degrees
        self.by_size = sizes.argsort(kind="stable")
        self.first_alike = sizes[self.by_size].searchsorted(sizes)
        self.alike = np.bincount(sizes)[sizes]

    def run(self, work: float, rng: Generator) -> Ints:
        model, starts = self.model, self.starts.copy()
        movable = (self.degrees > 0) & (self.alike > 1)
        best = self._seats(starts)
        if not movable.any():
            return best
        width = model.table.links.shape[0]
        per_swap = 4 * width * int(self.degrees[movable].mean())
        batch = max(min(_BATCH, _BATCH_ENTRIES // per_swap, _MOST_CELLS // model.cell_count), 2)
        per_load = width * len(self.senders) // 2 + model.cell_count // 6
        scratch = np.zeros(batch * model.cell_count)
        patience = _PATIENCE * int((self.alike - 1)[movable].sum()) // 2
        loaded, by_cell = model.load(best)
        lowest, idle = model.score(loaded), 0
        odds = self._odds(loaded, by_cell, movable)
        while work > 0 and idle <= patience:
            one = odds.searchsorted(rng.random(batch) * odds[-1], side="right")
            other = self.by_size[self.first_alike[one] + rng.integers(self.alike[one])]
            now = model.cost(loaded.overload, loaded.hops)
            costs = self._costs(starts, one, other, loaded, by_cell, scratch)
            work, idle = work - batch * per_swap - _BATCH_WORK, idle + batch
            # Swaps that change nothing are taken too, as they may open the way for others.
            cheapest = costs.argsort(kind="stable")[:4]
            swaps = [swap for swap in cheapest if costs[swap] <= now and one[swap] != other[swap]]
            for turn, swap in enumerate(swaps):
                if turn and costs[swap] == costs[swaps[0]] == now:
                    break
                trial, pair = starts.copy(), [one[swap], other[swap]]
                trial[pair] = starts[pair[::-1]]
                after, after_by_cell = model.load(self._seats(trial))
                work -= per_load + _BATCH_WORK // 3
                cost = model.cost(after.overload, after.hops)
                if cost > now:
                    break
                idle *= bool(cost == now)
                starts, loaded, by_cell, now = trial, after, after_by_cell, cost
                if (score := model.score(loaded)) < lowest or (score == lowest and not idle):
                    best, lowest = self._seats(starts), score
            if swaps:
                odds, work = self._odds(loaded, by_cell, movable), work - per_load
        return best

    def _seats(self, starts: Ints) -> Ints:
        return np.asarray(self.endpoints[starts[self.piece] + self.offset])

    def _odds(self, loaded: Loaded, by_cell: Floats, movable: Flags) -> Floats:
        """Running totals of each piece's chance to move. Those on overloaded links have more."""
        rounds = self.model.rounds
        blame = (self.model.penalty(by_cell[loaded.cells]) * loaded.loads).sum(axis=0)
        blame *= (rounds.packets / (loaded.overload + 1e-6) ** 0.75)[rounds.round]
        count = len(movable)
        heat = np.bincount(self.senders, blame, count) + np.bincount(self.receivers, blame, count)
        return np.asarray((movable * (heat / (heat.mean() + 1e-9) + 0.3).round(3)).cumsum())

    def _costs(
        self, starts: Ints, one: Ints, other: Ints, loaded: Loaded, by_cell: Floats, scratch: Floats
    ) -> Floats:
        """The cost after each of some swaps, from the flows that it moves."""
        model, rounds, batch = self.model, self.model.rounds, len(one)
        pieces = np.concatenate([one, other])
        degrees = self.degrees[pieces]
        owner = np.arange(2 * batch).repeat(degrees)
        skipped = self.first_flows[pieces] - (degrees.cumsum() - degrees)
        flows, swap = self.flows[np.arange(len(owner)) + skipped[owner]], owner % batch
        first, second = one[swap], other[swap]
        senders, receivers = self.senders[flows], self.receivers[flows]

        def endpoints(ends: Ints, nodes: Ints) -> Ints:
            moved = np.where(ends == first, second, np.where(ends == second, first, ends))
            return np.asarray(self.endpoints[starts[moved] + self.offset[nodes[flows]]])

        cells, loads = model.crossings(
            flows, endpoints(senders, rounds.source), endpoints(receivers, rounds.target)
        )
        cells = np.vstack([cells, loaded.cells.take(flows, axis=1)])
        loads = np.vstack([loads, -loaded.loads.take(flows, axis=1)])
        loads *= (owner < batch) | ((senders != first) & (receivers != first))  # listed twice
        keys = (cells + swap * model.cell_count).ravel()
        np.add.at(scratch, keys, loads.ravel())
        changes = scratch[keys].reshape(cells.shape)
        scratch[keys] = 0
        before = by_cell[cells]
        # Each entry takes its part of its cell's change, which spares sorting them by cell.
        slopes = model.penalty(before + changes) - model.penalty(before)
        slopes /= np.where(np.abs(changes) > 1e-9, changes, np.inf)
        count = len(rounds.packets)
        where = swap * count + rounds.round[flows]
        overload, hops = (
            np.bincount(where, each, batch * count).reshape(batch, count)
            for each in ((slopes * loads).sum(axis=0), loads.sum(axis=0))
        )
        return model.cost(loaded.overload + overload, loaded.hops + hops)
