from random import Random

import numpy as np
import pytest
from slurm.controller import well_placed

from hxalloc._metrics.bandwidth import partition_bandwidth
from hxalloc._metrics.metrics import measure
from hxalloc._network.machine import load_machine
from hxalloc._slurm import turnover
from hxalloc._slurm.turnover import place_for_turnover, place_on_roomiest

MACHINE = {"topology": {"sides": [8, 8]}, "nodes": "n[000-511]"}


def test_a_job_keeps_off_a_crowded_row():
    free = np.arange(32, 512)
    machine = load_machine(MACHINE)
    assert place_on_roomiest(machine, machine.topology, free, 32).min() >= 64


@pytest.mark.parametrize("seed", range(5))
def test_the_placer_sees_the_same_machine_under_other_numbers(seed, monkeypatch):
    seen = []

    def any_nodes(machine, free, size, *, quick):
        chosen = np.random.default_rng(0).choice(free, size, replace=False)
        seen.append(measure(machine.topology, chosen))
        return chosen

    monkeypatch.setattr(turnover, "balanced", any_nodes)
    machine = load_machine({"topology": {"sides": [4, 5]}, "nodes": "n[00-79]"})
    free = np.random.default_rng(seed).choice(80, 50, replace=False)
    chosen = place_on_roomiest(machine, machine.topology, free, 20)
    assert np.isin(chosen, free).all()
    real = measure(machine.topology, chosen)
    for metric in ("mean_distance", "hull_links", "bandwidth_even"):
        assert getattr(real, metric) == pytest.approx(getattr(seen[0], metric))


def test_an_empty_machine_gives_the_placers_best():
    machine = load_machine(MACHINE)
    chosen = place_for_turnover(machine, np.arange(512), 96)
    assert partition_bandwidth(machine.topology, chosen) >= 1.5


def test_jobs_that_come_and_go_stay_well_placed():
    machine, random = load_machine(MACHINE), Random(1)
    is_free, running, good = np.ones(512, bool), [], 0
    for size in random.choices((32, 64, 96, 128), k=120):
        while (~is_free).sum() + size > 0.9 * 512:
            is_free[running.pop(random.randrange(len(running)))] = True
        running.append(place_for_turnover(machine, np.flatnonzero(is_free), size))
        assert is_free[running[-1]].sum() == size
        is_free[running[-1]] = False
        good += well_placed(running[-1].tolist())
    assert good >= 0.95 * 120
