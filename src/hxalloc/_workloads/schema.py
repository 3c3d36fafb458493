"""The `workload` table of a job: its kinds and their keys."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from reprlib import repr as abridged
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from hxalloc._support import plugins
from hxalloc._support.errors import InputError, unknown
from hxalloc._support.schema import (
    Count,
    Real,
    Table,
    Whole,
    Wholes,
    as_key,
    as_name,
    choose,
    one_of,
)
from hxalloc._support.units import Bytes, Seconds
from hxalloc._workloads.collectives import ALGORITHMS
from hxalloc._workloads.pattern import Amount
from hxalloc._workloads.recorded.cache import remembered
from hxalloc._workloads.recorded.calls import WholeProgram
from hxalloc._workloads.recorded.goal import Schedule, read_goal
from hxalloc._workloads.recorded.matrix import TrafficMatrix, read_matrix
from hxalloc._workloads.recorded.mpi import read_mpi
from hxalloc._workloads.recorded.pytorch import Profile, read_profile

MAX_COUNT = 10**9
MAX_PAUSE = 10**12
MAX_GRID_DIMENSIONS = 8
MAX_STAGES = 1024
MAX_PASSES = 1 << 24
"""Ranks times micro-batches."""

Size = Annotated[Count, Field(le=MAX_COUNT)]
Rank = Annotated[Whole, Field(le=MAX_COUNT)]
Load = Annotated[Real, Field(gt=0, le=1)]
Share = Annotated[Real, Field(ge=0, le=1)]
Grid = Annotated[tuple[Size, ...], Field(min_length=1, max_length=MAX_GRID_DIMENSIONS)]


class Workload(Table):
    """Any kind may run within groups: `group_size` ranks that lie `group_stride` apart."""

    kind: Annotated[str, AfterValidator(as_name)]
    name: str | None = None
    """What tables and figures call it."""
    group_size: Size | None = None
    group_stride: Size = 1

    @property
    def endless(self) -> bool:
        return False

    @property
    def is_fixed(self) -> bool:
        """Whether its steps are sure to be the same in every replica."""
        return self.kind not in ("permutation", "switch-permutation", "involution", "custom")

    @property
    def on_gpus(self) -> bool:
        """Then its host is NCCL's, and each node's ranks stay together, unless users say not."""
        return self.kind in ("training", "pytorch")


class Sized(Workload):
    packets: Size | None = None
    bytes: Bytes | None = None

    @property
    def amount(self) -> Amount:
        return Amount(self.packets or 1) if self.bytes is None else Amount(self.bytes, True)

    @model_validator(mode="after")
    def _one_amount(self) -> Self:
        if (self.packets is None) == (self.bytes is None):
            raise InputError('give either `packets` or `bytes`, such as bytes = "64 KiB"')
        return self


class Traffic(Sized):
    """So much from each rank, or an endless `load`."""

    load: Load | None = None

    @property
    def endless(self) -> bool:
        return self.load is not None

    @model_validator(mode="after")
    def _one_amount(self) -> Self:
        if [self.packets, self.bytes, self.load].count(None) != 2:
            raise InputError(
                "give either `packets` or `bytes` (a finite job), or `load` (an endless one)"
            )
        return self


class Pairs(Traffic):
    destinations: Wholes


class Shift(Traffic):
    offset: Annotated[int, Field(ge=-MAX_COUNT, le=MAX_COUNT)] | None = None
    """By default, the ranks of one switch."""


class OnSwitches(Traffic):
    """The ranks of a switch move together."""

    grid: Grid | None = None


class Hotspot(Traffic):
    hotspots: Annotated[tuple[Rank, ...], Field(min_length=1)] = (0,)
    share: Share = 0.1


class Own(Workload):
    """A user's traffic. With a `load` it is endless, and tells only where packets go."""

    load: Load | None = None

    @property
    def endless(self) -> bool:
        return self.load is not None


