"""Choosing the nodes for one job on a busy machine."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hxalloc._network.adapters import with_large_packets
from hxalloc._network.hardware import Hardware
from hxalloc._network.hostlist import compress, name_order
from hxalloc._network.machine import Machine
from hxalloc._network.machine_file import load_machine, read_names
from hxalloc._placement import launchers
from hxalloc._placement.mappings import RanksPerNode, in_blocks
from hxalloc._placement.ranks import MAX_RANKS, Ranks, script_for, usual_ranks_per_node
from hxalloc._placement.strategies import Strategy, StrategyField, allocate
from hxalloc._support.arrays import Ints, distinct
from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import Source
from hxalloc._support.plugins import label
from hxalloc._support.schema import Count, Seed, Table, by_key
from hxalloc._support.seeds import Stream, generator
from hxalloc._workloads.given import own_ranks, workload_name, workload_table

if TYPE_CHECKING:
    from hxalloc._metrics.metrics import Metrics
    from hxalloc._placement.judge import Judge, Prediction

Nodes = str | Iterable[str]
"""A hostlist, or names one by one."""

_PATIENCE = 30
"""How many times longer than the search's trials a prediction may run."""


@dataclass(frozen=True)
class Placement:
    """The nodes chosen for a job.

    `hosts` and `endpoints` have each node once, in the order of the nodes' first ranks.
    """

    hosts: list[str]
    strategy: str
    routing: str
    machine: Machine = field(repr=False)
    ranks_per_node: int
    rank_hosts: list[str] = field(repr=False)
    """The node of each rank."""
    workload: str | None
    """The name of the workload that it was chosen for."""
    _seed: int = field(repr=False, compare=False)
    _judge: "Judge | None" = field(repr=False, compare=False)
    _first_fit: Ints = field(repr=False, compare=False)
    _rivals: list[Ints] = field(repr=False, compare=False)
    """Other nodes that the job may take."""

    @property
    def endpoints(self) -> Ints:
        return self.machine.endpoints_of(self.hosts)

    @property
    def hostlist(self) -> str:
        """The hosts as Slurm takes them in `--nodelist`, which keeps no order: see `by_name`."""
        return compress(self.hosts)

    @cached_property
    def metrics(self) -> "Metrics":
        """Distances, locality and bandwidths, over the cables that remain."""
        from hxalloc._metrics.metrics import measure

        return measure(self.machine, self.endpoints, self._seed)

    @cached_property
    def predictions(self) -> "list[Prediction]":
        """Its time against first fit: for its workload or, without one, for six common ones.

        They are simulated on first use, with the ranks on `rank_hosts`. Those too long for that
        are left out.
        """
        return self.predict()

    @cached_property
    def by_name(self) -> "Placement":
        """The best that a hostlist can carry: Slurm fills its nodes in the order of their names.

        With a workload, `balanced` may take other nodes for that.
        """
        machine, judge = self.machine, self._judge

        def filled(nodes: Ints) -> Ints:
            names = sorted(machine.names_of(distinct(nodes)), key=name_order)
            return in_blocks(machine.endpoints_of(names), self.ranks_per_node, len(self.rank_hosts))

        best, first_fit = filled(self.endpoints), filled(self._first_fit)
        if self._rivals and judge and judge.can_time(best):
            best = min(best, *map(filled, self._rivals), key=judge.seconds)
            best = first_fit if judge.is_harmed(best, first_fit) else best
        hosts, rank_hosts = machine.names_of(distinct(best)), machine.names_of(best)
        return replace(self, hosts=hosts, rank_hosts=rank_hosts, _first_fit=first_fit)

    def predict(self, *, quick: bool = False) -> "list[Prediction]":
        """`predictions`. If `quick`, none may run longer than a trial of the search."""
        from hxalloc._placement.common_workloads import common_workloads
        from hxalloc._placement.judge import Judge

        if self._judge:
            judge = replace(self._judge, most_cost=1 if quick else _PATIENCE)
            by_rank = self.machine.endpoints_of(self.rank_hosts)
            return judge.predict(str(self.workload), by_rank, self._first_fit)
        machine, nodes, predictions = with_large_packets(self.machine), self.endpoints, []
        for name, workload in common_workloads(len(nodes)).items():
            rng = generator(self._seed, Stream.PATTERN)
            judge = Judge(machine, script_for(machine, workload, len(nodes), 1, rng), self._seed)
            predictions += judge.predict(name, nodes, distinct(self._first_fit))
        return predictions

    def to_hostfile(self) -> str:
        """An Open MPI hostfile, whose order `mpirun --map-by seq` keeps."""
        return launchers.hostfile(self.rank_hosts)

    def to_rankfile(self) -> str:
        """An Open MPI rankfile, which leaves each rank all the cores of its node."""
        return launchers.rankfile(self.rank_hosts)

    def to_names(self) -> str:
        """The node of each rank on a line, for SLURM_HOSTFILE or MPICH."""
        return launchers.names(self.rank_hosts)

    def to_torchrun(self) -> str:
        """Each node on a line, whose number from 0 is its `--node-rank`."""
        return launchers.torchrun_nodes(self.rank_hosts)

    def to_cray_rank_order(self) -> str:
        """Cray MPICH's MPICH_RANK_ORDER, for a launcher that takes the nodes by name."""
        return launchers.cray_rank_order(self.rank_hosts)

    def to_dict(self, *, explain: bool = False) -> dict[str, Any]:
        """It has the predictions if there is a workload, or with `explain`."""
        fields = {
            "hosts": self.hosts,
            "hostlist": self.hostlist,
            "strategy": self.strategy,
            "routing": self.routing,
            "endpoints": self.endpoints.tolist(),
            "ranks_per_node": self.ranks_per_node,
            "rank_hosts": self.rank_hosts,
            **self.metrics.to_dict(),
        } | ({"workload": self.workload} if self.workload else {})
        if self.workload or explain:
            ours, slurms = (list(map(asdict, each.predictions)) for each in (self, self.by_name))
            fields["predictions"] = ours
            fields["by_name"] = {"hostlist": self.by_name.hostlist, "predictions": slurms}
        return fields


