"""The files that give a whole site the rules: a topology, a Lua module, and how to call it."""

import os
import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Literal

from hxalloc._errors import InputError
from hxalloc._network.hostlist import compress
from hxalloc._network.machine import Machine
from hxalloc._placement.site_rules import DEFAULT_MAX_WAIT, SiteRules

Mode = Literal["on", "log", "off"]

LONGEST_MAX_WAIT = 7 * 24 * 3600

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.-]+")


def check_names(machine: Machine) -> None:
    """Slurm's files have no quoting, so a name that would need it is refused."""
    for name in machine.nodes:
        if not _PLAIN_NAME.fullmatch(name):
            raise InputError(
                f"nodes: {name!r} cannot stand in Slurm's files; "
                "use its NodeName, made of letters, digits, '.', '-' and '_'"
            )


def site_files(machine: Machine, rules: SiteRules, folder: Path, mode: Mode) -> dict[Path, str]:
    """The text of each file. Refuses at once if one of them exists."""
    if not 0 <= rules.max_wait <= LONGEST_MAX_WAIT:
        raise InputError(f"--max-wait must be from 0 to {LONGEST_MAX_WAIT:,} seconds, a week")
    texts = {
        folder / "topology.conf": _topology(machine, rules),
        folder / "hxalloc.lua": _module(rules),
        folder / "hxalloc.mode": f"{mode}\n",
        folder / "job_submit.example.lua": _caller(folder.absolute() / "hxalloc.lua"),
        folder / "slurm.example.conf": _settings(rules),
    }
    for path in texts:
        if os.path.lexists(path):
            raise InputError(f"{path} exists, and nothing is overwritten; give another --out")
    return texts


def write_new(texts: Mapping[Path, str]) -> None:
    """Create all the files or none."""
    created = []
    try:
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                created.append(path)
                file.write(text)
    except BaseException:
        for path in created:
            path.unlink()
        raise


def _topology(machine: Machine, rules: SiteRules) -> str:
    leaves = [f"diagonal{number}" for number in range(len(rules.diagonals))]
    lines = [
        f"# Written by hxalloc for a HyperX of {machine.topology}.",
        "# Each leaf is not a real switch, but a diagonal of switches.",
        "# Add switches for any other nodes: Slurm runs no job across nodes that are not here.",
        *(
            f"SwitchName={leaf} Nodes={compress(machine.names_of(diagonal))}"
            for leaf, diagonal in zip(leaves, rules.diagonals, strict=True)
        ),
        f"SwitchName=hyperx Switches={compress(leaves)}",
    ]
    return "\n".join(lines) + "\n"


def _module(rules: SiteRules) -> str:
    head = f"""\
-- Written by hxalloc. Lets a job wait, for a limited time, until it fits in the fewest diagonals.
-- It needs the topology.conf that was written with it.
-- The file hxalloc.mode beside this one holds one word: on, log (change no job) or off.

local MAX_WAIT = {rules.max_wait:.0f} -- seconds; Slurm cuts it down to its own max_switch_wait
local SMALLEST_JOB = {rules.smallest_job} -- nodes; smaller jobs never wait
local DIAGONALS = {len(rules.diagonals)}
local NODES = {rules.nodes}

"""
    return head + files(__package__).joinpath("hxalloc.lua").read_text(encoding="utf-8")


def _caller(module: Path) -> str:
    return f"""\
-- Add the marked lines to your job_submit.lua. If you have none, this file can be it.

local hxalloc_found, hxalloc = pcall(dofile, {_lua_string(module)}) -- add
if not hxalloc_found then slurm.log_info("hxalloc: %s", tostring(hxalloc)) end -- add

function slurm_job_submit(job_desc, part_list, submit_uid)
    if hxalloc_found then hxalloc.apply(job_desc, part_list) end -- add, after your own rules
    return slurm.SUCCESS
end

function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)
    return slurm.SUCCESS
end
"""


def _lua_string(path: Path) -> str:
    escaped = re.sub(rb"[^\w/.-]", lambda match: b"\\%03d" % match[0][0], os.fsencode(path))
    return f'"{escaped.decode()}"'


def _settings(rules: SiteRules) -> str:
    lines = [
        "# Merge these into slurm.conf; where it has a list already, add to that list.",
        "TopologyPlugin=topology/tree",
        "JobSubmitPlugins=lua",
    ]
    if rules.max_wait > DEFAULT_MAX_WAIT:
        lines.append(f"SchedulerParameters=max_switch_wait={rules.max_wait:.0f}")
    return "\n".join(lines) + "\n"