class Stencil(Sized):
    neighborhood: Annotated[str, one_of("neighborhood", "von-neumann", "moore")] = "von-neumann"
    grid: Grid | None = None
    dimensions: Annotated[Count, Field(le=MAX_GRID_DIMENSIONS)] | None = None
    rounds: Size = 1
    periodic: bool = False
    wait: bool = False

    @model_validator(mode="after")
    def _one_amount(self) -> Self:
        if self.packets is not None and self.bytes is not None:
            raise InputError("give either `packets` or `bytes`")
        if self.grid is not None and self.dimensions not in (None, len(self.grid)):
            raise InputError(f"`grid` has {len(self.grid)} dimensions; drop `dimensions`")
        return self


class Collective(Workload):
    """Sized in packets and without an `algorithm`, it runs as in the paper."""

    bytes: Bytes | None = None
    algorithm: str | None = None

    @property
    def amount(self) -> Amount:
        return Amount(1) if self.bytes is None else Amount(self.bytes, True)

    @property
    def operation(self) -> str:
        return self.kind.removeprefix("ring-")

    @property
    def is_paced(self) -> bool:
        return self.algorithm != "unpaced" and (self.bytes, self.algorithm) != (None, None)

    @property
    def own_algorithm(self) -> str | None:
        """None leaves the choice to the library."""
        return self.algorithm or (None if self.is_paced else self._algorithms()[0])

    def _algorithms(self) -> list[str]:
        """The paper's comes first."""
        return list(ALGORITHMS[self.operation])

    @field_validator("algorithm")
    @classmethod
    def _is_known(cls, name: str | None, info: ValidationInfo) -> str | None:
        known = cls.model_construct(kind=info.data["kind"])._algorithms()
        return name if name is None else choose("algorithm", name, known)


class AllToAll(Collective):
    rounds: Size = 1

    def _algorithms(self) -> list[str]:
        return ["unpaced", *super()._algorithms()]


class OfAVector(Sized, Collective):
    pass


class AllReduce(OfAVector):
    order: Annotated[str, one_of("order", "ascending", "mirrored")] | None = None

    @property
    def own_algorithm(self) -> str | None:
        return "rabenseifner" if self.order else super().own_algorithm

    @property
    def is_ascending(self) -> bool:
        return self.order == "ascending" if self.order else not self.is_paced

    @model_validator(mode="after")
    def _order_applies(self) -> Self:
        if self.order and self.algorithm not in (None, "rabenseifner"):
            raise InputError(f"`order` belongs to rabenseifner, not {self.algorithm}; drop it")
        return self


class RingAllReduce(OfAVector):
    @property
    def own_algorithm(self) -> str:
        return "ring"

    def _algorithms(self) -> list[str]:
        return ["ring"]


class Pipeline(Sized):
    rounds: Size = 1
    backward: bool = False


class Compute(Workload):
    cycles: Annotated[Whole, Field(le=MAX_PAUSE)] | None = None
    seconds: Seconds | None = None

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if (self.cycles is None) == (self.seconds is None):
            raise InputError('give either `cycles` or `seconds`, such as seconds = "2 ms"')
        return self


