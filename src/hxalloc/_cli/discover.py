"""`hxalloc discover`: a machine file from the output of ibnetdiscover."""

import sys
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from hxalloc._cli.terminal import JsonFlag, print_json, printing_aside, remark
from hxalloc._errors import InputError


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel="Operations")(discover)


def discover(
    dump: Annotated[
        Path,
        typer.Argument(
            metavar="DUMP", help="Output of ibnetdiscover, plain or gzipped; - for standard input."
        ),
    ],
    tables: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The fabric's routes: opensm-lfts.dump, or output of dump_fts."
        ),
    ] = None,
    routing: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The fabric's routing, if it is not by --tables."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="HOSTLIST", help="Keep these nodes, and leave out other hosts."),
    ] = None,
    fail_slow: Annotated[
        bool, typer.Option("--fail-slow", help="Count cables slower than the rest as failed.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the machine file here, and its tables beside it."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Recover a machine file from a fabric's InfiniBand cabling and forwarding tables."""
    from hxalloc import _discover as library

    if str(dump) == str(tables) == "-":
        raise InputError("standard input can hold only one of DUMP and --tables; give a file")
    with printing_aside():
        found = library.discover(
            _source(dump),
            routing=routing,
            only=only,
            tables=tables and _source(tables),
            fail_slow=fail_slow,
        )
    written = found.save(out) if out else []
    if as_json:
        print_json(found.to_dict())
    elif not out:
        print(found.to_toml(), end="", flush=True)
    for text in found.remarks:
        remark(text)
    if written:
        remark(f"Wrote {' and '.join(map(str, written))}.")


def _source(path: Path) -> Path | BinaryIO:
    return sys.stdin.buffer if str(path) == "-" else path
