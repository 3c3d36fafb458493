"""What do some faults cost? Run the same jobs without them and with them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hxalloc._models.run import Progress
from hxalloc._network.faults import Faults, Parts, damaged
from hxalloc._network.machine import Machine
from hxalloc._network.machine_file import load_machine, read_names
from hxalloc._network.routings import routing_name
from hxalloc._runs.runner import run_all
from hxalloc._scenarios.schema import Scenario
from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import opened
from hxalloc._support.schema import as_key
from hxalloc._workloads.given import own_ranks, workload_name, workload_table
from hxalloc._workloads.sizes import is_kernel

_USUAL_BYTES = "1 MiB"


def what_if(
    path: Path, faults: Faults, job: Mapping[str, Any], routing: str | None, progress: Progress
) -> dict[str, Any]:
    """`path` is a scenario, or a machine file. That gets one job, which `job` may describe."""
    if not faults.faults:
        raise InputError("name what goes wrong, as in --fail leaf01:21 or --slow leaf01:21=50")
    with opened(path) as (document, folder):
        is_scenario = "jobs" in map(as_key, document)
        if is_scenario and job:
            raise InputError(f"a scenario has its own jobs; drop --{min(job).replace('_', '-')}")
        written = Scenario.parse(document, folder) if is_scenario else None
    if written is None:
        site = load_machine(path)
        written = Scenario.parse({"machine": site, "jobs": [_job(site, faults, **job)]})
    before = written.changed(routing=routing)
    machine = before.build_machine()
    parts, texts = Parts(machine), []
    for name, gbps in faults.faults:
        with blame(f"{'slow' if gbps else 'fail'}: {name!r}"):
            texts.append({"part": parts.find(name).text, "gbps": gbps})
    after = before.changed(fail=before.fail + faults.fail, slow=before.slow | faults.slow)
    if after.build_machine().beyond_packets and before.model == "auto" and not before.exact:
        before, after = (each.changed(model="flow") for each in (before, after))
    old, new = (each.unwrap().result for each in run_all([before, after], progress=progress))
    figure = "cycles" if old.seconds is None else "seconds"
    jobs = [
        {"name": one.name, "ranks": one.ranks, "before": getattr(one, figure)}
        | {"after": getattr(other, figure)}
        for one, other in zip(old.jobs, new.jobs, strict=True)
        if one.offered_load is None and one.ranks == other.ranks
    ]
    if not jobs:
        raise InputError(
            f"{path}: no job both ends and keeps its size; give one `ranks` and `bytes`"
        )
    return {
        "routing": routing_name(before.routing),
        "faults": texts,
        "lost_nodes": len(machine.endpoints) - len(after.build_machine().endpoints),
        "unit": figure,
        "jobs": jobs,
        "remarks": [f"Before: {each}" for each in old.remarks if each not in new.remarks]
        + new.remarks,
    }


def _job(
    site: Machine,
    faults: Faults,
    hosts: str | None = None,
    ranks_per_node: int = 1,
    workload: str = "all-to-all",
    bytes: str | None = None,
) -> dict[str, Any]:
    """By default it takes all the nodes that the faults leave."""
    left = damaged(site, faults.faults)
    with blame("hosts"):
        names = read_names(hosts) if hosts else list(left.nodes)
        left.endpoints_of(names)
    size = bytes or (_USUAL_BYTES if is_kernel(workload) else None)
    ranks = own_ranks(workload, size) or len(names) * ranks_per_node
    table = workload_table(workload, ranks, bytes=size)
    if ranks > len(names) * ranks_per_node:
        raise InputError(
            f"{ranks:,} ranks do not fit on {len(names):,} nodes; raise --ranks-per-node"
        )
    return {
        "name": workload_name(workload, table),
        "hosts": names[: -(-ranks // max(ranks_per_node, 1))],
        "ranks": ranks,
        "ranks_per_node": ranks_per_node,
        "workload": table,
    }
