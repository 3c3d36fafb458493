"""`hxalloc topology`: the size and cost of a HyperX."""

from typing import Annotated

import typer

from hxalloc._cli.terminal import JsonFlag, number, print_json, print_table


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Research")(topology)


def topology(
    sides: Annotated[
        str,
        typer.Argument(metavar="SIDES", help="Switches along each dimension, like 8x8 or 4x4x4."),
    ],
    concentration: Annotated[
        int | None,
        typer.Option(metavar="N", help="Endpoints on each switch.", show_default="shortest side"),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a machine's size, distances and cost per endpoint."""
    from hxalloc._network.hyperx import HyperX
    from hxalloc._scenarios.schema import parse_sides

    machine = HyperX(parse_sides(sides), concentration)
    figures = {
        "switches": machine.switches,
        "endpoints": machine.endpoints,
        "radix": machine.radix,
        "wires": machine.wires,
        "diameter": machine.diameter,
        "mean_distance": machine.mean_distance,
        "switches_per_endpoint": machine.switches / machine.endpoints,
        "wires_per_endpoint": machine.wires / machine.endpoints,
    }
    if as_json:
        print_json({"sides": machine.sides, "concentration": machine.concentration, **figures})
        return
    rows = [
        (key.replace("_", " "), number(value, 0 if isinstance(value, int) else 3))
        for key, value in figures.items()
    ]
    rows[-2:] = [(f"cost: {name}", value) for name, value in rows[-2:]]
    print_table([str(machine), ""], rows)
