"""What each strategy does in the scheduler: when a job may start, and where its ranks then go."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._errors import InputError, SimulationError
from hxalloc._network.hostlist import name_order
from hxalloc._network.machine import Machine
from hxalloc._placement.groupings import grouping_names
from hxalloc._placement.locality import on_one_island, plain_placements
from hxalloc._placement.site_rules import SiteRules, site_rules
from hxalloc._placement.strategies import NAMES, Strategy, allocate
from hxalloc._replay.options import BALANCED, FIRST_FIT, SITE_BY_LEAF, SITE_SRUN, ReplayOptions
from hxalloc._replay.scheduler import FirstFit, Mask, Placer, Rules
from hxalloc._runs.site_trial import try_groupings
from hxalloc._seeds import Stream, generator

_CACHED_ENDPOINTS = 1 << 26


class Policy(NamedTuple):
    rules: Rules
    placer: Placer
    is_first_fit: bool = False
    """If so, no job gains over first fit, and none needs an estimate."""


def strategy_policy(
    machine: Machine, strategy: str | Strategy, seed: int, is_searched: list[bool]
) -> Policy:
    if strategy == FIRST_FIT:
        return Policy(FirstFit(), _lowest_free, is_first_fit=True)
    is_ours = strategy in NAMES
    running_rng = generator(seed, Stream.PLACEMENT)

    def pick(free_bits: bytes, size: int, is_plain: bool) -> Ints:
        fabric = machine.topology
        free = np.flatnonzero(np.unpackbits(np.frombuffer(free_bits, np.uint8)))
        if is_plain:
            return plain_placements(fabric, on_one_island(fabric, free, size), size)[-1]
        # Each of our random strategies is one order of the machine, the same for every job.
        rng = generator(seed, Stream.PLACEMENT) if is_ours else running_rng
        return allocate(strategy, machine, free, size, rng, quick=True)

    # A user's strategy may keep state, so it is asked every time.
    kept = lru_cache(_CACHED_ENDPOINTS // machine.topology.endpoints if is_ours else 0)(pick)

    def placer(job: int, is_free: Mask, picked: Ints) -> Ints:
        is_plain = strategy == BALANCED and not is_searched[job]
        return kept(np.packbits(is_free).tobytes(), len(picked), is_plain)

    return Policy(FirstFit(), placer)


def _lowest_free(job: int, is_free: Mask, picked: Ints) -> Ints:
    return is_free.nonzero()[0][: len(picked)].copy()


def chosen_rules(machine: Machine, options: ReplayOptions) -> SiteRules:
    """With the groups that `hxalloc slurm config` chooses or, without the simulator, the usual."""
    distinct: dict[frozenset[bytes], SiteRules] = {}
    for grouping in grouping_names(machine)[: None if options.moments else 1]:
        rules = site_rules(machine, max_wait=options.max_wait, grouping=grouping)
        distinct.setdefault(frozenset(group.tobytes() for group in rules.groups), rules)
    candidates = list(distinct.values())
    try:
        return try_groupings(machine, candidates)[0].rules if len(candidates) > 1 else candidates[0]
    except (InputError, SimulationError):  # the moments meet the same fault, and report it
        return candidates[0]


def site_policy(machine: Machine, rules: SiteRules, name: str, is_searched: list[bool]) -> Policy:
    """Slurm goes by node name, within a leaf when it picks nodes and when it numbers ranks."""
    place = np.zeros(machine.topology.endpoints, np.int64)
    by_name = machine.endpoints_of(sorted(machine.nodes, key=name_order))
    place[by_name] = np.arange(len(by_name))
    leaves = tuple(group[place[group].argsort()] for group in rules.groups)
    if name == SITE_BY_LEAF:
        place[np.concatenate(leaves)] = np.arange(len(by_name))
    balanced = strategy_policy(machine, BALANCED, 0, is_searched).placer

    def order(job: int, is_free: Mask, picked: Ints) -> Ints:
        if name != SITE_SRUN:
            return picked[place[picked].argsort()]
        is_own = np.zeros_like(is_free)
        is_own[picked] = True
        return balanced(job, is_own, picked)

    return Policy(replace(rules, groups=leaves), order)
