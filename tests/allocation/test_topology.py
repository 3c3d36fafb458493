import json

import numpy as np
import pytest
from allocation import naive
from hypothesis import given

from hxalloc import HyperX, InputError


@given(naive.machines())
def test_counts_match_the_graph(machine):
    graph = naive.neighbours(machine)
    switches = np.arange(machine.switches)
    reach = [naive.shortest_paths(graph, switch) for switch in switches]
    hops = np.array([[len(paths[target][0]) - 1 for target in switches] for paths in reach])
    assert machine.wires == sum(map(len, graph)) // 2
    assert machine.radix == len(graph[0]) + machine.concentration
    assert machine.diameter == hops.max()
    assert machine.mean_distance == pytest.approx(hops.mean())
    assert (machine.distance(switches[:, None], switches) == hops).all()
    assert (machine.switch_at(machine.coordinates(switches)) == switches).all()


def test_ids_are_row_major():
    machine = HyperX([12, 8], 7)
    assert machine.switch_at([2, 3]) == 2 * 8 + 3
    assert machine.endpoints_of([19]).tolist() == list(range(133, 140))


@pytest.mark.parametrize(("sides", "endpoints"), [([22, 22], 10_648), ([16, 16, 16], 65_536)])
def test_the_papers_largest_machines_fit_radix_64(sides, endpoints):
    assert HyperX(sides).endpoints == endpoints
    assert HyperX(sides).radix <= 64


def test_only_real_cables_can_fail():
    assert HyperX([4, 4], 1, [(3, 0)]).failed_cables == {(0, 3)}
    with pytest.raises(InputError, match="no cable between switches 0 and 5"):
        HyperX([4, 4], 1, [(0, 5)])


def test_command_prints_every_figure(cli):
    assert json.loads(cli("topology", "12x8", "--concentration", 7, "--json").stdout) == {
        "sides": [12, 8],
        "concentration": 7,
        "switches": 96,
        "endpoints": 672,
        "radix": 25,
        "ports": 2400,
        "wires": 864,
        "diameter": 2,
        "mean_distance": pytest.approx(2 - 1 / 12 - 1 / 8),
        "switches_per_endpoint": pytest.approx(1 / 7),
        "wires_per_endpoint": pytest.approx(9 / 7),
    }
    lines = [" ".join(line.split()) for line in cli("topology", "8x8").stdout.splitlines()]
    assert {"wires 448", "mean distance 1.750", "cost: wires per endpoint 0.875"} <= set(lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["8by8"], "like 8x8"),
        (["8x0"], "each 1 or more"),
        (["999x999x999"], "past the limit"),
        (["8x8", "--concentration", 0], "1 endpoint or more"),
    ],
)
def test_command_refuses_bad_machines(cli, arguments, message):
    done = cli("topology", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
