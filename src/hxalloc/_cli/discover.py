"""`hxalloc discover`: a machine file from the output of ibnetdiscover."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hxalloc._cli.terminal import JsonFlag, print_json, printing_aside, remark


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Operations")(discover)


def discover(
    dump: Annotated[
        Path,
        typer.Argument(
            metavar="DUMP", help="Output of ibnetdiscover, plain or gzipped; - for standard input."
        ),
    ],
    routing: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The fabric's routing, which a dump does not tell."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="HOSTLIST", help="Keep these nodes, and leave out other hosts."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Recover a machine from its InfiniBand cabling, and print its machine file."""
    from hxalloc import _discover as library

    source = sys.stdin.buffer if str(dump) == "-" else dump
    with printing_aside():
        found = library.discover(source, routing=routing, only=only)
    if as_json:
        print_json(found.to_dict())
    else:
        print(found.to_toml(), end="", flush=True)
    for text in found.remarks:
        remark(text)
