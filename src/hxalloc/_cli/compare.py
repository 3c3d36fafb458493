"""`hxalloc compare`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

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

PATTERN_HELP = (
    "uniform, permutation, switch-permutation, involution, tornado, bit-complement, bit-reversal, "
    "transpose, dimension-complement-reverse, shift or hotspot; a table, like "
    """'kind="hotspot", share=0.05'; a traffic matrix; or FILE.py:NAME."""
)
USUAL_ROUTING = "the machine file's, or omni-war"
_WORKLOADS = (
    "A recording (from `record`, OTF2, PyTorch's profiler, GOAL or a matrix); a table, like "
    """'kind="stencil", grid=[8,8,8]'; FILE.py:NAME; or all-to-all, all-reduce, """
    "ring-all-reduce, all-gather, reduce-scatter, broadcast, pipeline, stencil-von-neumann, "
    "stencil-moore, uniform or another pattern of --noise."
)
_BYTES = "In place of --packets: a message, a stencil's face or a collective's vector, like 64KiB."
_MAPPINGS = (
    "The order of ranks: linear, cyclic, random, optimized or FILE.py:NAME. "
    "Repeat it to put them side by side."
)
_STRATEGIES = "Compare only these; repeat it. Also balanced, or FILE.py:NAME."
_JOB, _NOISE = "The job", "Noise on all other nodes"
_HARDWARE = "Hardware (any of these gives times in seconds)"


def option(
    metavar: str, text: str, default: str | bool = True, panel: str | None = None, *flags: str
) -> Any:
    return typer.Option(
        *flags, metavar=metavar, help=text, show_default=default, rich_help_panel=panel
    )


Concentration = Annotated[int | None, option("N", "Nodes per switch.", "the shortest side")]
FirstSeed = Annotated[int, option("N", "The first seed.")]
CsvFlag = Annotated[bool, typer.Option("--csv", help="Print CSV and nothing else.")]


def printer(as_json: bool, as_csv: bool) -> Callable[[Any], None]:
    """For a result with rows and notes."""
    if as_json and as_csv:
        raise InputError("give either --json or --csv")
    if as_json:
        return lambda result: print_json(result.to_dict())
    return _print_csv if as_csv else lambda result: print(plain(result))


def _print_csv(result: Any) -> None:
    from hxalloc._reports.files import csv_text

    table = result.to_frame()
    print(csv_text(table.reset_index() if table.index.name else table), end="")
    for note in result.notes:
        remark(f"note: {note}")


def compare(
    machine: Annotated[
        str | None,
        typer.Argument(metavar="MACHINE", help="A machine file, in place of --topology."),
    ] = None,
    topology: Annotated[str | None, option("SIDES", TOPOLOGY_HELP, "8x8")] = None,
    concentration: Concentration = None,
    ranks: Annotated[
        int | None, option("N", "The job's size.", "a recording's own, or 64", _JOB)
    ] = None,
    ranks_per_node: Annotated[int, option("N", "Ranks that share a node.", True, _JOB)] = 1,
    workload: Annotated[str, option("WHAT", _WORKLOADS, True, _JOB)] = "all-to-all",
    packets: Annotated[int | None, option("N", "Roughly, from each rank.", "128", _JOB)] = None,
    size: Annotated[str | None, option("SIZE", _BYTES, True, _JOB, "--bytes")] = None,
    mapping: Annotated[list[str] | None, option("NAME", _MAPPINGS, "linear", _JOB)] = None,
    link_gbps: Annotated[
        float | None, option("GBPS", "Of data, in each direction.", "200", _HARDWARE)
    ] = None,
    packet_bytes: Annotated[
        str | None, option("SIZE", "A packet's size.", "2KiB", _HARDWARE)
    ] = None,
    message_overhead_ns: Annotated[
        float | None, option("NS", "The sender's time for each message.", "the host's", _HARDWARE)
    ] = None,
    link_delay_ns: Annotated[
        float | None, option("NS", "The latency of a link.", "the host's", _HARDWARE)
    ] = None,
    routing: Annotated[str | None, option("NAME", ROUTING_HELP, USUAL_ROUTING)] = None,
    fabric_partitioning: Annotated[
        bool,
        typer.Option("--fabric-partitioning", help="Give the job and the noise their own VCs."),
    ] = False,
    strategy: Annotated[list[str] | None, option("NAME", _STRATEGIES, "the paper's seven")] = None,
    noise: Annotated[
        str, option("WHAT", PATTERN_HELP, True, _NOISE, "--noise", "--noise-pattern")
    ] = "permutation",
    noise_load: Annotated[
        float | None, option("SHARE", "Of a node's link; 0 for no noise.", "1", _NOISE)
    ] = None,
    noise_warmup: Annotated[
        str | None,
        option("TIME", "Before the job starts: cycles, or like 20us.", "3200 cycles", _NOISE),
    ] = None,
    seeds: Annotated[int | None, option("N", "How many seeds.", "3, and more if needed")] = None,
    seed: FirstSeed = 1,
    model: ModelOption = None,
    host: HostOption = None,
    exact: ExactFlag = False,
    workers: WorkersOption = None,
    report: Annotated[Path | None, option("FILE", "Also write an HTML report.")] = None,
    perfetto: PerfettoOption = None,
    as_json: JsonFlag = False,
    as_csv: CsvFlag = False,
) -> None:
    """Where should a job go? Measure and simulate it under each strategy."""
    show = printer(as_json, as_csv)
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
    show(comparison)
    for path in filter(None, (report, perfetto)):
        remark(f"Wrote {path}.")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Research")(compare)
