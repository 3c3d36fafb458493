"""`hxalloc compare`."""

from typing import Annotated

from hxalloc._cli.flags import (
    PATTERN_HELP,
    ROUTING_HELP,
    TOPOLOGY_HELP,
    USUAL_ROUTING,
    Concentration,
    CsvFlag,
    ExactFlag,
    FirstSeed,
    HostOption,
    JsonFlag,
    ModelOption,
    PerfettoOption,
    ReportOption,
    WorkersOption,
    argument,
    flag,
    option,
)
from hxalloc._cli.terminal import printer, progress_bar, remark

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


def compare(
    machine: Annotated[
        str | None,
        argument("MACHINE", "A machine file, in place of --topology."),
    ] = None,
    topology: Annotated[str | None, option("SIDES", TOPOLOGY_HELP, "8x8")] = None,
    concentration: Concentration = None,
    ranks: Annotated[
        int | None, option("N", "The job's size.", "a recording's own, or 64", panel=_JOB)
    ] = None,
    ranks_per_node: Annotated[int, option("N", "Ranks that share a node.", panel=_JOB)] = 1,
    workload: Annotated[str, option("WHAT", _WORKLOADS, panel=_JOB)] = "all-to-all",
    packets: Annotated[
        int | None, option("N", "Roughly, from each rank.", "128", panel=_JOB)
    ] = None,
    size: Annotated[str | None, option("SIZE", _BYTES, True, "--bytes", panel=_JOB)] = None,
    mapping: Annotated[list[str] | None, option("NAME", _MAPPINGS, "linear", panel=_JOB)] = None,
    link_gbps: Annotated[
        float | None, option("GBPS", "Of data, in each direction.", "200", panel=_HARDWARE)
    ] = None,
    packet_bytes: Annotated[
        str | None, option("SIZE", "A packet's size.", "2KiB", panel=_HARDWARE)
    ] = None,
    message_overhead_ns: Annotated[
        float | None,
        option("NS", "The sender's time for each message.", "the host's", panel=_HARDWARE),
    ] = None,
    link_delay_ns: Annotated[
        float | None, option("NS", "The latency of a link.", "the host's", panel=_HARDWARE)
    ] = None,
    routing: Annotated[str | None, option("NAME", ROUTING_HELP, USUAL_ROUTING)] = None,
    fabric_partitioning: Annotated[
        bool,
        flag("--fabric-partitioning", "Give the job and the noise their own VCs."),
    ] = False,
    strategy: Annotated[list[str] | None, option("NAME", _STRATEGIES, "the paper's seven")] = None,
    noise: Annotated[
        str, option("WHAT", PATTERN_HELP, True, "--noise", "--noise-pattern", panel=_NOISE)
    ] = "permutation",
    noise_load: Annotated[
        float | None, option("SHARE", "Of a node's link; 0 for no noise.", "1", panel=_NOISE)
    ] = None,
    noise_warmup: Annotated[
        str | None,
        option("TIME", "Before the job starts: cycles, or like 20us.", "3200 cycles", panel=_NOISE),
    ] = None,
    seeds: Annotated[int | None, option("N", "How many seeds.", "3, and more if needed")] = None,
    seed: FirstSeed = 1,
    model: ModelOption = None,
    host: HostOption = None,
    exact: ExactFlag = False,
    workers: WorkersOption = None,
    report: ReportOption = None,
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
