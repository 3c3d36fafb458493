"""Finding and removing the Lua module of earlier releases, which made jobs wait and preempt."""

import os
import re
from pathlib import Path

from hxalloc._slurm.cluster import SlurmCluster
from hxalloc._slurm.installation import text_of

REMOVAL = """\
To be rid of it, in this order:
  1. Take the lines marked `-- add` out of job_submit.lua. If it has no rules of yours, also take
     lua out of JobSubmitPlugins. Delete the script only after that: Slurm needs it until then.
  2. Take max_switch_wait out of SchedulerParameters, and restart slurmctld.
  3. Jobs that are already queued may still wait and preempt. `squeue -O JobID,ReqSwitch` shows
     them; free each with `scontrol update JobId=ID Switches=9999` (not 0)."""

_AS_WE_WROTE_THEM = {
    "hxalloc.mode": r"\s*(on|log|off)\s*",  # without it, a running module changes no job
    "hxalloc.lua": r"-- Written by hxalloc(?s:.*)",
    "job_submit.example.lua": r"(((-- Add the|function slurm_job_|.*hxalloc.* -- add).*"
    r"|end| +return slurm\.SUCCESS|)\n)+",
}


def slurm_folder(cluster: SlurmCluster | None) -> Path:
    settings = cluster.settings if cluster else os.environ
    return Path(settings.get("SLURM_CONF") or "/etc/slurm/slurm.conf").parent


def lines_with(name: str, script: Path) -> list[str]:
    return [line for line in text_of(script).splitlines() if name in line.partition("--")[0]]


def remove_old_files(folder: Path, script: Path) -> tuple[list[str], list[str]]:
    """The names of those removed, and of those kept, as they are edited or `script` needs them."""
    removed, kept = list[str](), list[str]()
    for name, pattern in _AS_WE_WROTE_THEM.items():
        for path in filter(Path.exists, (folder / name, folder / f"{name}.old")):
            is_loaded = any("pcall" not in line for line in lines_with(path.name, script))
            is_needed = is_loaded or path.resolve() == script.resolve()
            if is_needed or not re.fullmatch(pattern, text_of(path), re.IGNORECASE):
                kept.append(path.name)
            else:
                path.unlink()
                removed.append(path.name)
    return removed, kept
