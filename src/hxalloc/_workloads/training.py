"""One step of a transformer's training. docs/training.md has the volumes and their sources."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError
from hxalloc._support.schema import Count, Real, Table, one_of
from hxalloc._workloads.collectives import library_exchanges
from hxalloc._workloads.exchanges import folded
from hxalloc._workloads.pattern import Context, Pattern
from hxalloc._workloads.script import Script
from hxalloc._workloads.steps import Op, Parallelism

MAX_STAGES = 1024
MAX_PASSES = 1 << 24
"""Ranks times micro-batches."""
_VALUE_BYTES = 2
_FORWARD, _BACKWARD = 0, 1

_ModelSize = Annotated[Count, Field(le=10**9)]
_Overlap = Annotated[Real, Field(ge=0, le=1)]


class Transformer(Table):
    """Ranks count through the tensor group first, then the data group, then the stages."""

    parameters: Annotated[Real, Field(le=1e15)]
    layers: _ModelSize
    hidden: _ModelSize
    sequence: _ModelSize
    tflops: Annotated[Real, Field(ge=1e-6, le=1e9)]
    micro_batch: _ModelSize = 1
    micro_batches: _ModelSize = 1
    tensor: _ModelSize = 1
    pipeline: Annotated[Count, Field(le=MAX_STAGES)] = 1
    data: _ModelSize | None = None
    sharding: Annotated[str, one_of("sharding", "none", "optimizer", "gradients", "full")] = "none"
    experts: _ModelSize | None = None
    active_experts: _ModelSize | None = None
    active_parameters: Real | None = None
    expert_parallel: _ModelSize = 1
    data_overlap: _Overlap | None = None
    """By default, all layers but one."""
    tensor_overlap: _Overlap = 0
    expert_overlap: _Overlap = 0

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


class _Traffic(NamedTuple):
    """Like collectives, in groups of so many `members` that lie `stride` apart."""

    purpose: Parallelism
    kind: str
    members: int
    stride: int
    bytes: float
    times: float
    overlap: float

    def part(self, is_overlapped: bool) -> "_Traffic":
        share = self.overlap if is_overlapped else 1 - self.overlap
        return self._replace(times=self.times * share)


def training_script(model: Transformer, ranks: int, context: Context) -> Script:
    model.check_ranks(ranks)
    writer = _StepWriter(model, ranks, context)
    for stage in range(model.pipeline):
        writer.write_stage(stage)
    return replace(writer.pattern._script(), in_bytes=True, is_timed=True, is_training=True)


class _StepWriter:
    def __init__(self, model: Transformer, ranks: int, context: Context) -> None:
        self.model, self.context, self.pattern = model, context, Pattern(ranks, context.units)
        self.width, self.layers = ranks // model.pipeline, model.layers / model.pipeline
        tokens, parts = model.micro_batch * model.sequence, model.tensor * model.pipeline
        self.activations = tokens * model.hidden * _VALUE_BYTES
        operations = 2 * (model.active_parameters or model.parameters) * tokens / parts
        self.forward_seconds = operations / (model.tflops * 1e12)
        self._seats: dict[tuple[int, int], tuple[Ints, Ints]] = {}
        self._exchanges: dict[_Traffic, tuple[int, int]] = {}

    def write_stage(self, stage: int) -> None:
        """One forward, one backward. A turn has both, but for the first and the last few."""
        model, ranks = self.model, stage * self.width + np.arange(self.width)
        batches, ahead = model.micro_batches, min(model.pipeline - stage - 1, model.micro_batches)
        turns = batches + ahead
        gathers = [] if model.sharding == "none" else list(self._of_weights("all-gather"))
        sums = list(self._of_weights("reduce-scatter" if gathers else "all-reduce"))
        gathers_always = model.sharding == "full"
        sums_always = model.sharding in ("gradients", "full")

        # What happens once in a step, later stages do while they would wait for the first.
        self._collectives(ranks, gathers * (stage > 0 and not gathers_always))
        self._hand_over(ranks, -1, sends=False, receives=True)
        for turn, stop in pairwise(sorted({0, 1, ahead, batches - 1, batches, turns - 1, turns})):
            has_forward, has_backward = turn < batches, turn >= ahead
            is_first, is_last = (stage, turn) == (0, 0), (stage, stop) == (0, turns)
            with self.pattern.repeat(stop - turn):
                if has_forward:
                    self._pass(ranks, 1, gathers * (gathers_always or is_first), [])
                self._hand_over(ranks, 1, sends=has_forward, receives=has_backward)
                if has_backward:
                    self._pass(ranks, 2, gathers * gathers_always, sums * (sums_always or is_last))
                self._hand_over(ranks, -1, sends=has_backward, receives=turn + 1 < batches)
        self._collectives(ranks, sums * (stage > 0 and not sums_always))

    def _of_weights(self, kind: str) -> Iterator[_Traffic]:
        """Layer by layer, among the ranks that hold the same ones."""
        model, in_experts = self.model, self.model.expert_parameters
        overlap = model.data_overlap
        if overlap is None:
            overlap = 1 - 1 / self.layers
        for parameters, spread in (
            (model.parameters - in_experts, 1),
            (in_experts, model.expert_parallel),
        ):
            stride = model.tensor * spread
            size = parameters * _VALUE_BYTES / (model.layers * stride)
            members = self.width // stride
            yield _Traffic(Parallelism.DATA, kind, members, stride, size, self.layers, overlap)

    def _of_activations(self) -> Iterator[_Traffic]:
        """Twice in a layer, in either direction. Experts get a copy of a token each."""
        model, copies, times = self.model, self.model.active_experts or 1, 2 * self.layers
        size = self.activations * (1 + copies) / 2
        yield _Traffic(
            Parallelism.TENSOR, "all-reduce", model.tensor, 1, size, times, model.tensor_overlap
        )
        group = model.expert_parallel, model.tensor
        size = self.activations * copies / (model.tensor * model.expert_parallel)
        yield _Traffic(Parallelism.EXPERT, "all-to-all", *group, size, times, model.expert_overlap)

    def _pass(self, ranks: Ints, cost: int, before: list[_Traffic], after: list[_Traffic]) -> None:
        """A micro-batch goes through a stage's layers, at so many times the forward `cost`."""
        after = [*self._of_activations(), *after]
        aside = _needed([each.part(True) for each in before + after])
        self._collectives(ranks, [each.part(False) for each in before])
        seconds = cost * self.forward_seconds
        self.pattern._add(op=Op.COMPUTE, rank=ranks, seconds=seconds, span=bool(aside))
        if aside:
            self._collectives(ranks, aside)
            self.pattern._add(op=Op.JOIN, rank=ranks)
        self._collectives(ranks, [each.part(False) for each in after])

    def _hand_over(self, ranks: Ints, way: int, *, sends: bool, receives: bool) -> None:
        """To and from the next stage or the one before. Each rank has its part of a tensor."""
        peers = ranks + way * self.width
        if not (0 <= peers[0] < self.pattern.ranks and (sends or receives)):
            return
        own = {"rank": ranks, "scope": Parallelism.PIPELINE}
        size = ceil(self.activations / self.model.tensor)
        tags = (_FORWARD, _BACKWARD)[::way]
        if receives:
            self.pattern._add(op=Op.POST_RECEIVE, peer=peers, bytes=size, tag=tags[1], **own)
        if sends:
            self.pattern._add(op=Op.POST_SEND, peer=peers, bytes=size, tag=tags[0], **own)
        self.pattern._add(op=Op.WAIT, **own)

    def _collectives(self, ranks: Ints, traffic: Sequence[_Traffic]) -> None:
        """Those of all layers are folded into one, whose members begin and end it together."""
        for each in _needed(traffic):
            firsts, places = self._seat(each.members, each.stride)
            group = {"peer": firsts[ranks], "member": places[ranks], "group_size": each.members}
            own = {"rank": ranks, "scope": each.purpose, **group}
            times = max(round(each.times), 1)
            first, span = self._listed(each, times)
            self.pattern._add(op=Op.MEET, **own)
            self.pattern._add(op=Op.COLLECTIVE, tag=first, span=span, count=times, **own)
            self.pattern._add(op=Op.MEET, **own)

    def _seat(self, members: int, stride: int) -> tuple[Ints, Ints]:
        """For all ranks: where their group's list starts, and their place in it."""
        if (members, stride) not in self._seats:
            seated = np.arange(self.pattern.ranks).reshape(-1, members, stride).swapaxes(1, 2)
            seats = seated.ravel().argsort()
            first = self.pattern._seat(seated.ravel())
            self._seats[members, stride] = first + seats - seats % members, seats % members
        return self._seats[members, stride]

    def _listed(self, traffic: _Traffic, times: int) -> tuple[int, int]:
        """Its first exchange, and how many it has. All stages share them."""
        if traffic not in self._exchanges:
            host, rails = self.context.host, self.context.rails_among(traffic.stride)
            steps = library_exchanges(
                traffic.kind, traffic.members, ceil(traffic.bytes), host, rails
            )
            self._exchanges[traffic] = len(self.pattern._exchanges), len(steps)
            self.pattern._exchanges += [folded(step, times, traffic.times) for step in steps]
        return self._exchanges[traffic]


def _needed(traffic: Sequence[_Traffic]) -> list[_Traffic]:
    return [each for each in traffic if each.members > 1 and each.bytes * each.times > 0]
