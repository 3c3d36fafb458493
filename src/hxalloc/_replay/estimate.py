"""A quick estimate of how long a job communicates, from the loads on the links that it crosses.

Each round of the workload is held up by its busiest link, on which the job's neighbours count too.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from hxalloc._arrays import Floats, Ints
from hxalloc._errors import InputError
from hxalloc._network.machine import Machine
from hxalloc._network.paths import NO_PEER, hops_from
from hxalloc._placement.link_table import Forwarding, LinkTable
from hxalloc._placement.ranks import script_for
from hxalloc._placement.rounds import Rounds
from hxalloc._replay.options import ReplayOptions
from hxalloc._seeds import Stream, generator
from hxalloc._workloads.steps import Op

# By whether the routing deroutes. Fitted to simulations of a synthetic log on three HyperXs.
_BITE = {False: 0.9, True: 0.45}
"""The part of a link's load that holds a round up. Deroutes dodge the rest."""
_IN_STEP = {False: 0.5, True: 1.0}
"""The weight of a round's own loads against the job's mean: blocked ranks drift apart."""
_SHARPNESS = 3
"""Of the bend from a round that its nodes bound to one that a link bounds."""
_HOP_PACKETS = 1 / 8
"""The delay of a hop, in the time that a packet takes on a link."""

_FLOWS = 30_000
_MOST_SWITCHES_IN_ONE_TABLE = 160
_CACHED_LINKS = 1 << 21


class JobLoads(NamedTuple):
    """A job on its endpoints. Loads are in units of a node's link, and times in packets."""

    links: Ints
    mean: Floats
    """Its load on each of these, over its whole run."""
    loads: Floats
    """By round and link."""
    exposure: Floats
    """By round and link, how much a neighbour's load matters: fully, on the job's busiest link."""
    packets: Floats
    """Of each round."""
    fixed: float
    """Latency and pauses, which no load changes."""


class Estimator:
    def __init__(self, machine: Machine, options: ReplayOptions) -> None:
        self._machine, self._options = machine, options
        self._forwarding = Forwarding.of(machine)
        self._deroutes = self._forwarding.deroutes and _can_step_aside(machine)
        self._smallest = options.smallest_job(machine)
        self.links = machine.topology.peers.size
        self._problem = ""
        switches = np.unique(machine.topology.switch_of(machine.endpoints))
        is_small = len(switches) <= _MOST_SWITCHES_IN_ONE_TABLE
        self._whole_table = self._forwarding.build(switches) if is_small else None
        self._workload = cache(self._new_workload)
        self._traffic = lru_cache(_CACHED_LINKS // max(self.links, 1))(self._new_traffic)

    def traffic(self, endpoints: Ints) -> JobLoads | None:
        """None for a job that has no partners, or that cannot be estimated."""
        return self._traffic(endpoints.tobytes()) if len(endpoints) >= self._smallest else None

    def time(self, job: JobLoads, all_loads: Floats) -> float:
        """`all_loads` sums the mean loads of all running jobs, this one included."""
        neighbours = all_loads[job.links] - job.mean
        peaks = (job.loads + job.exposure * neighbours).max(axis=1, initial=0)
        held_up = (_BITE[self._deroutes] * peaks) ** _SHARPNESS
        return float(job.packets @ (1 + held_up) ** (1 / _SHARPNESS)) + job.fixed + 1e-9

    def remarks(self) -> list[str]:
        lead = "Some jobs have no estimate, keep their logged run times and save nothing"
        return [f"{lead}: {self._problem}"] if self._problem else []

    def _new_workload(self, size: int) -> tuple[Rounds, float] | None:
        """Its rounds, and for how long a rank pauses."""
        machine, rng = self._machine, generator(self._options.seed, Stream.PATTERN)
        try:
            script = script_for(machine, self._options.workload_for(size), size, 1, rng)
        except InputError as error:
            self._problem = self._problem or f"on {size:,} nodes, {error}"
            return None
        pauses = script.steps[script.steps["op"] == Op.COMPUTE]
        cycles = (
            np.bincount(pauses["rank"], pauses["seconds"] * pauses["runs"], 1).max()
            / script.units.cycle_seconds
        )
        return Rounds.of(script, np.arange(size), _FLOWS), cycles / machine.router.packet_flits

    def _new_traffic(self, endpoint_bytes: bytes) -> JobLoads | None:
        endpoints = np.frombuffer(endpoint_bytes, np.int64)
        table = self._whole_table or self._forwarding.table_around([endpoints], np.sort(endpoints))
        if table is None:
            self._problem = self._problem or "they span too many switches."
            return None
        if (workload := self._workload(len(endpoints))) is None:
            return None
        rounds, pause = workload
        by_round = _link_loads(table, rounds, endpoints)
        mean = rounds.packets @ by_round / max(rounds.packets.sum(), 1e-9)
        used, in_step = mean.nonzero()[0], _IN_STEP[self._deroutes]
        loads = in_step * by_round[:, used] + (1 - in_step) * mean[used]
        exposure = loads / loads.max(axis=1, initial=1e-9, keepdims=True)
        hops = by_round.sum(axis=1) / np.maximum(rounds.volume, 1)
        fixed = pause + _HOP_PACKETS * float(rounds.waits @ hops)
        return JobLoads(table.ports[used], mean[used], loads, exposure, rounds.packets, fixed)


def _can_step_aside(machine: Machine) -> bool:
    """Whether any cable leads neither nearer nor further. In a fat tree, none does."""
    peers = machine.topology.peers
    hops = hops_from(peers, machine.topology.switch_of(machine.endpoints[:1])).ravel()
    return bool(((hops[peers] == hops[:, None]) & (peers != NO_PEER)).any())


def _link_loads(table: LinkTable, rounds: Rounds, endpoints: Ints) -> Floats:
    """By round and link."""
    count = len(rounds.packets)
    pairs = table.rows[endpoints][rounds.source] + table.columns[endpoints][rounds.target]
    round_, load = rounds.round, rounds.load
    if not table.by_node:  # all flows between two switches take the same links
        per_round = table.links.shape[1]
        merged = np.asarray(np.bincount(round_ * per_round + pairs, load), float)
        keys = np.flatnonzero(merged > 0)
        (round_, pairs), load = np.divmod(keys, per_round), merged[keys]
    cells = table.links.take(pairs, axis=1) + round_ * table.size
    loads = table.shares.take(pairs, axis=1) * load
    by_cell = np.bincount(cells.ravel(), loads.ravel(), count * table.size)
    return np.asarray(by_cell, float).reshape(count, table.size)
