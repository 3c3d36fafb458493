"""`hxalloc curve`."""

from pathlib import Path
from typing import Annotated, Any

from hxalloc._cli.flags import (
    PATTERN_HELP,
    ROUTING_HELP,
    TOPOLOGY_HELP,
    USUAL_ROUTING,
    Concentration,
    CsvFlag,
    FirstSeed,
    JsonFlag,
    WorkersOption,
    option,
)
from hxalloc._cli.terminal import printer, progress_bar, remark

_LINES = "routing, pattern or topology; the others make panels."


def _repeatable(metavar: str, text: str, default: str, *flags: str) -> Any:
    return option(metavar, f"{text} Repeatable.", default, *flags)


def curve(
    topology: Annotated[list[str] | None, _repeatable("SIDES", TOPOLOGY_HELP, "8x8")] = None,
    concentration: Concentration = None,
    routing: Annotated[list[str] | None, _repeatable("NAME", ROUTING_HELP, USUAL_ROUTING)] = None,
    pattern: Annotated[
        list[str] | None, _repeatable("WHAT", PATTERN_HELP, "uniform", "--pattern", "--workload")
    ] = None,
    load: Annotated[
        list[float] | None, _repeatable("SHARE", "Run only these.", "around each knee")
    ] = None,
    warmup: Annotated[
        int | None, option("CYCLES", "Lengthened where too short.", "half the window")
    ] = None,
    measure: Annotated[int | None, option("CYCLES", "The window.", "60,000 packets' worth")] = None,
    seeds: Annotated[int, option("N", "How many seeds.")] = 1,
    seed: FirstSeed = 1,
    lines: Annotated[str | None, option("KEY", _LINES, "the first that varies")] = None,
    out: Annotated[
        Path | None, option("DIR", "Where the figures, report.html and curve.csv go.")
    ] = None,
    workers: WorkersOption = None,
    as_json: JsonFlag = False,
    as_csv: CsvFlag = False,
) -> None:
    """Latency and throughput against load, and where each routing saturates (packet model)."""
    show = printer(as_json, as_csv)
    from hxalloc._studies.curve.run import curve

    with progress_bar("curve") as progress:
        curves = curve(
            topology or "8x8",
            concentration=concentration,
            routing=routing or None,
            pattern=pattern or "uniform",
            loads=load or None,
            warmup=warmup,
            measure=measure,
            seeds=seeds,
            seed=seed,
            lines=lines,
            out=out,
            workers=workers,
            progress=progress,
        )
    show(curves)
    if out is not None:
        remark(f"Wrote {out / 'report.html'}, {out / 'curve.csv'} and {out / 'figures'}.")
    elif not (as_json or as_csv):
        remark("For the figures, add --out DIR.")
