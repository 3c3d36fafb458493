"""`hxalloc what-if`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from hxalloc._cli.flags import (
    JsonFlag,
    argument,
    option,
)
from hxalloc._cli.terminal import (
    number,
    plain,
    print_json,
    print_table,
    progress_bar,
    remark,
)
from hxalloc._support.errors import InputError

_PARTS = "A switch, SWITCH:PORT, 'SWITCH to SWITCH', a host or HOST/ADAPTER. Repeat it."


_of_job = partial(option, panel="The job")


def what_if(
    file: Annotated[Path, argument("FILE", "A machine file, or a scenario.")],
    fail: Annotated[list[str] | None, option("PART", _PARTS)] = None,
    slow: Annotated[
        list[str] | None, option("PART=GBPS", "A part and its speed. Repeat it.")
    ] = None,
    routing: Annotated[
        str | None,
        option("NAME", "Such as OpenSM's ftree.", "the file's"),
    ] = None,
    hosts: Annotated[str | None, _of_job("HOSTLIST", "In rank order.", "all that are left")] = None,
    ranks_per_node: Annotated[int | None, _of_job("N", "Ranks that share one.", "1", min=1)] = None,
    workload: Annotated[str | None, _of_job("WHAT", "As in `compare`.", "all-to-all")] = None,
    size: Annotated[str | None, _of_job("SIZE", "As in `compare`.", "1MiB", "--bytes")] = None,
    as_json: JsonFlag = False,
) -> None:
    """What does a failed or slow cable, adapter or switch cost? Time a job before and after."""
    from hxalloc._network.faults import Faults
    from hxalloc._studies.what_if import what_if

    faults = Faults.parse({"fail": fail or (), "slow": dict(map(_part_and_speed, slow or ()))})
    given = {"hosts": hosts, "ranks_per_node": ranks_per_node, "workload": workload, "bytes": size}
    job = {key: value for key, value in given.items() if value is not None}
    with progress_bar("what-if") as progress:
        answer = what_if(file, faults, job, routing, progress)
    if as_json:
        print_json(answer)
    else:
        _print(answer)
    for text in answer["remarks"]:
        remark(text)


def _part_and_speed(text: str) -> tuple[str, str]:
    part, _, gbps = text.rpartition("=")
    if not part:
        raise InputError(f"--slow: add a speed in Gb/s, as in '{text}=50'")
    return part, gbps


def _print(answer: dict[str, Any]) -> None:
    from hxalloc._support.units import time_text

    for fault in answer["faults"]:
        state = f"At {fault['gbps']:g} Gb/s" if fault["gbps"] else "Failed"
        print(plain(f"{state}: {fault['part']}"))
    if answer["lost_nodes"]:
        print(f"Nodes lost: {answer['lost_nodes']:,}")
    print(plain(f"Routing: {answer['routing']}\n"))
    rows = []
    for job in answer["jobs"]:
        old, new = times = job["before"], job["after"]
        texts = (time_text(t) if answer["unit"] == "seconds" else f"{t:,} cycles" for t in times)
        change = f"{new / old - 1:+z.1%}" if old else "-"
        rows.append([job["name"], number(job["ranks"], 0), *texts, change])
    print_table(["job", "ranks", "before", "after", "change"], rows)
