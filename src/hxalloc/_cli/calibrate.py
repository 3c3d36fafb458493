"""`hxalloc calibrate`: the host's figures from benchmarks."""

from pathlib import Path
from typing import Annotated

from hxalloc._cli.flags import (
    JsonFlag,
    argument,
    option,
)
from hxalloc._cli.terminal import number, print_json, print_table, remark

_FIGURES = {
    "latency_ns": "Latency {:,.0f} ns",
    "gap_ns": "gap {:,.0f} ns",
    "bandwidth_gbps": "bandwidth {:,.1f} Gb/s",
    "sum_gbps": "summing at {:,.1f} Gb/s",
}


def calibrate(
    files: Annotated[
        list[Path],
        argument("FILE...", "A ping-pong or an all-reduce, as OSU, IMB or nccl-tests printed it."),
    ],
    machine: Annotated[Path | None, option("FILE", "Store the fit in this machine file.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit what a message costs to benchmarks of your machine."""
    from hxalloc._calibrate import calibration
    from hxalloc._support.units import size_text

    found = calibration.calibrate(files, machine)
    if machine:
        found.save()
    if as_json:
        print_json(found.to_dict())
    else:
        for fit in found.fits:
            print(f"{fit.benchmark[0].upper()}{fit.benchmark[1:]}, in µs")
            rows = zip(fit.bytes, fit.measured, fit.modelled, fit.before, strict=True)
            print_table(
                ["size", "measured", "modelled", "before"],
                ([size_text(size), *(number(t * 1e6) for t in times)] for size, *times in rows),
                left=0,
            )
            print()
        if found.figures:
            print(", ".join(_FIGURES[key].format(value) for key, value in found.figures.items()))
        if not machine:
            print(f"\n{found.to_toml()}" if found.figures else found.to_toml(), end="")
    print(end="", flush=True)
    for text in found.remarks:
        remark(text)
    if machine:
        stored = (k if isinstance(v, list) else f"{k} = {v}" for k, v in found.hardware.items())
        remark(f"Stored in {machine}: {', '.join(stored)}.")
    elif not as_json:
        remark("Paste the [hardware] table into a machine file or a scenario, or give --machine.")