class Training(Workload):
    """Ranks count through the tensor group first, then the data group, then the stages."""

    parameters: Annotated[Real, Field(le=1e15)]
    layers: Size
    hidden: Size
    sequence: Size
    tflops: Annotated[Real, Field(ge=1e-6, le=1e9)]
    micro_batch: Size = 1
    micro_batches: Size = 1
    tensor: Size = 1
    pipeline: Annotated[Count, Field(le=MAX_STAGES)] = 1
    data: Size | None = None
    sharding: Annotated[str, one_of("sharding", "none", "optimizer", "gradients", "full")] = "none"
    experts: Size | None = None
    active_experts: Size | None = None
    active_parameters: Real | None = None
    expert_parallel: Size = 1
    data_overlap: Share | None = None
    """By default, all layers but one."""
    tensor_overlap: Share = 0
    expert_overlap: Share = 0

    @property
    def ranks(self) -> int | None:
        return self.data and self.tensor * self.data * self.pipeline

    @property
    def expert_parameters(self) -> float:
        """A token leaves out only those of the experts that it does not visit."""
        if not (self.experts and self.active_experts and self.active_parameters):
            return 0
        idle_share = 1 - self.active_experts / self.experts
        return min((self.parameters - self.active_parameters) / idle_share, self.parameters)

    @model_validator(mode="after")
    def _can_be_trained(self) -> Self:
        if self.group_size is not None or self.group_stride > 1:
            raise InputError("training has its own groups; use `tensor`, `data` and `pipeline`")
        if self.parameters < 1000:
            raise InputError("`parameters` counts them one by one; write 70 billion as 70e9")
        if self.pipeline > self.layers:
            raise InputError(f"{self.layers} layers are too few for its stages; lower `pipeline`")
        if self.micro_batch * self.sequence * self.hidden > 1e15:
            raise InputError("a micro-batch is past the limit of 1e15 values; lower `micro_batch`")
        if self.ranks:
            self.check_ranks(self.ranks)
        return self

    @model_validator(mode="after")
    def _experts_agree(self) -> Self:
        experts, visited, active = self.experts, self.active_experts, self.active_parameters
        if (experts, visited, active, self.expert_parallel) == (None, None, None, 1):
            return self
        if experts is None or visited is None or active is None:
            raise InputError(
                "a mixture of experts needs `experts`, and the `active_experts` and "
                "`active_parameters` of one token; give all three"
            )
        if visited >= experts:
            raise InputError(f"a token visits only some of {experts}; lower `active_experts`")
        if not (least := self.parameters * visited / experts) <= active < self.parameters:
            raise InputError(
                f"with {visited} of {experts} experts, `active_parameters` must be at least "
                f"{least:g} and less than `parameters`; mend either"
            )
        if experts % self.expert_parallel:
            raise InputError(f"`expert_parallel` must divide the {experts} experts; change it")
        return self

    def check_ranks(self, ranks: int) -> None:
        if self.ranks not in (None, ranks):
            raise InputError(
                f"tensor × data × pipeline is {self.ranks:,} ranks, and the job has {ranks:,}; "
                "drop `data`, or change the job's size"
            )
        if ranks % (unit := self.tensor * self.pipeline * self.expert_parallel):
            keys = "tensor × pipeline" + " × expert_parallel" * (self.expert_parallel > 1)
            raise InputError(
                f"the job's {ranks:,} ranks are no multiple of {keys}, which is {unit:,}; "
                f"change those, or use {-(-ranks // unit) * unit:,} ranks, one for each GPU"
            )
        if ranks * self.micro_batches > MAX_PASSES:
            raise InputError(
                f"ranks × micro_batches is past the limit of {MAX_PASSES:,}; use fewer of either"
            )


def _anchored(path: Any, info: ValidationInfo) -> str:
    if not isinstance(path, str | PathLike):
        raise InputError(f"give a path in quotes, not {abridged(path)}")
    return str(((info.context or {}).get("folder", Path()) / Path(path).expanduser()).absolute())


class Recorded(Workload):
    """Traffic from a file, which also tells the job's size."""

    file: Annotated[str, PlainValidator(_anchored)]

    @property
    @abstractmethod
    def recording(self) -> Any: ...

    @property
    def ranks(self) -> int:
        return int(self.recording.ranks)

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
        self.recording  # noqa: B018
        return self


class Matrix(Recorded, Own):
    @property
    def recording(self) -> TrafficMatrix:
        return remembered(read_matrix, Path(self.file))

    def check_ranks(self, ranks: int) -> None:
        if ranks < self.recording.ranks:
            read_matrix(Path(self.file), ranks)  # to name the line
            raise InputError(f"{self.file} has {self.recording.ranks:,} ranks; drop `ranks`")


