"""The scenario file: a machine, its router, and jobs."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, model_validator

from hxalloc._errors import InputError
from hxalloc._files import Source, opened
from hxalloc._network.hyperx import MAX_ENDPOINTS, HyperX
from hxalloc._network.routings import RoutingField
from hxalloc._placement.strategies import NAMES, Strategy, check_strategy
from hxalloc._plugins import is_reference
from hxalloc._schema import Count, Table, Whole, choose, one_of
from hxalloc._workloads.schema import KINDS, MAX_PAUSE, WorkloadField

FORMAT_VERSION = 1
MAX_PENALTY = 10**8


def parse_sides(sides: Any) -> Any:
    """Let `12x8` stand for [12, 8]."""
    if not isinstance(sides, str):
        return sides
    if not re.fullmatch(r"\s*\d{1,9}(\s*[xX×,]\s*\d{1,9})*\s*", sides):
        raise InputError(f"cannot read {sides!r} as sides; write them like 8x8 or 4x4x4")
    return [int(side) for side in re.findall(r"\d+", sides)]


def _check_version(version: Any) -> Any:
    if str(version) != str(FORMAT_VERSION):
        raise InputError(
            f"this release reads format {FORMAT_VERSION}, not {version!r}; upgrade hxalloc"
        )
    return version


FormatVersion = Annotated[int, BeforeValidator(_check_version)]
Seed = Annotated[Whole, Field(lt=1 << 63)]


class Topology(Table):
    sides: Annotated[tuple[Count, ...], BeforeValidator(parse_sides)]
    concentration: Count | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _from_machine(cls, given: Any, validate: Any) -> Any:
        if isinstance(given, HyperX):
            given = {"sides": given.sides, "concentration": given.concentration}
        topology = validate(given)
        topology.build()
        return topology

    def build(self) -> HyperX:
        return HyperX(self.sides, self.concentration)


def check_intact(topology: Any) -> Any:
    if isinstance(topology, HyperX) and topology.failed_cables:
        raise InputError("a scenario models the intact fabric; pass `machine.intact`")
    return topology


class Router(Table):
    """The defaults are the paper's Table 2. None stands for one that depends on the machine."""

    packet_flits: Annotated[Count, Field(le=1024)] = 16
    input_buffer_packets: Annotated[Count, Field(le=1024)] = 8
    output_buffer_packets: Annotated[Count, Field(le=1024)] = 4
    virtual_channels: Annotated[Count, Field(le=256)] | None = None
    speedup: Annotated[Count, Field(le=16)] = 2
    deroute_penalty: Annotated[Whole, Field(le=MAX_PENALTY)] = 64
    max_deroutes: Annotated[Whole, Field(le=128)] | None = None
    link_delay: Annotated[Count, Field(le=10_000)] = 1


class Window(Table):
    warmup: Annotated[Whole, Field(le=MAX_PAUSE)] = 0
    measure: Annotated[Count, Field(le=MAX_PAUSE)]


def _check_job_strategy(value: Any, info: ValidationInfo) -> str | Strategy:
    if callable(value) or is_reference(value):
        return check_strategy(value, info)
    return choose("strategy", value, (*NAMES, "rest"))


class Job(Table):
    name: str | None = None
    strategy: Annotated[str | Strategy, PlainValidator(_check_job_strategy)] | None = None
    endpoints: Annotated[tuple[Whole, ...], Field(min_length=1)] | None = None
    ranks: Count | None = None
    replicas: Annotated[Count, Field(le=MAX_ENDPOINTS)] = 1
    mapping: Annotated[str, one_of("mapping", "linear", "random")] = "linear"
    workload: WorkloadField | None = None

    @model_validator(mode="after")
    def _one_way_to_place(self) -> Self:
        if (self.strategy is None) == (self.endpoints is None):
            raise InputError("give either `strategy` with `ranks`, or `endpoints`")
        if self.endpoints is not None and self.ranks not in (None, len(self.endpoints)):
            raise InputError(
                f"`ranks` is {self.ranks} but `endpoints` lists {len(self.endpoints)}; drop `ranks`"
            )
        if self.strategy == "rest" and self.ranks is not None:
            raise InputError("`rest` takes every free endpoint; drop `ranks`, or use `row`")
        if self.strategy in (None, "rest"):
            if self.replicas > 1:
                raise InputError("replicas would overlap on the same endpoints; name a strategy")
        elif self.ranks is None:
            raise InputError("a strategy needs the job's size; add `ranks`")
        return self


class Scenario(Table):
    format_version: FormatVersion = FORMAT_VERSION
    seed: Seed = 1
    routing: RoutingField = "omni-war"
    fabric_partitioning: bool = False
    window: Window | None = None
    topology: Annotated[Topology, BeforeValidator(check_intact)]
    router: Router = Field(default_factory=Router)
    jobs: Annotated[tuple[Job, ...], Field(min_length=1)]

    @classmethod
    def _misplaced(cls, key: str, found_in: tuple[int | str, ...]) -> str | None:
        if not found_in and key in ("vary", "packets_per_rank"):
            return f"{key!r} makes this a study; run it with `hxalloc study`"
        if key in ("nodes", "failed_cables") and "jobs" not in found_in:
            return f"{key!r} belongs in a machine file; a scenario has `jobs` in its place"
        homes: dict[str, Iterable[type[Table]]] = {
            "at the top of the file, before the first [table]": [cls],
            "under [topology]": [Topology],
            "under [router]": [Router],
            "under [window]": [Window],
        }
        if not found_in or found_in[0] == "jobs":
            homes["under [[jobs]]"] = [Job]
            if "workload" not in found_in:
                homes["inside the job's `workload`"] = KINDS.values()
        for home, tables in homes.items():
            if any(key in table.model_fields for table in tables):
                return f"the key {key!r} is out of place; put it {home}"
        return None


@contextmanager
def open_scenario(source: Source | Scenario, seed: int | None = None) -> Iterator[Scenario]:
    """Yield a validated scenario, with `seed` in place of its own. Errors inside name the file."""
    with opened({} if isinstance(source, Scenario) else source) as (document, folder):
        scenario = source if isinstance(source, Scenario) else Scenario.parse(document, folder)
        yield scenario if seed is None else Scenario.parse({**dict(scenario), "seed": seed})
