"""The `workload` table of a job: its kinds and their keys."""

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
from hxalloc._workloads.recorded.matrix import read_matrix
from hxalloc._workloads.recorded.reading import read_recording
from hxalloc._workloads.training import Transformer

MAX_COUNT = 10**9
MAX_PAUSE = 10**12
MAX_GRID_DIMENSIONS = 8

Size = Annotated[Count, Field(le=MAX_COUNT)]
Rank = Annotated[Whole, Field(le=MAX_COUNT)]
Load = Annotated[Real, Field(gt=0, le=1)]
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
        return getattr(self, "load", None) is not None

    @property
    def in_groups(self) -> bool:
        return self.group_size is not None or self.group_stride > 1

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
    share: Annotated[Real, Field(ge=0, le=1)] = 0.1


class Own(Workload):
    """A user's traffic. With a `load` it is endless, and tells only where packets go."""

    load: Load | None = None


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
        return self.algorithm or (None if self.is_paced else _algorithms(self.kind)[0])

    @field_validator("algorithm")
    @classmethod
    def _is_known(cls, name: str | None, info: ValidationInfo) -> str | None:
        return name if name is None else choose("algorithm", name, _algorithms(info.data["kind"]))


def _algorithms(kind: str) -> list[str]:
    """The paper's comes first."""
    if kind == "all-to-all":
        return ["unpaced", *ALGORITHMS[kind]]
    return ["ring"] if kind == "ring-all-reduce" else list(ALGORITHMS[kind])


class AllToAll(Collective):
    rounds: Size = 1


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


class Training(Transformer, Workload):
    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.in_groups:
            raise InputError("training has its own groups; use `tensor`, `data` and `pipeline`")
        return self


def _anchored(path: Any, info: ValidationInfo) -> str:
    if not isinstance(path, str | PathLike):
        raise InputError(f"give a path in quotes, not {abridged(path)}")
    return str(((info.context or {}).get("folder", Path()) / Path(path).expanduser()).absolute())


class Recorded(Workload):
    """Traffic from a file, which also tells the job's size."""

    file: Annotated[str, PlainValidator(_anchored)]

    @property
    def recording(self) -> Any:
        return read_recording(self.kind, Path(self.file))

    @property
    def ranks(self) -> int:
        return int(self.recording.ranks)

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
        self.recording  # noqa: B018
        return self


class Matrix(Recorded, Own):
    def check_ranks(self, ranks: int) -> None:
        if ranks < self.ranks:
            read_matrix(Path(self.file), ranks)  # to name the line
            raise InputError(f"{self.file} has {self.ranks:,} ranks; drop `ranks`")


class Ordered(Recorded):
    """A recording that has each rank's order."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.in_groups:
            raise InputError("a schedule cannot run in groups; use `replicas` of the job")
        return self

    def check_ranks(self, ranks: int) -> None:
        if ranks != self.ranks:
            raise InputError(
                f"{self.file} has {self.ranks:,} ranks, and the job {ranks:,}; "
                "drop `ranks`, or give it as many nodes as it needs"
            )


class PyTorch(Ordered):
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
    keys = {as_key(key): key for key in value} if isinstance(value, Mapping) else {}
    if "kind" in keys:
        kind = choose("kind", value[keys["kind"]], KINDS)
        return KINDS[kind].model_validate(value, context=info.context)
    known = dict.fromkeys(name for table in KINDS.values() for name in table.model_fields)
    if strange := [written for key, written in keys.items() if key not in known]:
        raise unknown("key", strange[0], known)
    kind = as_name(value) if as_name(value) in KINDS else "all-to-all"
    raise InputError(
        f'give a table such as {{ kind = "{kind}" }}; the kinds are: {", ".join(KINDS)}'
    )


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
    "goal": Ordered,
    "mpi": Ordered,
    "pytorch": PyTorch,
    "compute": Compute,
    "training": Training,
    "phases": Phases,
    "custom": Custom,
}
