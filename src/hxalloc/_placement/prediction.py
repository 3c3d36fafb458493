"""How long a job is expected to take where it was placed, against first fit."""

from dataclasses import dataclass

import numpy as np

from hxalloc._arrays import Ints
from hxalloc._network.machine import Machine
from hxalloc._placement.common_workloads import common_workloads
from hxalloc._placement.judge import Judge
from hxalloc._placement.link_table import Forwarding
from hxalloc._placement.load_model import LoadModel
from hxalloc._placement.ranks import script_for
from hxalloc._placement.rounds import Rounds
from hxalloc._seeds import Stream, generator
from hxalloc._workloads.steps import Op


@dataclass(frozen=True)
class Prediction:
    """For the job alone. First fit takes the lowest free endpoints, and fills them in turn."""

    workload: str
    cycles: int
    first_fit_cycles: int
    seconds: float
    first_fit_seconds: float
    speedup: float
    simulated: bool
    """If not, the job was too long for a trial, and the times are estimates from link loads."""


def predict(name: str, judge: Judge, endpoints: Ints, first_fit: Ints) -> list[Prediction]:
    """Empty for a job that never ends, or is too large even for an estimate."""
    placements = [endpoints, first_fit]
    simulated = judge.work(first_fit) is not None
    times = list(map(judge.cycles, placements)) if simulated else _estimates(judge, placements)
    if not times:
        return []
    (ours, theirs), cycle = times, judge.machine.units.cycle_seconds
    speedup = max(theirs, 1) / max(ours, 1)
    return [Prediction(name, ours, theirs, ours * cycle, theirs * cycle, speedup, simulated)]


def predict_common(machine: Machine, nodes: Ints, first_fit: Ints, seed: int) -> list[Prediction]:
    """For each common workload, with one rank on each node."""
    predictions = []
    for name, workload in common_workloads(len(nodes)).items():
        script = script_for(machine, workload, len(nodes), 1, generator(seed, Stream.PATTERN))
        predictions += predict(name, Judge(machine, script, seed), nodes, first_fit)
    return predictions


def _estimates(judge: Judge, placements: list[Ints]) -> list[int]:
    machine, script = judge.machine, judge.script
    forwarding = Forwarding.of(machine)
    table = forwarding.table_around(placements, placements[0])
    if table is None or script.load is not None:
        return []
    pauses = script.steps[script.steps["op"] == Op.COMPUTE]
    computing = (
        np.bincount(pauses["rank"], pauses["seconds"] * pauses["runs"], 1).max()
        / script.units.cycle_seconds
    )
    estimates = []
    for endpoints in placements:
        nodes, node_of_rank = np.unique(endpoints, return_inverse=True)
        model = LoadModel(table, Rounds.of(script, node_of_rank), forwarding.deroutes)
        estimates.append(round(model.time(nodes) * machine.router.packet_flits + computing))
    return estimates
