"""`hxalloc discover`: a machine file from the output of ibnetdiscover, or Slurm's topology."""

import sys
from pathlib import Path
from typing import Annotated, BinaryIO

from hxalloc._cli.flags import (
    JsonFlag,
    argument,
    flag,
    option,
)
from hxalloc._cli.terminal import print_json, printing_aside, remark
from hxalloc._support.errors import InputError


def discover(
    dump: Annotated[
        Path,
        argument(
            "DUMP",
            "Output of ibnetdiscover or of scontrol show topology, or Slurm's topology.conf "
            "or topology.yaml; plain or gzipped; - for standard input.",
        ),
    ],
    tables: Annotated[
        Path | None,
        option("FILE", "The fabric's routes: opensm-lfts.dump, or output of dump_fts or ibroute."),
    ] = None,
    routing: Annotated[
        str | None,
        option("NAME", "The fabric's routing, if it is not by --tables."),
    ] = None,
    only: Annotated[
        list[str] | None,
        option("HOSTLIST", "Keep these nodes, and leave out other hosts."),
    ] = None,
    fail_slow: Annotated[
        bool, flag("--fail-slow", "Count cables slower than their peers as failed.")
    ] = False,
    link_gbps: Annotated[
        float | None,
        option("GBPS", "Speed of the usual adapter.", "the dump's"),
    ] = None,
    taper: Annotated[
        str | None,
        option(
            "RATIO", "For Slurm's topology: a leaf's bandwidth down to that up, such as 2:1.", "1:1"
        ),
    ] = None,
    slurm_topology: Annotated[
        str | None, option("NAME", "Which of those in a topology.yaml.")
    ] = None,
    out: Annotated[
        Path | None,
        option("FILE", "Write the machine file here, and its tables beside it."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Recover a machine file from a fabric's cabling and routes, or from Slurm's topology."""
    from hxalloc._discover import discovery
    from hxalloc._discover.saving import settings_in

    if str(dump) == str(tables) == "-":
        raise InputError("standard input can hold only one of DUMP and --tables; give a file")
    if out and link_gbps is None:
        link_gbps = settings_in(out).get("hardware", {}).get("link_gbps")
    with printing_aside():
        found = discovery.discover(
            _source(dump),
            routing=routing,
            only=only,
            tables=tables and _source(tables),
            fail_slow=fail_slow,
            link_gbps=link_gbps,
            taper=taper,
            slurm_topology=slurm_topology,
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
