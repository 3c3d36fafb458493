"""`hxalloc topology`: the size and cost of a fabric."""

from typing import Annotated

from hxalloc._cli.flags import (
    TOPOLOGY_HELP,
    JsonFlag,
    argument,
    option,
)
from hxalloc._cli.terminal import number, print_json, print_table, printing_aside


def topology(
    given: Annotated[str, argument("TOPOLOGY", TOPOLOGY_HELP)],
    concentration: Annotated[
        int | None,
        option("N", "Endpoints on each switch.", "shortest side"),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a fabric's size, distances and cost per endpoint, without what has failed."""
    from hxalloc._metrics.size import size_and_cost
    from hxalloc._network.machine_file import machine_from_topology

    with printing_aside():
        machine = machine_from_topology(given, concentration, seed=1)
    figures = size_and_cost(machine)
    if as_json:
        print_json({**machine.topology.to_dict(), **figures})
        return
    rows = [
        (key.replace("_", " "), number(value, 0 if isinstance(value, int) else 3))
        for key, value in figures.items()
    ]
    rows[-2:] = [(f"cost: {name}", value) for name, value in rows[-2:]]
    print_table([str(machine.topology), ""], rows)
