"""Workloads of equal weight: each rank sends about the same number of packets in all of them."""

from typing import Any

from hxalloc._schema import as_name, choose

KERNELS = (
    "all-to-all",
    "all-reduce",
    "ring-all-reduce",
    "stencil-von-neumann",
    "stencil-moore",
    "involution",
    "uniform",
    "permutation",
    "switch-permutation",
)
_NEIGHBORS = {"von-neumann": 4, "moore": 8}


def kernel_name(text: str) -> str:
    """The kernel that the user meant. A bare `stencil` has four neighbours, as in a scenario."""
    return choose(
        "workload", "stencil-von-neumann" if as_name(text) == "stencil" else text, KERNELS
    )


def sized_workload(kernel: str, ranks: int, packets: int) -> dict[str, Any]:
    """The `workload` table in which each of `ranks` ranks sends about `packets` packets."""
    kernel = kernel_name(kernel)
    if kernel == "all-to-all":
        return {"kind": kernel, "rounds": max(1, packets // ranks)}
    if kernel.endswith("all-reduce"):
        return {"kind": kernel, "packets": max(ranks, packets // 2)}
    if kernel.startswith("stencil"):
        neighborhood = kernel.removeprefix("stencil-")
        rounds = max(1, packets // _NEIGHBORS[neighborhood])
        return {"kind": "stencil", "neighborhood": neighborhood, "packets": 1, "rounds": rounds}
    return {"kind": kernel, "packets": packets}
