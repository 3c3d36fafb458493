"""Routings by name, and which of them a fabric admits."""

from dataclasses import replace
from typing import Annotated

from pydantic import PlainValidator, ValidationInfo

from hxalloc._network import graph_routings as graph
from hxalloc._network import grid_routings as grid
from hxalloc._support import plugins
from hxalloc._support.errors import InputError
from hxalloc._support.schema import choose
from hxalloc.routing import Routing

ON_A_GRID = {
    "omni-war": Routing(grid.omni_war, lambda q, deroutes: q + deroutes, classes_per_hop=1),
    "min": Routing(grid.minimal, lambda q, _: q, classes_per_hop=1),
    "dal": Routing(grid.dal, lambda q, deroutes: q + min(q, deroutes), classes_per_hop=1),
    "polarized": Routing(grid.polarized, lambda q, _: 2 * q, classes_per_hop=1),
    "dor": Routing(grid.dor, 1, static=True),
    "dim-war": Routing(grid.dim_war, 2, classes_per_hop=1),
    "valiant": Routing(grid.valiant, 2, classes_per_hop=1),
}
"""For a HyperX on which a live cable joins every two switches in line."""

ANYWHERE = {
    "omni-war": Routing(graph.omni_war, lambda d, deroutes: d + deroutes, classes_per_hop=1),
    "min": Routing(graph.minimal, lambda d, _: d, classes_per_hop=1),
    "dor": Routing(graph.dor, lambda d, _: d, static=True, classes_per_hop=1),
    "valiant": Routing(graph.valiant, lambda d, _: 2 * d, classes_per_hop=1),
    "ugal": Routing(graph.ugal, lambda d, _: 2 * d, reads_occupancy=True, classes_per_hop=1),
    "d-mod-k": Routing(graph.d_mod_k, lambda d, _: d, static=True, classes_per_hop=1),
    "ecmp": Routing(graph.ecmp, lambda d, _: d, static=True, classes_per_hop=1),
    "tables": Routing(graph.tables, lambda longest, _: longest, static=True, classes_per_hop=1),
}

ROUTINGS = ON_A_GRID | ANYWHERE | ON_A_GRID  # in this order, and the grid's where both have one

ENGINES = {
    name: name for name in ("minhop", "updn", "dnup", "ftree", "sssp", "dfsssp", "lash", "nue")
}
ENGINES["opensm-dor"] = "dor"
"""OpenSM's name for each routing that follows the tables of one of its engines."""

NAMED = ROUTINGS | dict.fromkeys(ENGINES, ANYWHERE["tables"])


def find_routing(routing: str | Routing, *, on_grid: bool = True) -> Routing:
    """The routing behind a name, a `file.py:name` reference or a Routing."""
    found = plugins.load(str(routing)) if plugins.is_reference(routing) else routing
    if isinstance(found, Routing):
        return found
    if callable(found):
        raise InputError("wrap the function as hxalloc.routing.Routing(function, classes=...)")
    name = choose("routing", found, NAMED)
    return NAMED[name] if on_grid else ANYWHERE.get(name, NAMED[name])


def routing_name(routing: str | Routing) -> str:
    """A reference goes by the name in it, unless its Routing was given one."""
    if plugins.is_reference(routing):
        found = find_routing(routing)
        if found.name != replace(found, name="").name:
            return found.name
    return plugins.label(routing)


def is_built_in(routing: Routing) -> bool:
    return routing.candidates.__module__ in (grid.__name__, graph.__name__)


def has_few_answers(routing: Routing) -> bool:
    """Whether it reads only a hop's target, history, and which dimensions are aligned."""
    return routing.candidates in (grid.omni_war, grid.minimal, grid.dor, grid.dim_war)


def endpoints_read(routing: Routing) -> int:
    """0 if its offers depend only on switches; 1 if on the target endpoint too; 2 if on both."""
    if not is_built_in(routing) or routing.candidates is graph.ecmp:
        return 2
    return int(routing.candidates in (graph.tables, graph.d_mod_k))


def _check_routing(value: str | Routing, info: ValidationInfo) -> str | Routing:
    if isinstance(value, str):
        is_reference = plugins.is_reference(value)
        value = plugins.anchored(value, info) if is_reference else choose("routing", value, NAMED)
    find_routing(value)
    return value


RoutingField = Annotated[str | Routing, PlainValidator(_check_routing)]
