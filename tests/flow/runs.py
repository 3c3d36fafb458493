"""Scenarios whose times are easy to work out, and ways to run them."""

from hxalloc._models.flow.driver import run_flows
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario

IDEAL = {"host": "ideal", "link_gbps": 8, "packet_bytes": 1000}
"""A link carries a byte a nanosecond, so a kB or a packet takes a microsecond."""
US = 1e-6
CYCLES_PER_US = 16


def on(topology, *jobs, hardware=(), **keys):
    hardware = IDEAL | dict(hardware)
    keys = {"model": "flow", "routing": "dor"} | keys
    return {"topology": topology, "hardware": hardware, "jobs": list(jobs), **keys}


def line(switches, concentration):
    """Switches in a row, each cabled to the next."""
    cables = [[switch, switch + 1] for switch in range(switches - 1)]
    return {"kind": "graph", "cables": cables, "endpoints": [concentration] * switches}


def job(endpoints, workload, **keys):
    return {"endpoints": list(endpoints), "workload": workload, **keys}


def stream(source, target, kilobytes=None, load=None, **keys):
    amount = {"load": load} if load else {"bytes": round(1000 * kilobytes)}
    return job([source, target], {"kind": "pairs", "destinations": [1, 1], **amount}, **keys)


def on_one_switch(workload, ranks, **keys):
    return on(line(2, ranks), job(range(ranks), workload), **keys)


def phases(*workloads, rounds=1, **keys):
    return {"kind": "phases", "phases": list(workloads), "rounds": rounds, **keys}


def pause(microseconds, **keys):
    return {"kind": "compute", "seconds": microseconds * US, **keys}


def planned(document):
    return plan_scenario(Scenario.parse(document))


def exactly(document):
    """With nothing put off and nothing skipped."""
    return run_flows(planned(document), True, None, leeway=0)


def microseconds(result):
    return [each.seconds / US for each in result.jobs]
