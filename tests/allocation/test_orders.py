import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from allocation import naive
from hypothesis import given
from numpy.random import default_rng

from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._placement.orders import ORDERS, UnsuitedShape, diagonal_lines
from hxalloc._placement.strategies import allocate

DATA = Path(__file__).parent / "data"
RECORDS = [json.loads(line) for line in (DATA / "partition-metrics.jsonl").read_text().splitlines()]

# (n, partition, ry, rx) -> (sy, sx, offset)
FORMULAS = {
    "row": lambda n, p, ry, rx: (p, ry, rx),
    "full-spread": lambda n, p, ry, rx: (ry, rx, p),
    "diagonal": lambda n, p, ry, rx: (ry, ry + p, rx),
    "l-shape": lambda n, p, ry, rx: (
        (p + ry, p, rx) if ry < n // 2 else (p, p + ry - n // 2 + 1, rx)
    ),
    "rectangular": lambda n, p, ry, rx: (ry // 2 + 4 * (p // 4), ry % 2 + 2 * (p % 4), rx),
}


@pytest.mark.parametrize(
    ("name", "n"), [*product(list(FORMULAS)[:4], [2, 3, 4, 5, 8, 11]), ("rectangular", 8)]
)
def test_orders_follow_the_papers_formulas(name, n):
    places = [FORMULAS[name](n, *rank) for rank in product(range(n), repeat=3)]
    expected = [(sy % n * n + sx % n) * n + offset for sy, sx, offset in places]
    assert ORDERS[name](HyperX([n, n]), default_rng()).tolist() == expected


@pytest.mark.parametrize("record", [record for record in RECORDS if "strategy" in record])
def test_orders_give_the_reference_partitions(record):
    order = ORDERS[record["strategy"]](HyperX(record["sides"]), default_rng())
    assert (
        order.reshape(-1, len(record["endpoints"]))[record["index"]].tolist()
        == (record["endpoints"])
    )


@given(naive.machines(max_switches=400), naive.seeds)
def test_every_order_is_a_seeded_permutation(machine, seed):
    for name, order in ORDERS.items():
        try:
            endpoints = order(machine, default_rng(seed))
        except UnsuitedShape:
            assert name in ("rectangular", "l-shape")
            continue
        assert sorted(endpoints) == list(range(machine.endpoints))
        assert (endpoints == order(machine, default_rng(seed))).all()


@pytest.mark.parametrize("side", range(1, 25))
def test_tilings_cover_every_square_machine(side):
    machine = HyperX([side, side], 1)
    for name in ("rectangular", "l-shape"):
        assert sorted(ORDERS[name](machine, default_rng())) == list(range(side * side))


@given(naive.machines(max_switches=400))
def test_switches_of_a_diagonal_differ_in_every_coordinate(machine):
    lines = diagonal_lines(machine)
    assert lines.shape[1] == min(machine.sides)
    apart = machine.dimensions * (1 - np.eye(lines.shape[1]))
    assert (machine.distance(lines[:, :, None], lines[:, None, :]) == apart).all()


def test_random_switch_keeps_switches_whole():
    machine = HyperX([3, 5], 4)
    order = ORDERS["random-switch"](machine, default_rng(1))
    assert (order == machine.endpoints_of(order[::4] // 4)).all()
    assert (order != ORDERS["random-switch"](machine, default_rng(2))).any()


@pytest.mark.parametrize(
    ("sides", "block"), [([12, 8], (4, 2)), ([9, 9], (3, 3)), ([7, 7], (7, 1)), ([6, 9], (6, 1))]
)
def test_rectangles_are_the_squarest_that_tile(sides, block):
    machine = HyperX(sides, 1)
    first = ORDERS["rectangular"](machine, default_rng())[: min(sides)]
    assert tuple(machine.coordinates(first).max(axis=0) + 1) == block


@pytest.mark.parametrize(
    ("name", "sides"),
    [
        ("rectangular", [8]),
        ("rectangular", [4, 4, 4]),
        ("rectangular", [7, 5]),
        ("l-shape", [12, 8]),
        ("l-shape", [4, 4, 4]),
    ],
)
def test_unsuited_shapes_say_so(name, sides):
    with pytest.raises(UnsuitedShape, match=f"{name} needs"):
        ORDERS[name](HyperX(sides), default_rng())


def test_a_job_takes_the_first_free_endpoints_of_the_order():
    free = np.array([1, 2, 3, 6, 7])
    chosen = allocate("diagonal", Machine(HyperX([2, 2])), free, 4, default_rng())
    assert chosen.tolist() == [1, 6, 7, 2]