class Ordered(Recorded):
    """A recording that has each rank's order."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.group_size is not None or self.group_stride > 1:
            raise InputError("a schedule cannot run in groups; use `replicas` of the job")
        return self

    def check_ranks(self, ranks: int) -> None:
        if ranks != self.recording.ranks:
            raise InputError(
                f"{self.file} has {self.recording.ranks:,} ranks, and the job {ranks:,}; "
                "drop `ranks`, or give it as many nodes as it needs"
            )


class Goal(Ordered):
    @property
    def recording(self) -> Schedule:
        return remembered(read_goal, Path(self.file))


class Traced(Ordered):
    """Its `recording` is a `WholeProgram`."""


class Mpi(Traced):
    @property
    def recording(self) -> WholeProgram:
        return remembered(read_mpi, Path(self.file))


class PyTorch(Ordered):
    @property
    def recording(self) -> Profile:
        return remembered(read_profile, Path(self.file))

    def check_ranks(self, ranks: int) -> None:
        if not self.recording.is_scalable:
            super().check_ranks(ranks)


def _check_pattern(value: Any, info: ValidationInfo) -> Any:
    if plugins.is_reference(value):
        value = plugins.anchored(value, info)
    if not callable(plugins.load(value) if plugins.is_reference(value) else value):
        raise InputError("give a function of (pattern, rng), or name one as 'file.py:function'")
    return value


class Custom(Own):
    pattern: Annotated[str | Callable[..., None], PlainValidator(_check_pattern)]


def _check_workload(value: Any, info: ValidationInfo) -> Workload:
    if isinstance(value, Workload):
        return value
    if callable(value) or plugins.is_reference(value):
        value = {"kind": "custom", "pattern": value}
    kinds = (
        [v for k, v in value.items() if as_key(k) == "kind"] if isinstance(value, Mapping) else []
    )
    if not kinds:
        for key in value if isinstance(value, Mapping) else ():
            known = dict.fromkeys(name for kind in KINDS.values() for name in kind.model_fields)
            if as_key(key) not in known:
                raise unknown("key", key, known)
        kind = as_name(value) if as_name(value) in KINDS else "all-to-all"
        raise InputError(
            f'give a table such as {{ kind = "{kind}" }}; the kinds are: {", ".join(KINDS)}'
        )
    return KINDS[choose("kind", kinds[0], KINDS)].model_validate(value, context=info.context)


WorkloadField = SerializeAsAny[Annotated[Workload, PlainValidator(_check_workload)]]


class Phases(Workload):
    phases: Annotated[tuple[WorkloadField, ...], Field(min_length=1)]
    rounds: Size = 1

    @property
    def is_fixed(self) -> bool:
        return all(phase.is_fixed for phase in self.phases)

    @model_validator(mode="after")
    def _phases_end(self) -> Self:
        if any(phase.endless for phase in self.phases):
            raise InputError("a phase must end; give it `packets` instead of `load`")
        if any(isinstance(phase, Ordered) for phase in self.phases):
            raise InputError("a schedule cannot be a phase; make it a job's whole workload")
        if any(isinstance(phase, Training) for phase in self.phases):
            raise InputError("training cannot be a phase; make it a job's whole workload")
        return self


KINDS: dict[str, type[Workload]] = {
    "uniform": Traffic,
    "permutation": Traffic,
    "switch-permutation": Traffic,
    "involution": Traffic,
    "tornado": OnSwitches,
    "dimension-complement-reverse": OnSwitches,
    "bit-complement": Traffic,
    "bit-reversal": Traffic,
    "transpose": Traffic,
    "shift": Shift,
    "hotspot": Hotspot,
    "pairs": Pairs,
    "all-to-all": AllToAll,
    "stencil": Stencil,
    "all-reduce": AllReduce,
    "ring-all-reduce": RingAllReduce,
    "all-gather": OfAVector,
    "reduce-scatter": OfAVector,
    "broadcast": OfAVector,
    "pipeline": Pipeline,
    "matrix": Matrix,
    "goal": Goal,
    "mpi": Mpi,
    "pytorch": PyTorch,
    "compute": Compute,
    "training": Training,
    "phases": Phases,
    "custom": Custom,
}
