"""The traffic of the literature, and users' own endless traffic."""

import csv
from collections import Counter

import pytest
from simulation.scenarios import scenario
from workloads.jobs import messages

import hxalloc


def partners(kind, ranks, sides=(4, 4), concentration=4, **keys):
    workload = {"kind": kind, "packets": 1, **keys}
    sends = messages(workload, ranks, sides=sides, concentration=concentration)
    return [sent[0][0] if sent else rank for rank, sent in enumerate(sends)]


@pytest.mark.parametrize(
    ("kind", "rule"),
    [
        ("bit-complement", lambda bits: bits.translate(str.maketrans("01", "10"))),
        ("bit-reversal", lambda bits: bits[::-1]),
        ("transpose", lambda bits: bits[3:] + bits[:3]),
    ],
)
def test_bit_patterns(kind, rule):
    assert partners(kind, 64) == [int(rule(f"{rank:06b}"), 2) for rank in range(64)]


def test_bit_patterns_of_other_sizes():
    assert partners("bit-complement", 5) == [4, 3, 2, 1, 0]
    assert partners("transpose", 6) == [0, 3, 1, 4, 2, 5]


@pytest.mark.parametrize(
    ("kind", "sides", "rule"),
    [
        ("tornado", (5, 8), lambda y, x: ((y + 2) % 5, (x + 3) % 8)),
        ("dimension-complement-reverse", (4, 4), lambda y, x: (3 - x, 3 - y)),
        ("dimension-complement-reverse", (3, 2, 3), lambda z, y, x: (2 - x, 1 - y, 2 - z)),
    ],
)
def test_patterns_that_move_whole_switches(kind, sides, rule):
    machine = hxalloc.HyperX(sides, 2)
    for rank, partner in enumerate(partners(kind, machine.endpoints, sides, 2)):
        here, there = machine.coordinates([rank // 2, partner // 2]).tolist()
        assert (tuple(there), partner % 2) == (rule(*here), rank % 2)


def test_part_of_a_machine_is_a_ring_of_switches_unless_it_has_a_grid():
    assert partners("tornado", 9, concentration=1) == [4, 5, 6, 7, 8, 0, 1, 2, 3]
    assert partners("tornado", 9, concentration=1, grid=[3, 3]) == [4, 5, 3, 7, 8, 6, 1, 2, 0]


@pytest.mark.parametrize(("keys", "offset"), [({}, 4), ({"offset": 3}, 3), ({"offset": -1}, 9)])
def test_shift(keys, offset):
    assert partners("shift", 10, **keys) == [(rank + offset) % 10 for rank in range(10)]


@pytest.mark.parametrize(
    ("kind", "routing", "accepted"),
    [("tornado", "dor", 0.125), ("bit-complement", "dor", 0.125), ("tornado", "omni-war", 0.5)],
)
def test_adversarial_throughput_on_8x8(kind, routing, accepted):
    window = {"warmup": 3000, "measure": 2000}
    document = scenario({"kind": kind, "load": 1}, (8, 8), 8, routing=routing, window=window)
    assert hxalloc.simulate(document).accepted_load == pytest.approx(accepted, rel=0.02)


@pytest.fixture
def rates(tmp_path):
    """The load from each of four ranks to each other."""

    def measure(workload, cycles=20_000):
        keys = {"router": {"packet_flits": 1}, "window": {"measure": cycles}}
        hxalloc.simulate(scenario(workload, ranks=4, **keys), trace=tmp_path / "trace.csv")
        with (tmp_path / "trace.csv").open() as file:
            injected = [row for row in csv.DictReader(file) if row["hop"] == "0"]
        counts = Counter((int(row["source"]), int(row["target"])) for row in injected)
        return pytest.approx({pair: count / cycles for pair, count in counts.items()}, abs=0.01)

    return measure


def test_a_hotspot_gets_its_share_on_top_of_uniform_traffic(rates):
    expected = {
        (source, target): 0.3 * (0.6 / 3 + 0.4 * (target == 2))
        for source in range(4)
        for target in range(4)
        if source != target
    }
    assert rates({"kind": "hotspot", "hotspots": [2], "share": 0.4, "load": 0.3}) == expected


def by_sends(pattern, rng):
    pattern.send(0, 1, packets=3)
    pattern.send([0, 2], [2, 3])


def by_chances(pattern, rng):
    pattern.chances([[9, 0.6, 0.2, 0], [0, 0, 0, 0], [0, 0, 0, 5], [0, 0, 0, 0]])


THREE_TO_ONE = {(0, 1): 0.3, (0, 2): 0.1, (2, 3): 0.4}


@pytest.mark.parametrize("rule", [by_sends, by_chances])
def test_a_users_pattern_with_a_load_is_endless(rule, rates):
    assert rates({"kind": "custom", "pattern": rule, "load": 0.4}) == THREE_TO_ONE


def test_a_matrix_with_a_load_is_endless(rates, tmp_path):
    (tmp_path / "rows.csv").write_text("0,1,300\n0,2,100\n2,3,1\n")
    assert rates({"kind": "matrix", "file": tmp_path / "rows.csv", "load": 0.4}) == THREE_TO_ONE


@pytest.mark.parametrize(
    ("rule", "keys", "message"),
    [
        (by_chances, {}, "add a `load`"),
        (lambda pattern, rng: pattern.chances([[1]]), {"load": 1}, "4 rows of 4 numbers"),
        (lambda pattern, rng: pattern.compute(0, 5), {"load": 1}, "drop its receives and pauses"),
    ],
)
def test_a_rule_that_cannot_be_endless_is_refused(rule, keys, message):
    workload = {"kind": "custom", "pattern": rule, **keys}
    with pytest.raises(hxalloc.InputError, match=message):
        hxalloc.simulate(scenario(workload, ranks=4, window={"measure": 10}))
