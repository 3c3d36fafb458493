"""The linear program behind partition bandwidth: split pairs over paths to lower the peak load.

Demands are symmetric, so some best split is too. One path therefore stands for itself and its
reverse, and one link for both directions of a cable.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hxalloc._allocation.routes import Routes
from hxalloc._topology import Floats, Ints


@dataclass(frozen=True)
class Program:
    demands: Floats
    """For each pair."""
    capacities: Floats
    """For each link. More than 1 where it stands for several."""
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
        if len(switches) * (len(switches) - 1) / 2 > max_paths:
            return None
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
        cables, link = np.unique(np.concatenate(links), return_inverse=True)
        pair = np.concatenate(pairs)
        path = np.repeat(np.arange(len(pair)), np.concatenate(lengths))
        return cls(weights[sources] * weights[targets], np.ones(len(cables)), pair, path, link)

    def solve(self, method: str = "highs") -> float:
        """The lowest peak load."""
        from scipy.optimize import linprog
        from scipy.sparse import coo_array

        paths, links = len(self.pair), len(self.capacities)
        rows = np.concatenate([self.link, np.arange(links)])
        columns = np.concatenate([self.path, np.full(links, paths)])
        entries = np.concatenate([np.ones(len(self.link)), -self.capacities])
        served = (np.ones(paths), (self.pair, np.arange(paths)))
        result = linprog(
            np.append(np.zeros(paths), 1),
            A_ub=coo_array((entries, (rows, columns))),
            b_ub=np.zeros(links),
            A_eq=coo_array(served, shape=(len(self.demands), paths + 1)),
            b_eq=self.demands,
            method=method,
        )
        return float(result.fun)
