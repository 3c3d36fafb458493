"""The `workload` table of a job: its kinds and their keys."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    ValidationInfo,
    model_validator,
)

from hxalloc import _plugins
from hxalloc._errors import InputError, unknown
from hxalloc._schema import Count, Real, Table, Whole, as_key, as_name, choose, one_of

MAX_COUNT = 10**9
MAX_PAUSE = 10**12

Size = Annotated[Count, Field(le=MAX_COUNT)]


class Workload(Table):
    """Any kind may run within groups: `group_size` ranks that lie `group_stride` apart."""

    kind: Annotated[str, AfterValidator(as_name)]
    group_size: Size | None = None
    group_stride: Size = 1

    @property
    def endless(self) -> bool:
        return False


class Traffic(Workload):
    """So many `packets` from each rank, or an endless `load`."""

    packets: Size | None = None
    load: Annotated[Real, Field(gt=0, le=1)] | None = None

    @property
    def endless(self) -> bool:
        return self.load is not None

    @model_validator(mode="after")
    def _one_amount(self) -> Self:
        if (self.packets is None) == (self.load is None):
            raise InputError("give either `packets` (a finite job) or `load` (an endless one)")
        return self


class Pairs(Traffic):
    destinations: tuple[Annotated[Whole, Field(le=MAX_COUNT)], ...]


class AllToAll(Workload):
    rounds: Size = 1


class Stencil(Workload):
    neighborhood: Annotated[str, one_of("neighborhood", "von-neumann", "moore")] = "von-neumann"
    grid: tuple[Size, Size] | None = None
    packets: Size = 1
    rounds: Size = 1
    periodic: bool = False


class AllReduce(Workload):
    packets: Size
    order: Annotated[str, one_of("order", "ascending", "mirrored")] = "ascending"


class RingAllReduce(Workload):
    packets: Size


class Compute(Workload):
    cycles: Annotated[Whole, Field(le=MAX_PAUSE)]


def _check_pattern(value: Any, info: ValidationInfo) -> Any:
    if _plugins.is_reference(value):
        value = _plugins.anchored(value, info)
    if not callable(_plugins.load(value) if _plugins.is_reference(value) else value):
        raise InputError("give a function of (pattern, rng), or name one as 'file.py:function'")
    return value


class Custom(Workload):
    pattern: Annotated[str | Callable[..., None], PlainValidator(_check_pattern)]


def _check_workload(value: Any, info: ValidationInfo) -> Workload:
    if isinstance(value, Workload):
        return value
    if callable(value) or _plugins.is_reference(value):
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

    @model_validator(mode="after")
    def _phases_end(self) -> Self:
        if any(phase.endless for phase in self.phases):
            raise InputError("a phase must end; give it `packets` instead of `load`")
        return self


KINDS: dict[str, type[Workload]] = {
    "uniform": Traffic,
    "permutation": Traffic,
    "switch-permutation": Traffic,
    "involution": Traffic,
    "pairs": Pairs,
    "all-to-all": AllToAll,
    "stencil": Stencil,
    "all-reduce": AllReduce,
    "ring-all-reduce": RingAllReduce,
    "compute": Compute,
    "phases": Phases,
    "custom": Custom,
}
