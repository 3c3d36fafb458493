"""`hxalloc place`: the nodes for one job."""

import sys
from enum import StrEnum
from itertools import product
from math import isclose
from typing import TYPE_CHECKING, Annotated

import typer

from hxalloc._cli.flags import (
    JsonFlag,
    MachineArgument,
    flag,
    option,
)
from hxalloc._cli.terminal import print_json, printing_aside, remark
from hxalloc._support.errors import InputError

if TYPE_CHECKING:
    from hxalloc._placement.place import Placement

_NOTABLE = 0.005


class Format(StrEnum):
    HOSTLIST = "hostlist"
    HOSTFILE = "hostfile"
    RANKFILE = "rankfile"
    NAMES = "names"
    CRAY = "cray"
    TORCHRUN = "torchrun"


def place(
    machine: MachineArgument,
    nodes: Annotated[int, option("K", "The job's size.", True, "--nodes", "-N")],
    free: Annotated[
        list[str] | None,
        option("HOSTLIST", "Use only these nodes; - for standard input."),
    ] = None,
    busy: Annotated[
        list[str] | None,
        option("HOSTLIST", "Use all nodes but these; - for standard input."),
    ] = None,
    strategy: Annotated[
        str, option("NAME", "A built-in strategy, or FILE.py:FUNCTION.")
    ] = "balanced",
    workload: Annotated[
        str | None,
        option(
            "WHAT",
            "Choose nodes and order for this: a kernel such as all-reduce, a workload table, "
            "FILE.py:FUNCTION, or a recording: MPI's, PyTorch's, a GOAL file or a matrix.",
        ),
    ] = None,
    ranks_per_node: Annotated[
        int | None,
        option("N", "By default 1, or what the workload needs."),
    ] = None,
    together: Annotated[
        bool | None,
        typer.Option(
            help="Keep each node's ranks consecutive, as torchrun numbers them.",
            show_default="for training and PyTorch's traces",
        ),
    ] = None,
    packets: Annotated[int | None, option("N", "Roughly, from each rank of a kernel.")] = None,
    size: Annotated[
        str | None,
        option("SIZE", "Or a kernel's message, such as '64 KiB'.", True, "--bytes"),
    ] = None,
    link_gbps: Annotated[
        float | None,
        option("GBPS", "Of data, each way. By default the machine's, or 200."),
    ] = None,
    explain: Annotated[
        bool, flag("--explain", "Also show the predicted time against first fit.")
    ] = False,
    seed: Annotated[int, option("N", "For random strategies and workloads.")] = 1,
    form: Annotated[
        Format,
        option(
            "FORMAT",
            "hostlist (Slurm's --nodelist), names (SLURM_HOSTFILE), hostfile or rankfile "
            "(Open MPI), cray (MPICH_RANK_ORDER), or torchrun.",
            True,
            "--format",
            case_sensitive=False,
        ),
    ] = Format.HOSTLIST,
    as_json: JsonFlag = False,
) -> None:
    """Choose the nodes for a job, and the order of its ranks."""
    from hxalloc._placement import place as library
    from hxalloc._placement.launchers import how_to_launch

    if as_json and form != Format.HOSTLIST:
        raise InputError(f"--json and --format {form} both say what to print; drop one")
    free, busy = _hostlists(free), _hostlists(busy)
    with printing_aside():
        placement = library.place(
            machine,
            nodes,
            free=free,
            busy=busy,
            strategy=strategy,
            seed=seed,
            workload=workload,
            ranks_per_node=ranks_per_node,
            packets=packets,
            bytes=size,
            hardware=None if link_gbps is None else {"link_gbps": link_gbps},
            together=True if together is None and form == Format.TORCHRUN else together,
        )
        if as_json:
            document = placement.to_dict(explain=explain)
        else:
            started = placement.by_name if form == Format.HOSTLIST else placement
            lines = _explanation(started) if explain else []
            lines += _on_the_order(placement, started, explain)
    if as_json:
        print_json(document)
        return
    write = {
        Format.HOSTLIST: lambda: (started if placement.workload else placement).hostlist + "\n",
        Format.HOSTFILE: placement.to_hostfile,
        Format.RANKFILE: placement.to_rankfile,
        Format.NAMES: placement.to_names,
        Format.CRAY: placement.to_cray_rank_order,
        Format.TORCHRUN: placement.to_torchrun,
    }[form]
    print(write(), end="", flush=True)
    purpose = f"{placement.workload} under " if placement.workload else ""
    remark(f"Placed by {placement.strategy}, for {purpose}{placement.routing} routing.")
    if form != Format.HOSTLIST:
        remark(f"Run it so: {how_to_launch(form, placement.rank_hosts)} PROGRAM")
    for line in lines:
        remark(line)


def _explanation(placement: "Placement") -> list[str]:
    from hxalloc._support.units import time_text

    if not placement.predictions:
        return ["There is no predicted time: the job never ends, or is too large to simulate here."]
    lines = [
        f"{each.workload}: {time_text(each.seconds)}, against {time_text(each.first_fit_seconds)} "
        f"under first fit: {each.speedup:.2f}× as fast, by the {each.model} model"
        + " (it is too long for the packet model, which `simulate` would take)"
        * each.stands_in
        for each in placement.predictions
    ]
    lines.append("These times are for the job alone.")
    if placement.predictions[0].is_lower_bound:
        lines.append("They are lower bounds, as a matrix does not say who waits for whom.")
    if placement.workload is None:
        lines.append("They have one rank on each node. Name your own traffic with --workload.")
    return lines


def _on_the_order(best: "Placement", started: "Placement", explain: bool) -> list[str]:
    """What is lost with the order. Unasked, no more is simulated than the search could afford."""
    from hxalloc._support.units import time_text

    if best.rank_hosts == started.rank_hosts or not (explain or best.workload):
        return []
    ordered, named = (
        each.predictions if explain else each.predict(quick=True) for each in (best, started)
    )
    gains = [
        f"  {ours.workload}: {time_text(ours.seconds)}, against {time_text(slurms.seconds)} "
        f"from this hostlist, by the {ours.model} model"
        for ours, slurms in product(ordered, named)
        if ours.workload == slurms.workload
        and not isclose(ours.seconds, slurms.seconds, rel_tol=_NOTABLE)
    ]
    if ordered and named and not gains:
        return []
    remedy = "Slurm fills a hostlist's nodes by name. --format names keeps the placer's order"
    return [remedy + (":" if gains else ", which may be faster."), *gains]


def _hostlists(given: list[str] | None) -> list[str] | None:
    return given and [sys.stdin.read() if text == "-" else text for text in given]
