"""The machine now: running jobs, and nodes that are out."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from hxalloc._metrics.metrics import Metrics, measure_each
from hxalloc._network.hostlist import compress, expand, name_order
from hxalloc._network.machine import Machine
from hxalloc._slurm.cluster import is_out_of_service
from hxalloc._slurm.commands import listing


@dataclass(frozen=True)
class RunningJob:
    id: str
    user: str
    name: str
    hosts: list[str]
    """Those of its nodes that are in the machine file."""
    metrics: Metrics

    def to_dict(self) -> dict[str, Any]:
        job = {"id": self.id, "user": self.user, "name": self.name, "nodes": len(self.hosts)}
        return {**job, "hostlist": compress(self.hosts), **self.metrics.to_dict()}


def running_jobs(machine: Machine) -> tuple[list[RunningJob], int]:
    """The running jobs, oldest id first, and how many more run wholly outside the machine."""
    fields = ("JobID", "UserName", "Name", "NodeList")
    rows = listing("squeue", fields, "--all", "--states=RUNNING", "--sort=i")
    inside = [
        (job, user, name, hosts)
        for job, user, name, hostlist in rows
        if (hosts := [host for host in expand(hostlist) if host in machine.nodes])
    ]
    metrics = measure_each(machine, [machine.endpoints_of(row[-1]) for row in inside])
    jobs = [RunningJob(*row, each) for row, each in zip(inside, metrics, strict=True)]
    return jobs, len(rows) - len(jobs)


def drained_nodes(machine: Machine) -> list[dict[str, Any]]:
    """The machine's nodes that take no new job, by their state and its reason."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    fields = ("NodeList", "StateComplete", "Reason")
    rows = listing("sinfo", fields, "--Node", "--all")  # a node has one for each partition
    for name, state, reason in sorted(set(map(tuple, rows)), key=lambda row: name_order(row[0])):
        if name in machine.nodes and is_out_of_service(state):
            groups[state, reason].append(name)
    return [
        {"hostlist": compress(names), "nodes": len(names), "state": state, "reason": reason}
        for (state, reason), names in groups.items()
    ]
