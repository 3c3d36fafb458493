"""Workloads of equal weight: each rank sends about the same number of packets in all of them."""

from typing import Any

from hxalloc._support.schema import as_name, choose
from hxalloc._workloads.schema import KINDS, Collective, Pipeline, Traffic

_NEIGHBORS = {"von-neumann": 4, "moore": 8}
PATTERNS = [name for name, kind in KINDS.items() if issubclass(kind, Traffic) and name != "pairs"]
KERNELS = (
    *(name for name, kind in KINDS.items() if issubclass(kind, Collective | Pipeline)),
    *(f"stencil-{neighborhood}" for neighborhood in _NEIGHBORS),
    *PATTERNS,
)


def is_kernel(text: str) -> bool:
    return as_name(text) in (*KERNELS, "stencil")


def kernel_name(text: str) -> str:
    """The kernel that the user meant. A bare `stencil` has four neighbours, as in a scenario."""
    return choose(
        "workload", "stencil-von-neumann" if as_name(text) == "stencil" else text, KERNELS
    )


def sized_workload(
    kernel: str, ranks: int, packets: int, bytes: int | str | None = None
) -> dict[str, Any]:
    """The `workload` table in which each of `ranks` ranks sends about `packets` packets.

    With `bytes`, it is instead one round with that key: a message, a face or a whole vector.
    """
    kernel = kernel_name(kernel)
    table: dict[str, Any] = {"kind": kernel}
    if kernel.startswith("stencil"):
        table = {"kind": "stencil", "neighborhood": kernel.removeprefix("stencil-")}
    if bytes is not None:
        return table | {"bytes": bytes}
    if kernel == "all-to-all":
        return table | {"rounds": max(1, packets // ranks)}
    if kernel.endswith("all-reduce"):
        return table | {"packets": max(ranks, packets // 2)}
    if kernel in ("all-gather", "reduce-scatter"):
        return table | {"packets": max(ranks, packets)}
    if kernel.startswith("stencil"):
        rounds = max(1, packets // _NEIGHBORS[table["neighborhood"]])
        return table | {"packets": 1, "rounds": rounds}
    return table | {"packets": packets}
