"""How a command declares its arguments, and those that several share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(
    metavar: str, text: str, default: str | bool = True, *names: str, panel: str = "", **checks: Any
) -> Any:
    """`default` is what the help shows. Without `names`, it has that of its parameter."""
    return typer.Option(
        *names, metavar=metavar, help=text, show_default=default, rich_help_panel=panel, **checks
    )


def flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def argument(metavar: str, text: str, envvar: str | None = None) -> Any:
    return typer.Argument(metavar=metavar, help=text, envvar=envvar)


ExactFlag = Annotated[bool, flag("--exact", "The same as --model packet.")]
ModelOption = Annotated[
    str | None,
    option(
        "NAME",
        "What tells the time: flow, packet or auto.",
        "auto: flow for bytes and recordings, else packet",
    ),
]
PerfettoOption = Annotated[
    Path | None,
    option("FILE", "Write the ranks' computing and waiting as a JSON trace."),
]
HostOption = Annotated[
    str | None,
    option(
        "NAME",
        "What a message in bytes costs beyond the wire: mpi, gpu (NCCL) or ideal (nothing).",
        "the file's, or mpi",
    ),
]
ReportOption = Annotated[Path | None, option("FILE", "Also write an HTML report.")]
JsonFlag = Annotated[bool, flag("--json", "Print JSON and nothing else.")]
ScenarioFile = Annotated[Path, argument("FILE", "A scenario, TOML or JSON.")]
WorkersOption = Annotated[int | None, option("N", "Runs at a time; by default, all cores.", min=1)]
SchedulerOption = Annotated[str | None, option("ADDRESS", "Run on this Dask cluster.")]
ResultsFolder = Annotated[Path, option("DIR", "Where results go. Runs found there are reused.")]
SeedOption = Annotated[int | None, option("N", "Use this seed in place of the file's.", min=0)]

TOPOLOGY_HELP = (
    "A HyperX's sides in switches, like 12x8 or, in 3D, 4x4x4; a file with a topology table; "
    "or that table's keys, like "
    """'kind="dragonfly", group_size=4, global_cables=2'."""
)
ROUTING_HELP = (
    "omni-war, min, dal, polarized, dor, dim-war, valiant, ugal, d-mod-k (fat trees), ecmp, "
    "tables, or FILE.py:NAME."
)
PATTERN_HELP = (
    "uniform, permutation, switch-permutation, involution, tornado, bit-complement, bit-reversal, "
    "transpose, dimension-complement-reverse, shift or hotspot; a table, like "
    """'kind="hotspot", share=0.05'; a traffic matrix; or FILE.py:NAME."""
)
USUAL_ROUTING = "the machine file's, or omni-war"
Concentration = Annotated[int | None, option("N", "Nodes per switch.", "the shortest side")]
FirstSeed = Annotated[int, option("N", "The first seed.")]
CsvFlag = Annotated[bool, flag("--csv", "Print CSV and nothing else.")]
MACHINE_VARIABLE = "HXALLOC_MACHINE"
MachineArgument = Annotated[
    Path,
    argument("MACHINE", "A machine file, TOML or JSON.", envvar=MACHINE_VARIABLE),
]
