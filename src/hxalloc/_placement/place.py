"""Choosing the nodes for one job on a busy machine."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hxalloc._arrays import Ints, distinct
from hxalloc._errors import InputError, blame
from hxalloc._files import Source
from hxalloc._network.hostlist import compress
from hxalloc._network.machine import Machine, load_machine, read_names
from hxalloc._placement import launchers
from hxalloc._placement.mappings import RanksPerNode, in_blocks
from hxalloc._placement.ranks import named_job
from hxalloc._placement.strategies import Strategy, StrategyField, allocate
from hxalloc._plugins import label
from hxalloc._schema import Count, Seed, Table
from hxalloc._seeds import Stream, generator

if TYPE_CHECKING:
    from hxalloc._metrics.metrics import Metrics
    from hxalloc._placement.prediction import Prediction

Nodes = str | Iterable[str]
"""A hostlist, or names one by one."""


@dataclass(frozen=True)
class Placement:
    """The nodes chosen for a job.

    `hosts` and `endpoints` have each node once, in the order of the nodes' first ranks.
    """

    hosts: list[str]
    strategy: str
    routing: str
    machine: Machine = field(repr=False)
    ranks_per_node: int = 1
    rank_hosts: list[str] = field(default_factory=list, repr=False)
    """The node of each rank. If left out, the ranks fill one node after the other."""

    workload: str | None = None
    """The name of the workload that it was chosen for."""
    _predict: "Callable[[], list[Prediction]]" = field(default=list, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not self.rank_hosts:
            in_turn = [host for host in self.hosts for _ in range(self.ranks_per_node)]
            object.__setattr__(self, "rank_hosts", in_turn)

    @property
    def endpoints(self) -> Ints:
        return self.machine.endpoints_of(self.hosts)

    @property
    def hostlist(self) -> str:
        """The hosts as Slurm takes them in `--nodelist`."""
        return compress(self.hosts)

    @cached_property
    def metrics(self) -> "Metrics":
        """Distances, locality and bandwidths, over the cables that remain."""
        from hxalloc._metrics.metrics import measure

        return measure(self.machine, self.endpoints)

    @cached_property
    def predictions(self) -> "list[Prediction]":
        """Its time against first fit: for its workload or, without one, for six common ones.

        They are simulated on first use. Those too large even for an estimate are left out.
        """
        return self._predict()

    def to_hostfile(self) -> str:
        """An Open MPI hostfile, whose order `mpirun --map-by seq` keeps."""
        return launchers.hostfile(self.rank_hosts)

    def to_rankfile(self) -> str:
        """An Open MPI rankfile, which leaves each rank all the cores of its node."""
        return launchers.rankfile(self.rank_hosts)

    def to_names(self) -> str:
        """The node of each rank on a line, for SLURM_HOSTFILE or MPICH."""
        return launchers.names(self.rank_hosts)

    def to_cray_rank_order(self) -> str:
        """Cray MPICH's MPICH_RANK_ORDER, for a launcher that takes the nodes by name."""
        return launchers.cray_rank_order(self.rank_hosts)

    def to_dict(self) -> dict[str, Any]:
        return {
            "hosts": self.hosts,
            "hostlist": self.hostlist,
            "strategy": self.strategy,
            "routing": self.routing,
            "endpoints": self.endpoints.tolist(),
            "ranks_per_node": self.ranks_per_node,
            "rank_hosts": self.rank_hosts,
            **self.metrics.to_dict(),
        } | (
            {"workload": self.workload, "predictions": list(map(asdict, self.predictions))}
            if self.workload
            else {}
        )


class _Request(Table):
    nodes: Count
    strategy: StrategyField
    seed: Seed
    ranks_per_node: RanksPerNode | None


def place(
    machine: Source | Machine,
    nodes: int,
    *,
    free: Nodes | None = None,
    busy: Nodes | None = None,
    strategy: str | Strategy = "balanced",
    seed: int = 1,
    workload: Any = None,
    ranks_per_node: int | None = None,
    packets: int | None = None,
    bytes: int | str | None = None,
) -> Placement:
    """Choose `nodes` nodes of a machine, given as the path of its file or as a mapping.

    Name either the nodes that are `free` or those that are `busy`; without either, all are free.
    With a `workload`, as `compare` takes it and sized by `packets` or `bytes`, the ranks are
    ordered for it, and `balanced` also chooses the nodes for it. `ranks_per_node` is 1, or what a
    recording needs. `seed` drives the random strategies and workloads.
    """
    request = _Request.parse(
        {"nodes": nodes, "strategy": strategy, "seed": seed, "ranks_per_node": ranks_per_node}
    )
    if workload is None and (packets, bytes) != (None, None):
        raise InputError("`packets` and `bytes` size a workload; name one, or drop them")
    machine = load_machine(machine)
    available = _free_endpoints(machine, free, busy)
    if request.nodes > len(available):
        raise InputError(
            f"a job of {request.nodes:,} does not fit: {len(available):,} of the machine's "
            f"{len(machine.nodes):,} nodes are free; ask for fewer"
        )
    name, job = None, None
    if workload is not None:
        with blame("workload"):
            name, job = named_job(
                machine,
                request.nodes,
                request.ranks_per_node,
                request.seed,
                workload,
                packets,
                bytes,
            )
    rng = generator(request.seed, Stream.PLACEMENT)
    chosen = allocate(request.strategy, machine, available, request.nodes, rng)
    first_fit = available[: request.nodes]
    if job is None:
        each = request.ranks_per_node or 1
        by_rank = in_blocks(chosen, each)
        predictions = partial(_predict_common, machine, chosen, first_fit, request.seed)
    else:
        from hxalloc._placement.judge import Judge
        from hxalloc._placement.optimized import optimize
        from hxalloc._placement.prediction import predict

        each, judge = job.ranks_per_node, Judge(machine, job.script, request.seed)
        linear, first_fit = (in_blocks(nodes, each, job.ranks) for nodes in (chosen, first_fit))
        offered = available if request.strategy == "balanced" else None
        by_rank, _ = optimize(judge, linear, job, offered)
        predictions = partial(predict, str(name), judge, by_rank, first_fit)
    return Placement(
        machine.names_of(distinct(by_rank)),
        label(request.strategy),
        label(machine.routing),
        machine,
        ranks_per_node=each,
        rank_hosts=machine.names_of(by_rank),
        workload=name,
        _predict=predictions,
    )


def _predict_common(
    machine: Machine, nodes: Ints, first_fit: Ints, seed: int
) -> "list[Prediction]":
    from hxalloc._placement.prediction import predict_common

    return predict_common(machine, nodes, first_fit, seed)


def _endpoints_of(machine: Machine, nodes: Nodes) -> Ints:
    """A scheduler may well list the nodes of a failed switch."""
    return machine.endpoints_of(n for n in read_names(nodes) if n not in machine.lost_nodes)


def _free_endpoints(machine: Machine, free: Nodes | None, busy: Nodes | None) -> Ints:
    if free is not None and busy is not None:
        raise InputError("name either the free nodes or the busy ones, not both")
    if free is not None:
        with blame("free"):
            return np.unique(_endpoints_of(machine, free))
    with blame("busy"):
        taken = _endpoints_of(machine, "" if busy is None else busy)
    return machine.endpoints[~np.isin(machine.endpoints, taken)]
