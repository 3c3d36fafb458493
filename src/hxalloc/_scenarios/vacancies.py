"""Which endpoints a scenario's jobs have left free, as they are placed one after another."""

import numpy as np

from hxalloc._network.machine import Machine
from hxalloc._placement.orders import ORDERS
from hxalloc._placement.strategies import Strategy, allocate
from hxalloc._support.arrays import Ints
from hxalloc._support.seeds import Stream, generator

FREE, UNUSABLE = -1, -2


class Vacancies:
    def __init__(self, machine: Machine, seed: int) -> None:
        self._machine, self._seed = machine, seed
        self.owners = np.full(machine.topology.endpoints, UNUSABLE)
        """For each endpoint that is taken, the number of its job's table."""
        self.owners[machine.endpoints] = FREE
        self.count = len(machine.endpoints)
        self._unvisited: dict[str, Ints] = {}

    @property
    def endpoints(self) -> Ints:
        return np.flatnonzero(self.owners == FREE)

    def take(self, nodes: Ints, table: int) -> None:
        """Each node is named once."""
        self.owners[nodes] = table
        self.count -= len(nodes)

    def choose(self, strategy: str | Strategy, size: int) -> Ints:
        """Every job sees the same generator, so a random strategy is one order of the machine."""
        if not isinstance(strategy, str) or strategy not in ORDERS:
            rng = generator(self._seed, Stream.PLACEMENT)
            return allocate(strategy, self._machine, self.endpoints, size, rng)
        # Nothing is ever given back, so thousands of jobs need only one walk along an order.
        if strategy not in self._unvisited:
            rng = generator(self._seed, Stream.PLACEMENT)
            self._unvisited[strategy] = ORDERS[strategy](self._machine.topology, rng)
        order, reach = self._unvisited[strategy], size
        while len(found := np.flatnonzero(self.owners[order[:reach]] == FREE)) < size:
            assert reach < len(order), "the caller has checked that the job fits"
            reach *= 2
        self._unvisited[strategy] = order[found[0] :]
        return order[found[:size]]
