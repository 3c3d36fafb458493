"""The linear program behind partition bandwidth: split pairs over paths to lower the peak load.

Demands are symmetric, so some best split is too. One path therefore stands for itself and its
reverse, and one link for both directions of a cable.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hxalloc._allocation.routes import Routes
from hxalloc._threads import interruptibly
from hxalloc._topology import Floats, Ints

_SHARPNESS = 48
_MOMENTUM = 0.7
_SIMPLEX_PATHS = 1000


@dataclass(frozen=True)
class Program:
    demands: Floats
    """For each pair."""
    pair: Ints
    """For each path, the pair that it serves."""
    path: Ints
    """For each hop, its path."""
    link: Ints
    """For each hop, its link."""

    @classmethod
    def of(cls, routes: Routes, max_paths: float) -> Self | None:
        """List every minimal path, or return None once there are too many."""
        switches, weights = routes.switches, routes.weights.ravel()
        sources, targets = (switches[end] for end in np.triu_indices(len(switches), 1))
        pair, at = np.arange(len(sources)), sources
        trails = np.empty((len(pair), 0), np.int64)
        pairs: list[Ints] = []
        links: list[Ints] = []
        lengths: list[Ints] = []
        while len(pair):
            index, reached = routes.next_hops(at, targets[pair])
            if len(index) + sum(map(len, pairs)) > max_paths:
                return None
            pair, at = pair[index], at[index]
            cable = np.minimum(at, reached) * len(weights) + np.maximum(at, reached)
            trails = np.column_stack([trails[index], cable])
            done = reached == targets[pair]
            pairs.append(pair[done])
            links.append(trails[done].ravel())
            lengths.append(np.full(done.sum(), trails.shape[1]))
            pair, at, trails = pair[~done], reached[~done], trails[~done]
        _, link = np.unique(np.concatenate(links), return_inverse=True)
        pair = np.concatenate(pairs)
        path = np.repeat(np.arange(len(pair)), np.concatenate(lengths))
        return cls(weights[sources] * weights[targets], pair, path, link)

    def loads(self, flows: Floats) -> Floats:
        """From a flow on each path to the load on each link."""
        return np.asarray(np.bincount(self.link, flows[self.path]), float)

    def lengths(self, prices: Floats) -> Floats:
        """From a price on each link to the length of each path."""
        return np.asarray(np.bincount(self.path, prices[self.link]), float)

    def shortest(self, prices: Floats) -> Floats:
        """From a price on each link to the length of each pair's shortest path."""
        shortest = np.full(len(self.demands), np.inf)
        np.minimum.at(shortest, self.pair, self.lengths(prices))
        return shortest

    def balancing(self) -> Iterator[tuple[float, Floats]]:
        """Peaks and flows that approach the best, starting from the even split.

        In each round, every pair moves some traffic away from its busier paths.
        """
        flows, drift = np.ones(len(self.pair)), np.zeros(len(self.pair))
        while True:
            flows = flows * (self.demands / np.bincount(self.pair, flows))[self.pair]
            loads = self.loads(flows)
            yield float(loads.max()), flows
            strain = self.lengths((loads / loads.max()) ** _SHARPNESS) + np.finfo(float).tiny
            drift = _MOMENTUM * drift - np.log(strain) / _SHARPNESS
            drift -= (np.bincount(self.pair, drift * flows) / self.demands)[self.pair]
            flows = flows * np.exp(drift)

    def resplit(
        self, movable: NDArray[np.bool_], flows: Floats, floor: float
    ) -> tuple[float, Floats, Floats]:
        """Solve for the `movable` pairs, while the others keep their flows.

        Returns the lowest peak that is no lower than `floor`, its flows, and the links' prices.
        """
        from scipy.optimize import linprog
        from scipy.sparse import coo_array

        free = movable[self.pair]
        fixed = self.loads(flows * ~free)
        can_bind = fixed + self.loads(self.demands[self.pair] * free) >= floor
        hops = free[self.path] & can_bind[self.link]
        paths, links = int(free.sum()), int(can_bind.sum())
        # One variable for each free path, and a last one for the peak.
        rows = np.append((can_bind.cumsum() - 1)[self.link[hops]], np.arange(links))
        columns = np.append((free.cumsum() - 1)[self.path[hops]], np.full(links, paths))
        carried = coo_array((np.where(columns < paths, 1.0, -1.0), (rows, columns)))
        served = coo_array(
            (np.ones(paths), ((movable.cumsum() - 1)[self.pair[free]], np.arange(paths))),
            shape=(int(movable.sum()), paths + 1),
        )
        is_peak = np.append(np.zeros(paths), 1)
        # The solver's tolerances are absolute, so it works in units of the floor.
        result = interruptibly(
            lambda: linprog(  # type: ignore[call-overload]  # the stubs lack sparse matrices
                is_peak,
                A_ub=carried,
                b_ub=-fixed[can_bind] / floor,
                A_eq=served,
                b_eq=self.demands[movable] / floor,
                bounds=np.column_stack([is_peak, np.full(paths + 1, np.inf)]),
                method="highs-ds" if paths <= _SIMPLEX_PATHS else "highs-ipm",
            )
        )
        if result.x is None or result.fun is None:
            raise ArithmeticError(f"HiGHS failed on a feasible program: {result.message}")
        flows, prices = flows.copy(), np.zeros(len(fixed))
        flows[free], prices[can_bind] = result.x[:-1] * floor, -result.ineqlin.marginals
        return result.fun * floor, flows, prices
