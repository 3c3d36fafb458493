"""A folder that `slurm config` writes: making it, updating it and reading it back."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hxalloc._slurm.config import CONF_FILE, FILES, SETTINGS_FILE, SIGNATURE, YAML_FILE
from hxalloc._support.errors import InputError
from hxalloc._support.writing import write_together


@dataclass(frozen=True)
class Installation:
    topology: str
    """Its text, in either format."""
    leaves: dict[str, str]
    """The hostlist of each."""
    partitions: list[str]

    @property
    def stem(self) -> str:
        """Of the names of our leaves, such as `diagonal`."""
        return next(iter(self.leaves)).rstrip("0")


def text_of(path: Path) -> str:
    """Empty if this host cannot read it."""
    is_there = os.access(path, os.R_OK) and path.is_file()
    return path.read_text(encoding="utf-8-sig", errors="replace") if is_there else ""


def _is_signed(text: str) -> bool:
    return SIGNATURE in text.partition("\n")[0]


def read_installation(folder: Path) -> Installation | None:
    """None if the folder has no topology of ours."""
    text = next(filter(_is_signed, (text_of(folder / n) for n in (CONF_FILE, YAML_FILE))), "")
    leaves = re.findall(r'(?:SwitchName=|switch: )(\w+)\s+(?:Nodes=|nodes: ")([^"\s]+)', text)
    partitions = re.findall(r"PartitionName=(\S+)", text + text_of(folder / SETTINGS_FILE))
    return Installation(text, dict(leaves), sorted({*partitions})) if leaves else None


def refuse_to_overwrite(folder: Path, *, update: bool) -> None:
    """An update replaces our own files, but never a topology that the site wrote."""
    for path in filter(os.path.lexists, (folder / name for name in FILES)):
        if not update:
            raise InputError(
                f"{path} exists, and nothing is overwritten; "
                "give another --out, or --update for an earlier installation"
            )
        if path.stem == "topology" and not _is_signed(text_of(path)):
            raise InputError(
                f"{path}: hxalloc did not write this; move it away, or give another --out"
            )


def write_files(folder: Path, texts: Mapping[str, str]) -> list[str]:
    """Write the files that differ, and return them. Each keeps its last text as NAME.old."""
    changed = [name for name, text in texts.items() if text_of(folder / name) != text]
    earlier = [path for name in changed if (path := folder / name).exists()]
    for path in earlier:
        shutil.copy2(path, f"{path}.old")
    write_together({folder / name: texts[name].encode() for name in changed})
    for path in earlier:  # Slurm's user must still be able to read it
        shutil.copymode(f"{path}.old", path)
    return changed
