"""Greedy completion and tabu search over the placements that are equal in locality.

A placement is the number of endpoints that it takes from each switch.
"""

import numpy as np

from hxalloc._arrays import Floats, Ints
from hxalloc._network.hyperx import HyperX
from hxalloc._placement.congestion import Congestion
from hxalloc._placement.locality import Alternatives, Choice

_GAIN = 0.9999
"""A cost must fall below this part of the best, so that rounding decides nothing."""
_TENURES = (2, 5, 3, 7, 4)
"""For how many steps a switch that moved stays put. Varying it keeps the search out of cycles."""


class Search:
    def __init__(self, machine: HyperX, options: Alternatives, congestion: Congestion) -> None:
        self.machine, self.options, self.congestion = machine, options, congestion
        self._unit = max(int(options.fixed.max()), options.main.take)

    def _job(self, placement: Ints) -> Floats:
        return placement.reshape(self.machine.sides) / self._unit

    def _changes(self, placement: Ints, take: int) -> Floats:
        return self.congestion.changes(self._job(placement), take / self._unit).ravel()

    def score(self, placement: Ints) -> tuple[float, float]:
        return self.congestion.score(self._job(placement))

    def start(self, switches: Ints) -> Ints:
        """The fixed switches, and these from the main choice."""
        placement = self.options.fixed.copy()
        placement[switches] = self.options.main.take
        return placement

    def complete(self, placement: Ints, steps: int, among: Ints | None = None) -> Ints:
        """Add the cheapest switch until the job is whole: several at once if steps are short."""
        main, remainder = self.options.main, self.options.remainder
        for choice, pool in ((main, among), (remainder, None)):
            pool = choice.switches if pool is None else pool
            missing = choice.count - len(self._chosen(placement, choice))
            batch = -(-missing // steps)
            if batch > 1:
                # Switches of one line tend to tie. A fixed scramble keeps them out of one batch.
                pool = pool[np.argsort(np.sin(pool**2.0))]
            while missing:
                pool = pool[placement[pool] == 0]
                order = self._changes(placement, choice.take)[pool].argsort(kind="stable")
                added = pool[order[: min(batch, missing)]]
                placement[added] = choice.take
                missing -= len(added)
        return placement

    def improve(self, placement: Ints, steps: int, patience: int) -> Ints:
        """Swap one switch at a time, uphill too, and return the best placement met."""
        main, remainder = self.options.main, self.options.remainder
        turns = (main, remainder, main, main)
        choices = [choice for choice in turns if 0 < choice.count < len(choice.switches)]
        best, placement = placement, placement.copy()
        lowest = self.score(placement)
        frozen_until, last_gain = np.zeros(len(placement)), 0
        for step in range(steps if choices else 0):
            if step - last_gain > patience:
                break
            choice = choices[step % len(choices)]
            leaving, change = self._chosen(placement, choice), 0.0
            for entering in (False, True):
                pool = choice.switches[placement[choice.switches] == 0] if entering else leaving
                take = choice.take if entering else -choice.take
                changes = self._changes(placement, take)[pool]
                thawed = frozen_until[pool] <= max(step, frozen_until[pool].min())
                pick = np.where(thawed, changes, np.inf).argmin()
                placement[pool[pick]] += take
                frozen_until[pool[pick]] = step + _TENURES[step % len(_TENURES)]
                change += changes[pick]
            if change < 0 and (score := self.score(placement)) < (lowest[0], lowest[1] * _GAIN):
                best, lowest, last_gain = placement.copy(), score, step
        return best

    @staticmethod
    def _chosen(placement: Ints, choice: Choice) -> Ints:
        chosen: Ints = choice.switches[placement[choice.switches] == choice.take]
        return chosen if choice.count else chosen[:0]
