"""A folder that `slurm config` writes: making it, updating it, finding it and reading it back."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hxalloc._errors import InputError, blame
from hxalloc._files import read_text
from hxalloc._placement.groupings import DEFAULT_GROUPING
from hxalloc._placement.site_rules import DEFAULT_MAX_WAIT
from hxalloc._slurm.config import MODE_FILE, MODULE_FILE, SIGNATURE, Mode
from hxalloc._writing import write_whole

_MODES: dict[str, Mode] = {"on": "on", "log": "log", "off": "off"}
_LOADING_LINE = re.compile(rb"""^(?:(?!--).)*dofile\W+?["'](.*?)hxalloc\.lua["']""", re.MULTILINE)


@dataclass(frozen=True)
class Installation:
    folder: Path
    module: str
    max_wait: int
    grouping: str
    partitions: list[str]
    mode: Mode | None
    """None if the file is missing or holds another word, which the module takes for `off`."""

    @property
    def is_surveyed(self) -> bool:
        return "\nlocal SURVEY = {" in self.module


def read_installation(folder: Path) -> Installation:
    path = folder / MODULE_FILE
    with blame(path):
        module = read_text(path)
        max_wait = re.search(r"^local MAX_WAIT = (\d{1,9})\b", module, re.MULTILINE)
        if not max_wait or not _is_signed(module):
            raise InputError("hxalloc did not write this; name the --out of `hxalloc slurm config`")
    only = re.search(r"^local ONLY = .*", module, re.MULTILINE)
    partitions = re.findall(r'\["(.*?)"\]', only[0]) if only else []
    named = re.search(r'^local GROUPING = "(\w+)"', module, re.MULTILINE)
    grouping = named[1] if named else DEFAULT_GROUPING
    mode = _mode(folder / MODE_FILE)
    return Installation(folder, module, int(max_wait[1]), grouping, partitions, mode)


def _mode(path: Path) -> Mode | None:
    word = re.search(rb"[a-z]+", path.read_bytes().lower()) if os.access(path, os.R_OK) else None
    return _MODES.get(word[0].decode()) if word else None


def beside_slurm_conf(settings: Mapping[str, str], name: str) -> Path:
    return Path(settings["SLURM_CONF"]).with_name(name)


def loaded_folder(settings: Mapping[str, str]) -> Path | None:
    """The folder from which job_submit.lua loads our module, if this host can see that."""
    script = beside_slurm_conf(settings, "job_submit.lua")
    line = _LOADING_LINE.search(script.read_bytes()) if os.access(script, os.R_OK) else None
    if line is None:
        return None
    return Path(os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1])]), line[1])))


def longest_wait(settings: Mapping[str, str]) -> int:
    """What Slurm cuts any wait for switches down to."""
    given = re.search(r"max_switch_wait=(\d+)", settings.get("SchedulerParameters", "").lower())
    return int(given[1]) if given else DEFAULT_MAX_WAIT


def wait_in_force(settings: Mapping[str, str]) -> int | None:
    """The wait that the installed rules give a job, if this host can read them."""
    folder = loaded_folder(settings)
    try:
        return min(read_installation(folder).max_wait, longest_wait(settings)) if folder else None
    except InputError:
        return None


def refuse_to_overwrite(texts: Mapping[Path, str], *, update: bool) -> None:
    """An update replaces our own files, but never a topology that the site wrote."""
    for path in filter(os.path.lexists, texts):
        if not update:
            raise InputError(
                f"{path} exists, and nothing is overwritten; "
                "give another --out, or --update for an earlier installation"
            )
        with blame(path):
            if path.stem == "topology" and not _is_signed(read_text(path)):
                raise InputError("hxalloc did not write this; move it away, or give another --out")


def _is_signed(text: str) -> bool:
    return SIGNATURE in text.partition("\n")[0]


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


def write_update(texts: Mapping[Path, str]) -> list[Path]:
    """Replace the files that differ, and return them. Each keeps its last text as NAME.old."""
    changed = [p for p, text in texts.items() if not p.exists() or p.read_bytes() != text.encode()]
    for path in changed:
        before = shutil.copy2(path, f"{path}.old") if path.exists() else None
        write_whole(path, texts[path].encode())
        if before:  # Slurm's user must still be able to read it
            shutil.copymode(before, path)
    return changed
