"""The scenario file: a machine, its router, and jobs."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from numbers import Integral
from os import PathLike
from pathlib import Path
from reprlib import repr as abridged
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    InstanceOf,
    PlainValidator,
    ValidationInfo,
    model_validator,
)

from hxalloc._models.plan import Window
from hxalloc._models.run import MODELS, PACKET_BUDGET
from hxalloc._network.fabric import MAX_ENDPOINTS
from hxalloc._network.faults import Faults
from hxalloc._network.hardware import Hardware
from hxalloc._network.machine import Machine
from hxalloc._network.machine_file import load_machine, read_names
from hxalloc._network.rerouting import rerouted
from hxalloc._network.router import Router
from hxalloc._network.routings import RoutingField
from hxalloc._network.topology import Topology, connected_fabric
from hxalloc._placement.mappings import MappingField, RanksPerNode
from hxalloc._placement.strategies import NAMES, Strategy, check_strategy
from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import Source, opened
from hxalloc._support.plugins import is_reference
from hxalloc._support.schema import (
    FORMAT_VERSION,
    Count,
    FormatVersion,
    Seed,
    Table,
    Wholes,
    by_key,
    choose,
    one_of,
)
from hxalloc._support.units import parse_seconds
from hxalloc._workloads.schema import KINDS, MAX_PAUSE, Recorded, Training, WorkloadField


def _check_job_strategy(value: Any, info: ValidationInfo) -> str | Strategy:
    if callable(value) or is_reference(value):
        return check_strategy(value, info)
    return choose("strategy", value, (*NAMES, "rest"))


def _check_start(value: Any) -> int | str:
    if isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    if isinstance(value, str) and value.strip()[-1:].isalpha() and parse_seconds(value) < inf:
        return value
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or not 0 <= value <= MAX_PAUSE:
        raise InputError(
            f'give a whole number of cycles, or a time such as "2 us", not {abridged(value)}'
        )
    return int(value)


Names = Annotated[tuple[str, ...], BeforeValidator(read_names), Field(min_length=1)]
StartField = Annotated[int | str, PlainValidator(_check_start)]


class Job(Table):
    name: str | None = None
    strategy: Annotated[str | Strategy, PlainValidator(_check_job_strategy)] | None = None
    endpoints: Wholes | None = None
    hosts: Names | None = None
    ranks: Count | None = None
    ranks_per_node: RanksPerNode = 1
    replicas: Annotated[Count, Field(le=MAX_ENDPOINTS)] = 1
    mapping: MappingField = "linear"
    start: StartField = 0
    """Cycles, or a time with its unit."""
    workload: WorkloadField | None = None

    @model_validator(mode="after")
    def _one_way_to_place(self) -> Self:
        if [self.strategy, self.endpoints, self.hosts].count(None) != 2:
            raise InputError("give either `strategy` with `ranks`, or `endpoints`, or `hosts`")
        for key, listed in (("endpoints", self.endpoints), ("hosts", self.hosts)):
            if listed is None or self.size is None:
                continue
            # With several ranks a node, a list names each node once, or the node of each rank.
            is_per_rank = len(set(listed)) < len(listed)
            if len(listed) != (self.size if is_per_rank else self.nodes):
                raise InputError(
                    f"`ranks` is {self.size} but `{key}` lists {len(listed)}; drop `ranks`"
                    if self.ranks and self.ranks_per_node == 1
                    else f"{self.size:,} ranks at {self.ranks_per_node} a node need {self.nodes:,} "
                    f"nodes, but `{key}` lists {len(listed):,}; change that or `ranks_per_node`"
                )
        if self.strategy == "rest" and self.ranks is not None:
            raise InputError("`rest` takes every free endpoint; drop `ranks`, or use `row`")
        if self.strategy in (None, "rest"):
            if self.replicas > 1:
                raise InputError("replicas would overlap on the same endpoints; name a strategy")
        elif self.size is None:
            raise InputError("a strategy needs the job's size; add `ranks`")
        return self

    @property
    def size(self) -> int | None:
        """Its ranks, unless they follow from its nodes."""
        if isinstance(self.workload, Recorded | Training) and self.strategy != "rest":
            return self.ranks or self.workload.ranks
        return self.ranks

    @property
    def nodes(self) -> int | None:
        return self.size and -(-self.size // self.ranks_per_node)


class Scenario(Faults):
    format_version: FormatVersion = FORMAT_VERSION
    seed: Seed = 1
    routing: RoutingField = "omni-war"
    fabric_partitioning: bool = False
    window: Window | None = None
    topology: Topology | None = None
    machine: InstanceOf[Machine] | None = None
    router: Router = Field(default_factory=Router)
    hardware: Hardware | None = None
    model: Annotated[str, one_of("model", *MODELS)] = "auto"
    exact: bool = False
    """The same as model = "packet"."""
    packet_budget: Count = PACKET_BUDGET
    jobs: Annotated[tuple[Job, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if self.exact and self.model == "flow":
            raise InputError('model: `exact` means model = "packet"; drop one of the two')
        return self

    @model_validator(mode="before")
    @classmethod
    def _inherit_from_machine(cls, given: Any, info: ValidationInfo) -> Any:
        """A machine file's routing, router and hardware hold, but for the keys given here."""
        table = cls.spelt(given)
        if not isinstance(table, dict):
            return table
        if (table.get("machine") is None) == (table.get("topology") is None):
            raise InputError(
                'topology: this key is required; add it, or give machine = "FILE"'
                if table.get("machine") is None
                else "give either `machine` or [topology]: a machine file has its own"
            )
        if table.get("machine") is None:
            return table
        source = table["machine"]
        if isinstance(source, str | PathLike):
            source = (info.context or {}).get("folder", Path()) / Path(source).expanduser()
        with blame("machine"):
            machine = load_machine(source)
        for name, inherited in (("router", machine.router), ("hardware", machine.hardware)):
            own = {} if table.get(name) is None else table[name]
            if inherited is not None and isinstance(own, Mapping):
                table[name] = inherited.model_dump(exclude_unset=True) | by_key(own)
        return {"routing": machine.routing, **table, "machine": machine}

    def changed(self, host: str | None = None, **keys: Any) -> Self:
        """With other values for some keys. None changes nothing."""
        keys = {key: value for key, value in keys.items() if value is not None}
        if host is not None:
            keys["hardware"] = (self.hardware or Hardware()).with_host(host)
        if "model" in keys:
            keys.setdefault("exact", False)
        return self.parse(dict(self) | keys) if keys else self

    def build_machine(self) -> Machine:
        """What the jobs run on, with this scenario's settings, faults and random failures."""
        if (machine := self.machine) is None:
            assert self.topology is not None
            with blame("topology"):
                machine = Machine(connected_fabric(self.topology, self.seed))
        if self.faults or self.routing != machine.routing:
            machine = rerouted(machine, self.routing, self.faults)
        return replace(machine, router=self.router, hardware=self.hardware)

    @classmethod
    def _misplaced(cls, key: str, found_in: tuple[int | str, ...]) -> str | None:
        if not found_in and key in ("vary", "figure", "packets_per_rank"):
            return f"{key!r} makes this a study; run it with `hxalloc study`"
        if key in ("nodes", "tables") and "jobs" not in found_in:
            return f"{key!r} belongs in a machine file; a scenario has `jobs` in its place"
        homes: dict[str, Iterable[type[Table]]] = {
            "at the top of the file, before the first [table]": [cls]
        }
        if not found_in or found_in[0] == "jobs":
            homes["under [[jobs]]"] = [Job]
            if "workload" not in found_in:
                homes["inside the job's `workload`"] = KINDS.values()
        homes |= {
            "under [topology]": [Topology],
            "under [router]": [Router],
            "under [window]": [Window],
            "under [hardware]": [Hardware],
        }
        for home, tables in homes.items():
            if any(key in table.model_fields for table in tables):
                return f"the key {key!r} is out of place; put it {home}"
        return None


@contextmanager
def open_scenario(
    source: Source | Scenario, seed: int | None = None, **changes: Any
) -> Iterator[Scenario]:
    """Yield a validated scenario, with `seed` and such in place of its own, unless they are None.

    Errors inside name the file.
    """
    with opened({} if isinstance(source, Scenario) else source) as (document, folder):
        scenario = source if isinstance(source, Scenario) else Scenario.parse(document, folder)
        yield scenario.changed(seed=seed, **changes)