class _Request(Table):
    nodes: Count
    strategy: StrategyField
    seed: Seed
    ranks_per_node: RanksPerNode | None
    hardware: Hardware | None
    together: bool | None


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
    hardware: Mapping[str, Any] | None = None,
    together: bool | None = None,
) -> Placement:
    """Choose `nodes` nodes of a machine, given as the path of its file or as a mapping.

    Name either the nodes that are `free` or those that are `busy`; without either, all are free.
    With a `workload`, as `compare` takes it and sized by `packets` or `bytes`, the ranks are
    ordered for it, and `balanced` also chooses the nodes for it. `ranks_per_node` is what the
    workload's own size needs, or else 1; for training, a node's adapters. `together` keeps each
    node's ranks consecutive, and is the default for training and PyTorch's traces. `seed` drives
    the random strategies and workloads. The keys of `hardware`, a scenario's table, replace the
    machine's.
    """
    machine = load_machine(machine)
    if machine.hardware and isinstance(hardware, Mapping):
        hardware = machine.hardware.model_dump(exclude_unset=True) | by_key(hardware)
    given = {"nodes": nodes, "strategy": strategy, "seed": seed, "ranks_per_node": ranks_per_node}
    request = _Request.parse(given | {"hardware": hardware, "together": together})
    if workload is None and (packets, bytes) != (None, None):
        raise InputError("`packets` and `bytes` size a workload; name one, or drop them")
    if request.hardware:
        machine = replace(machine, hardware=request.hardware)
    available = _free_endpoints(machine, free, busy)
    if request.nodes > len(available):
        raise InputError(
            f"a job of {request.nodes:,} does not fit: {len(available):,} of the machine's "
            f"{len(machine.nodes):,} nodes are free; ask for fewer"
        )
    name, job = None, None
    if workload is not None:
        with blame("workload"):
            name, job = _named_job(machine, request, workload, packets, bytes)
    rng = generator(request.seed, Stream.PLACEMENT)
    chosen = allocate(request.strategy, machine, available, request.nodes, rng)
    each, ranks = (job.ranks_per_node, job.ranks) if job else (request.ranks_per_node or 1, None)
    first_fit, by_rank = (in_blocks(n, each, ranks) for n in (available[: request.nodes], chosen))
    judge, rivals = None, []
    if job is not None:
        from hxalloc._placement.balanced import plain_placements
        from hxalloc._placement.judge import Judge
        from hxalloc._placement.optimized import optimize

        judge, offered = Judge(machine, job.script, request.seed), None
        if request.strategy == "balanced":
            offered = available
            rivals = [chosen, *plain_placements(machine.topology, offered, request.nodes)]
        by_rank, _ = optimize(judge, by_rank, job, offered)
    return Placement(
        machine.names_of(distinct(by_rank)),
        label(request.strategy),
        label(machine.routing),
        machine,
        ranks_per_node=each,
        rank_hosts=machine.names_of(by_rank),
        workload=name,
        _seed=request.seed,
        _judge=judge,
        _first_fit=first_fit,
        _rivals=rivals,
    )


def _named_job(
    machine: Machine, request: _Request, given: Any, packets: int | None, size: int | str | None
) -> tuple[str, Ranks]:
    """The workload that a user names for so many nodes. It may leave the last one partly empty."""
    nodes, own = request.nodes, own_ranks(given, size)
    each = request.ranks_per_node or (own and -(-own // nodes))
    each = each or usual_ranks_per_node(machine, workload_table(given, nodes, packets, size))
    if own and -(-own // each) != nodes:
        raise InputError(
            f"its {own:,} ranks at {each:,} a node take {-(-own // each):,} nodes, not {nodes:,}; "
            "change the nodes or the ranks per node"
        )
    if (ranks := own or nodes * each) > MAX_RANKS:
        raise InputError(f"the job is past the limit of {MAX_RANKS:,} ranks; use fewer")
    workload = workload_table(given, ranks, packets, size)
    script = script_for(machine, workload, ranks, each, generator(request.seed, Stream.PATTERN))
    return workload_name(given, workload), Ranks(script, each, request.together)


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
