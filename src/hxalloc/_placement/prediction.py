"""How long a job takes where it was placed, against first fit, as a model simulates it."""

from dataclasses import dataclass

from hxalloc._network.adapters import with_large_packets
from hxalloc._network.machine import Machine
from hxalloc._placement.common_workloads import common_workloads
from hxalloc._placement.judge import Judge
from hxalloc._placement.ranks import script_for
from hxalloc._support.arrays import Ints
from hxalloc._support.seeds import Stream, generator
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
    model: str
    stands_in: bool
    """Whether `simulate` would take the packet model, for which the job is too long here."""
    is_lower_bound: bool
    """As for any matrix."""


def predict(name: str, judge: Judge, endpoints: Ints, first_fit: Ints) -> list[Prediction]:
    """Empty for a job that the judge cannot time."""
    if judge.trial is None or not judge.can_time(endpoints, first_fit):
        return []
    ours, theirs = judge.seconds(endpoints), judge.seconds(first_fit)
    cycle, (model, _, stands_in) = judge.machine.units.cycle_seconds, judge.trial
    times = round(ours / cycle), round(theirs / cycle), ours, theirs
    is_matrix = bool((judge.script.steps["op"] == Op.INTERLEAVE).any())
    speedup = judge.speedup(endpoints, first_fit)
    return [Prediction(name, *times, speedup, model, stands_in, is_matrix)]


def predict_common(machine: Machine, nodes: Ints, first_fit: Ints, seed: int) -> list[Prediction]:
    """For each common workload, with one rank on each node."""
    machine, predictions = with_large_packets(machine), []
    for name, workload in common_workloads(len(nodes)).items():
        script = script_for(machine, workload, len(nodes), 1, generator(seed, Stream.PATTERN))
        predictions += predict(name, Judge(machine, script, seed), nodes, first_fit)
    return predictions
