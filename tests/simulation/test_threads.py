"""Threads change nothing but the time that a run takes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from network.fabrics import KINDS
from simulation.applications import random_application, random_schedule
from simulation.scenarios import WITHOUT_TABLES, on_a_random_fabric, random_scenario, scenario

import hxalloc
from hxalloc._models.packet.driver import choose_threads
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario
from hxalloc.routing import Routing, offer


def assert_same_with_any_threads(document):
    alone = hxalloc.simulate(document, threads=1, links=True)
    for threads in (2, 5):
        shared = hxalloc.simulate(document, threads=threads, links=True)
        assert shared.to_dict() == alone.to_dict()
        assert np.array_equal(shared.links.by_job, alone.links.by_job)


@pytest.mark.parametrize("routing", WITHOUT_TABLES)
@pytest.mark.parametrize("seed", range(3))
def test_random_machines(routing, seed):
    assert_same_with_any_threads(random_scenario(routing, seed, 40, packets=20, noise=True))


@pytest.mark.parametrize("kind", KINDS)
def test_random_fabrics(kind):
    document = on_a_random_fabric(kind, "omni-war", 1, 30, packets=20, noise=True)
    assert_same_with_any_threads({**document, "window": {"warmup": 100, "measure": 900}})


@pytest.mark.parametrize("seed", range(8))
def test_applications(seed, tmp_path):
    document = random_application(seed, tmp_path)
    assert_same_with_any_threads(document)
    job = document["jobs"][0]
    job["workload"] = {"kind": "goal", "file": random_schedule(seed, job["ranks"], tmp_path)}
    assert_same_with_any_threads(document)


def test_long_pauses_and_many_epochs():
    phases = [{"kind": "all-to-all", "rounds": 30}, {"kind": "compute", "cycles": 10**7}]
    assert_same_with_any_threads(
        scenario({"kind": "phases", "phases": phases, "rounds": 3}, (3, 2), 4)
    )


@pytest.mark.parametrize("threads", [1, 3])
def test_room_that_grows_in_the_middle_of_a_tick(threads, monkeypatch):
    document = scenario({"kind": "hotspot", "share": 0.6, "packets": 60}, (3, 3), 5)
    roomy = hxalloc.simulate(document, threads=1)
    for name in ("_FIRST_PACKETS", "_FIRST_OFFERS"):
        monkeypatch.setattr(f"hxalloc._models.packet.layout.room.{name}", 1)
    monkeypatch.setattr("hxalloc._models.packet.driver._EVENTS_PER_SLICE", 5000)
    assert hxalloc.simulate(document, threads=threads).to_dict() == roomy.to_dict()


def round_a_ring(hop):
    offer(hop, 0, (hop.here[0] + 1) % hop.sides[0], 0, 0)


def test_the_watchdog_sees_all_regions():
    workload = {"kind": "shift", "offset": 12, "packets": 500}
    router = {"virtual_channels": 1}
    document = scenario(workload, (4,), 4, routing=Routing(round_a_ring, 1), router=router)
    with pytest.raises(hxalloc.SimulationError, match="deadlock"):
        hxalloc.simulate(document, threads=2)


def test_a_run_that_is_stopped_leaves_no_thread_behind():
    def stop(done, _):
        if done:
            raise KeyboardInterrupt

    before = set(threading.enumerate())
    endless = scenario({"kind": "uniform", "load": 1.0}, window={"measure": 10**9})
    with pytest.raises(KeyboardInterrupt):
        hxalloc.simulate(endless, threads=2, progress=stop)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()


def test_only_a_large_run_outside_a_pool_takes_idle_cores(monkeypatch):
    monkeypatch.setattr("hxalloc._models.packet.driver.idle_cores", lambda: 3)
    workload, window = {"kind": "uniform", "load": 1.0}, {"measure": 3000}
    small, large = (
        plan_scenario(Scenario.parse(scenario(workload, (n, n), n, window=window))) for n in (8, 22)
    )
    assert (choose_threads(small, None), choose_threads(large, None)) == (1, 3)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(choose_threads, large, None).result() == 1


def test_a_bad_number_of_threads_is_refused():
    with pytest.raises(hxalloc.InputError, match="threads: should be greater than or equal to 1"):
        hxalloc.simulate(scenario({"kind": "all-to-all"}), threads=0)
