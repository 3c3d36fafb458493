"""`hxalloc compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hxalloc._cli.curve import PATTERN_HELP
from hxalloc._cli.terminal import (
    ROUTING_HELP,
    TOPOLOGY_HELP,
    ExactFlag,
    HostOption,
    JsonFlag,
    ModelOption,
    PerfettoOption,
    WorkersOption,
    plain,
    print_json,
    progress_bar,
    remark,
)
from hxalloc._support.errors import InputError

_WORKLOADS = (
    "A recording (from `record`, OTF2, PyTorch's profiler, GOAL or a matrix); a table, like "
    """'kind="stencil", grid=[8,8,8]'; FILE.py:NAME; or all-to-all, all-reduce, """
    "ring-all-reduce, all-gather, reduce-scatter, broadcast, pipeline, stencil-von-neumann, "
    "stencil-moore, uniform or another pattern of --noise."
)
_JOB, _NOISE = "The job", "Noise on all other nodes"
_HARDWARE = "Hardware (any of these gives times in seconds)"


def _option(metavar: str, text: str, default: str | bool, panel: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=default, rich_help_panel=panel)


def compare(
    machine: Annotated[
        str | None,
        typer.Argument(metavar="MACHINE", help="A machine file, in place of --topology."),
    ] = None,
    topology: Annotated[
        str | None, typer.Option(metavar="SIDES", help=TOPOLOGY_HELP, show_default="8x8")
    ] = None,
    concentration: Annotated[
        int | None,
        typer.Option(metavar="N", help="Endpoints per switch.", show_default="the shortest side"),
    ] = None,
    ranks: Annotated[
        int | None, _option("N", "The job's size.", "a recording's own, or 64", _JOB)
    ] = None,
    ranks_per_node: Annotated[int, _option("N", "Ranks that share a node.", True, _JOB)] = 1,
    workload: Annotated[str, _option("WHAT", _WORKLOADS, True, _JOB)] = "all-to-all",
    packets: Annotated[int | None, _option("N", "Roughly, from each rank.", "128", _JOB)] = None,
    size: Annotated[
        str | None,
        typer.Option(
            "--bytes",
            metavar="SIZE",
            help="In place of --packets: a message, a stencil's face or a collective's vector, "
            "like 64KiB.",
            rich_help_panel=_JOB,
        ),
    ] = None,
    mapping: Annotated[
        list[str] | None,
        _option(
            "NAME",
            "The order of ranks: linear, cyclic, random, optimized or FILE.py:NAME. "
            "Repeat it to put them side by side.",
            "linear",
            _JOB,
        ),
    ] = None,
    link_gbps: Annotated[
        float | None, _option("GBPS", "Of data, in each direction.", "200", _HARDWARE)
    ] = None,
    packet_bytes: Annotated[
        str | None, _option("SIZE", "A packet's size.", "2KiB", _HARDWARE)
    ] = None,
    message_overhead_ns: Annotated[
        float | None, _option("NS", "The sender's time for each message.", "the host's", _HARDWARE)
    ] = None,
    link_delay_ns: Annotated[
        float | None, _option("NS", "The latency of a link.", "the host's", _HARDWARE)
    ] = None,
    routing: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=ROUTING_HELP,
            show_default="the machine file's, or omni-war",
        ),
    ] = None,
    fabric_partitioning: Annotated[
        bool,
        typer.Option("--fabric-partitioning", help="Give the job and the noise their own VCs."),
    ] = False,
    strategy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Compare only these; repeat it. Also balanced, or FILE.py:NAME.",
            show_default="the paper's seven",
        ),
    ] = None,
    noise: Annotated[
        str,
        typer.Option(
            "--noise", "--noise-pattern", metavar="WHAT", help=PATTERN_HELP, rich_help_panel=_NOISE
        ),
    ] = "permutation",
    noise_load: Annotated[
        float | None, _option("SHARE", "Of a node's link; 0 for no noise.", "1", _NOISE)
    ] = None,
    noise_warmup: Annotated[
        str | None,
        _option("TIME", "Before the job starts: cycles, or like 20us.", "3200 cycles", _NOISE),
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(metavar="N", help="How many seeds.", show_default="3, and more if needed"),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The first seed.")] = 1,
    model: ModelOption = None,
    host: HostOption = None,
    exact: ExactFlag = False,
    workers: WorkersOption = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")
    ] = None,
    perfetto: PerfettoOption = None,
    as_json: JsonFlag = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV and nothing else.")] = False,
) -> None:
    """Where should a job go? Measure and simulate it under each strategy."""
    if as_json and as_csv:
        raise InputError("give either --json or --csv")
    from hxalloc._reports.files import csv_text
    from hxalloc._studies.compare import compare

    hardware = {
        "link_gbps": link_gbps,
        "packet_bytes": packet_bytes,
        "message_overhead_ns": message_overhead_ns,
        "link_delay_ns": link_delay_ns,
    }
    with progress_bar("compare") as progress:
        comparison = compare(
            machine,
            topology=topology,
            concentration=concentration,
            ranks=ranks,
            workload=workload,
            ranks_per_node=ranks_per_node,
            packets=packets,
            bytes=size,
            mapping=mapping or "linear",
            hardware={key: value for key, value in hardware.items() if value is not None} or None,
            model=model,
            host=host,
            exact=exact,
            routing=routing,
            fabric_partitioning=fabric_partitioning,
            strategies=strategy or None,
            noise=noise,
            noise_load=noise_load,
            noise_warmup=noise_warmup,
            seeds=seeds,
            seed=seed,
            report=report,
            perfetto=perfetto,
            workers=workers,
            progress=progress,
        )
    if as_json:
        print_json(comparison.to_dict())
    elif as_csv:
        print(csv_text(comparison.to_frame().reset_index()), end="")
        for note in comparison.notes:
            remark(f"note: {note}")
    else:
        print(plain(comparison))
    for path in filter(None, (report, perfetto)):
        remark(f"Wrote {path}.")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Research")(compare)
