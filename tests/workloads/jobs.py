"""One job, and what its ranks send."""

from collections import Counter, defaultdict

from simulation.scenarios import scenario

from hxalloc._models.packet.reference import Reference
from hxalloc._models.packet.reference.run import SpeltOutPlan
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario
from hxalloc._workloads.steps import Op

NANOSECOND_CYCLES = {"host": "ideal", "link_gbps": 128, "packet_bytes": 256}
"""A packet then leaves in 16 ns, and has reached another node of its switch after 18."""


def application(workload, hardware=(), sides=(4, 4), concentration=4, **job):
    """A scenario whose cycles are nanoseconds."""
    return {
        "topology": {"sides": sides, "concentration": concentration},
        "model": "packet",
        "hardware": NANOSECOND_CYCLES | dict(hardware),
        "jobs": [{"strategy": "row", "workload": workload, **job}],
    }


def plan_of(workload, ranks, **keys):
    return plan_scenario(Scenario.parse(scenario(workload, ranks=ranks, **keys)))


def messages(workload, ranks, **keys):
    """For each rank, its (destination, packets) in order."""
    program = SpeltOutPlan.of(plan_of(workload, ranks, **keys)).program
    return [list(_unrolled(program.instructions, int(start))) for start in program.starts]


def _unrolled(instructions, position):
    laps = Counter()
    while (step := instructions[position])["op"] != Op.END:
        op, peer, count, span = step[["op", "peer", "count", "span"]].item()
        if op == Op.SEND:
            yield peer, count
        if op == Op.REPEAT:
            laps[position] = (laps[position] + 1) % count
        position += -span if laps[position] else 1


def packets_by_sender(workload, ranks):
    sent = defaultdict(list)
    for packet in Reference(plan_of(workload, ranks, router={"packet_flits": 2})).run().delivered:
        sent[packet.source].append(packet)
    return {rank: sorted(packets, key=lambda p: p.born) for rank, packets in sent.items()}
