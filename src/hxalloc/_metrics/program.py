"""The linear program behind partition bandwidth: split pairs over paths to lower the peak load.

Demands are symmetric, so some best split is too. One path therefore stands for itself and its
reverse, and one link for both directions of all the cables between two switches.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from hxalloc._metrics.routes import Routes
from hxalloc._support.arrays import Flags, Floats, Ints
from hxalloc._support.threads import interruptibly

_SHARPNESS = 48
_MOMENTUM = 0.7
_SIMPLEX_PATHS = 1000


@dataclass(frozen=True)
class SplitProgram:
    demands: Floats
    """For each pair."""
    pair: Ints
    """For each path, the pair that it serves."""
    path: Ints
    """For each hop, its path."""
    link: Ints
    """For each hop, its link."""
    capacity: Floats
    """For each link, that of its cables together."""

    @classmethod
    def of(cls, routes: Routes, max_paths: float) -> Self | None:
        """List every minimal path, or return None once there are too many."""
        switches, weights = routes.switches, routes.weights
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
        ends, link = np.unique(np.concatenate(links), return_inverse=True)
        pair = np.concatenate(pairs)
        path = np.repeat(np.arange(len(pair)), np.concatenate(lengths))
        capacity = routes.capacity_between(*np.divmod(ends, len(weights)))
        return cls(weights[sources] * weights[targets], pair, path, link, capacity)

    def loads(self, flows: Floats) -> Floats:
        """From a flow on each path to the load on each link, over its capacity."""
        return np.asarray(np.bincount(self.link, flows[self.path]) / self.capacity, float)

    def lengths(self, prices: Floats) -> Floats:
        """From a price on each link to the length of each path."""
        return np.asarray(np.bincount(self.path, (prices / self.capacity)[self.link]), float)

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

    def resplit(self, movable: Flags, flows: Floats, floor: float) -> tuple[float, Floats, Floats]:
        """Solve for the `movable` pairs, while the others keep their flows.

        Returns the lowest peak that is no lower than `floor`, its flows, and the links' prices.
        """
        free = movable[self.pair]
        fixed = self.loads(flows * ~free)
        can_bind = fixed + self.loads(self.demands[self.pair] * free) >= floor
        hops = free[self.path] & can_bind[self.link]
        paths, links = int(free.sum()), int(can_bind.sum())
        # A column for each free path and one for the peak; a row for each link and each pair.
        link_rows, pair_rows = can_bind.cumsum() - 1, links + movable.cumsum() - 1
        rows = [link_rows[self.link[hops]], pair_rows[self.pair[free]], np.arange(links)]
        columns = [(free.cumsum() - 1)[self.path[hops]], np.arange(paths), np.full(links, paths)]
        # The solver's tolerances are absolute, so it works in units of the floor.
        demands = self.demands[movable] / floor
        values, duals = _lowest_last(
            np.concatenate(rows),
            np.concatenate(columns),
            np.concatenate([1 / self.capacity[self.link[hops]], np.ones(paths), -np.ones(links)]),
            lower=np.append(np.full(links, -np.inf), demands),
            upper=np.append(-fixed[can_bind] / floor, demands),
        )
        flows, prices = flows.copy(), np.zeros(len(fixed))
        flows[free], prices[can_bind] = values[:-1] * floor, -duals[:links]
        return float(values[-1]) * floor, flows, prices


def _lowest_last(
    rows: Ints, columns: Ints, entries: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """Minimise the last variable, down to 1, and return all variables and the rows' duals."""
    import highspy  # SciPy has HiGHS too, but takes 0.4 s longer to load

    counts = np.bincount(columns)
    is_last = np.append(np.zeros(len(counts) - 1), 1)
    model = highspy.HighsLp()
    model.num_col_, model.num_row_ = len(counts), len(lower)
    model.col_cost_, model.col_lower_ = is_last, is_last
    model.col_upper_ = np.full(len(counts), np.inf)
    model.row_lower_, model.row_upper_ = lower, upper
    model.a_matrix_.start_ = np.append(0, counts.cumsum())
    by_column = columns.argsort(kind="stable")
    model.a_matrix_.index_, model.a_matrix_.value_ = rows[by_column], entries[by_column]
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("solver", "simplex" if len(counts) <= _SIMPLEX_PATHS else "ipm")
    solver.passModel(model)
    interruptibly(solver.run)
    if (status := solver.getModelStatus()) != highspy.HighsModelStatus.kOptimal:
        raise ArithmeticError(f"HiGHS failed on a feasible program: {status.name}")
    solution = solver.getSolution()
    return np.array(solution.col_value), np.array(solution.row_dual)
