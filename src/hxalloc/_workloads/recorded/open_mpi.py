"""The files `NAME.RANK.prof`, perhaps gzipped, that Open MPI's monitoring writes for each rank.

We add up the `E` lines, which are the program's own messages, and the `I` lines, which are those
that make up its collectives. `C` lines count the collectives a second time. One-sided transfers
(`S` and `R`) are left out, and Open MPI does not count persistent sends at all.
The files may also be joined into one. A run may have 30 million `E` and `I` lines in all.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hxalloc._support.arrays import Ints
from hxalloc._support.errors import InputError, blame
from hxalloc._workloads.recorded.kinds import opening_of
from hxalloc._workloads.recorded.text import (
    MAX_LINES,
    at_line,
    check_message,
    numbered_lines,
    quoted,
)

# A site's own pml would silently turn the monitoring off, and offloaded collectives pass it by.
FLAGS = (
    "--mca pml ob1,monitoring --mca coll ^hcoll,ucc "
    "--mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3 "
    "--mca pml_monitoring_filename DIR/prof"
)
_AGAIN = "record the run again into an empty folder"
_FILE = re.compile(r"(?!\._)(.*)\.(\d{1,7})\.prof(\.gz)?")  # macOS leaves a ._ twin of each file
_SENT = re.compile(
    r"[EI]\s+(\d{1,18})\s+(\d{1,18})\s+(\d{1,18}) bytes\s+(\d{1,18}) msgs sent(\s+[\d,]+)?"
)
_WORLD = re.compile(r"D\s+MPI_COMM_WORLD\s+procs:")
_OPENING = re.compile(rb"^(?:# OSC\r?$|[EI]\s+\d+\s+\d+\s+\d+ bytes)", re.MULTILINE)
_OTHER = re.compile(r"#|(?:[CDRS]|O2A|A2O|A2A)\s")


@dataclass(frozen=True)
class _RankFile:
    rows: Ints
    worlds: set[int]
    """The number of ranks in the run, unless the program renamed its communicator."""
    begun: int
    ended: int
    """How many ranks' lists of messages it has."""


def find_run(path: Path) -> dict[int, Path]:
    """Each rank's file, or none if the path is neither a folder nor the stem of such files."""
    try:
        if path.is_file() and _FILE.fullmatch(path.name):
            raise InputError(f"{path}: this is one rank's file; give its folder, {path.parent}")
        is_folder = path.is_dir()
        if not is_folder and (path.exists() or not path.parent.is_dir()):
            return {}
        files = sorted((path if is_folder else path.parent).iterdir())
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror}); check the path") from None
    runs: dict[str, dict[int, Path]] = defaultdict(dict)
    for file in files:
        if (name := _FILE.fullmatch(file.name)) and (is_folder or name[1] == path.name):
            first = runs[name[1]].setdefault(int(name[2]), file)
            if first != file:
                raise InputError(f"{first} and {file.name} are of the same rank; remove one")
    if len(runs) > 1:
        one, other, *_ = runs
        raise InputError(
            f"{path}: it holds files of different runs, such as {one}.*.prof and {other}.*.prof; "
            f"choose one, as in {path / one}"
        )
    if not runs and (is_folder or not path.suffix):
        problem = "the folder has no" if is_folder else "no such file or folder, nor stem of"
        raise InputError(
            f"{path}: {problem} monitoring files like prof.0.prof. Open MPI writes them if DIR "
            f"exists and mpirun is given: {FLAGS}"
        )
    return dict(sorted(runs.popitem()[1].items())) if runs else {}


def read_run(files: dict[int, Path], ranks: int | None) -> tuple[int, Ints]:
    """The number of ranks, and rows of source, destination, bytes and messages."""
    profiles, count = {}, 0
    for rank, file in files.items():
        with blame(file):
            profiles[rank] = _read_profile(file, rank, ranks)
        if (count := count + len(profiles[rank].rows)) > MAX_LINES:
            raise InputError(
                f"{file.parent}: it is past the limit of {MAX_LINES:,} lines of traffic; "
                "record fewer ranks"
            )
    cut = [files[rank] for rank, profile in profiles.items() if not profile.ended]
    if 0 < len(cut) < len(files):
        raise InputError(f"{cut[0]}: the file is cut short; copy it again, or {_AGAIN}")
    rows = np.concatenate([profile.rows for profile in profiles.values()])
    return _count_ranks(files, profiles, int(rows[:, 1].max(initial=0))), rows


def is_joined(path: Path) -> bool:
    return path.is_file() and bool(_OPENING.search(opening_of(path)))


def read_joined(path: Path, ranks: int | None) -> tuple[int, Ints]:
    """As `read_run`, from all its files in one."""
    profile, again = _read_profile(path, None, ranks), "join the files of one run, each once"
    count = max(int(profile.rows[:, :2].max(initial=0)) + 1, *profile.worlds or [profile.begun])
    if len(profile.worlds) > 1 or profile.begun not in (0, count):
        raise InputError(
            f"it holds {profile.begun:,} of Open MPI's monitoring files, for {count:,} ranks; "
            f"give their folder, or {again}"
        )
    if 0 < profile.ended < profile.begun:
        raise InputError(f"a rank's part is cut short; {again}")
    return count, profile.rows


def _count_ranks(files: dict[int, Path], profiles: dict[int, _RankFile], highest_peer: int) -> int:
    worlds = {size: files[rank] for rank in reversed(profiles) for size in profiles[rank].worlds}
    if len(worlds) > 1:
        (size, file), (other_size, other), *_ = sorted(worlds.items())
        raise InputError(
            f"{file} is of a run of {size:,} ranks, but {other.name} of a different run of "
            f"{other_size:,}; {_AGAIN}"
        )
    count = max(max(files) + 1, highest_peer + 1, *worlds)
    if len(files) < count:
        rank = next(rank for rank in range(count) if rank not in files)
        sample = files[min(files)]
        missing = sample.with_name(_FILE.sub(rf"\1.{rank}.prof\3", sample.name))
        raise InputError(
            f"{missing}: the file of rank {rank} is missing ({len(files):,} of {count:,} ranks "
            "have one); each rank writes its own at MPI_Finalize, so gather them from all nodes"
        )
    return count


def _read_profile(path: Path, rank: int | None, ranks: int | None) -> _RankFile:
    rows, worlds, begun, ended, number = [], set(), 0, 0, 0
    highest = (0, 0)
    for number, line in numbered_lines(path, "matrix"):
        line = line.lstrip()
        if sent := _SENT.fullmatch(line):
            source, destination, size, messages = map(int, sent.group(1, 2, 3, 4))
            if rank not in (None, source):
                raise at_line(number, f"this is rank {source}'s traffic, not {rank}'s; {_AGAIN}")
            check_message(number, source, destination, max(size, messages), ranks)
            rows.append((source, destination, size, messages))
            highest = max(highest, (destination, number))
        elif _WORLD.match(line):
            worlds.add(line.count(",") + 1)
        elif _OTHER.match(line):
            begun += line.startswith("# POINT TO POINT")
            ended += line.startswith("# OSC")
        else:
            raise at_line(number, f"{quoted(line)} is not a line of Open MPI's; {_AGAIN}")
    if not number:
        raise InputError(f"the file is empty; copy it again, or {_AGAIN}")
    if worlds and highest[0] >= (world := max(worlds)):
        raise at_line(
            highest[1], f"rank {highest[0]} is out of range in a run of {world:,} ranks; {_AGAIN}"
        )
    return _RankFile(np.array(rows, np.int64).reshape(-1, 4), worlds, begun, ended)
