"""The options of a replay, checked once."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from hxalloc._network.machine import Machine
from hxalloc._placement.strategies import NAMES, Strategy, check_strategy
from hxalloc._runs.moments import large_messages
from hxalloc._support.errors import InputError
from hxalloc._support.plugins import is_reference, label
from hxalloc._support.schema import Count, Real, Seed, Table, Whole, choose
from hxalloc._support.units import Bytes
from hxalloc._workloads.schema import KINDS, Size, Workload, WorkloadField
from hxalloc._workloads.sizes import kernel_name, sized_workload

FIRST_FIT = "row"
PLAIN = "slurm"
"""Slurm without a topology, which every speed-up is measured against."""
SITE = "site"
SITE_BY_LEAF = "site-by-leaf"
SITE_SRUN = "site-srun"
SITES = (SITE, SITE_BY_LEAF, SITE_SRUN)
"""Slurm with our topology, and ranks by node name, leaf by leaf, or as `slurm srun` has them."""
BALANCED = "balanced"
AS_RUN = "as-run"
DEFAULT_STRATEGIES = (FIRST_FIT, "diagonal", BALANCED)
MAX_MOMENTS = 10_000

_OURS = (*NAMES, PLAIN, *SITES, AS_RUN)


def _check_strategy(value: Any, info: ValidationInfo) -> str | Strategy:
    if callable(value) or is_reference(value):
        if label(value) in _OURS:
            raise InputError(f"{label(value)!r} is the name of a built-in strategy; rename yours")
        return check_strategy(value, info)
    return choose("strategy", value, _OURS)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) or callable(value) else value


def _distinct(strategies: tuple[str | Strategy, ...]) -> tuple[str | Strategy, ...]:
    named: dict[str, str | Strategy] = {}
    for strategy in strategies:
        if named.setdefault(label(strategy), strategy) != strategy:
            raise InputError(f"two strategies are called {label(strategy)!r}; rename one")
    return tuple(named.values())


def _check_workload(value: Any) -> str | Workload:
    if isinstance(value, str) and not is_reference(value):
        return kernel_name(value)
    workload: Workload = TypeAdapter(WorkloadField).validate_python(value)
    if workload.endless:
        raise InputError("a speed-up needs jobs that end; give `packets`, not `load`")
    return workload


class ReplayOptions(Table):
    strategies: Annotated[
        tuple[Annotated[str | Strategy, PlainValidator(_check_strategy)], ...],
        Field(min_length=1),
        BeforeValidator(_listed),
        AfterValidator(_distinct),
    ]
    cores_per_node: Annotated[Count, Field(le=10**9)]
    scale: Annotated[Real, Field(gt=0)]
    moments: Annotated[Whole, Field(le=MAX_MOMENTS)]
    workload: Annotated[str | Workload, PlainValidator(_check_workload)]
    """The name of a kernel, to be sized for each job, or a table that all jobs share."""
    packets: Size | None
    bytes: Bytes | None
    communication_share: Annotated[Real, Field(ge=0, le=1)] | None
    seed: Seed
    workers: Count | None

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.bytes is not None and self.packets:
            raise InputError("give either `packets` or `bytes`")
        if self.bytes is not None and not isinstance(self.workload, str):
            raise InputError("`bytes` sizes a named workload; put it in the workload's table")
        return self

    @property
    def workload_name(self) -> str:
        if isinstance(self.workload, str):
            return self.workload
        return label(getattr(self.workload, "pattern", self.workload.kind))

    def smallest_job(self, machine: Machine) -> int:
        """Below this many ranks, a job has no partner to send to."""
        is_by_switch = self.workload_name == "switch-permutation"
        return 2 * machine.nodes_per_switch if is_by_switch else 2

    def workload_for(self, ranks: int) -> Workload:
        if not isinstance(self.workload, str):
            return self.workload
        table = large_messages(self.workload, ranks)
        if self.packets or self.bytes is not None:
            table = sized_workload(self.workload, ranks, self.packets or 0, self.bytes)
        return KINDS[table["kind"]].parse(table)
