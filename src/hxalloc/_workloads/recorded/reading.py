"""A recording of any kind, by its path."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from hxalloc._support.errors import InputError
from hxalloc._workloads.recorded.goal import read_goal
from hxalloc._workloads.recorded.kinds import kind_of_file, profiler_traces
from hxalloc._workloads.recorded.matrix import read_matrix
from hxalloc._workloads.recorded.mpi import mpi_files, read_mpi
from hxalloc._workloads.recorded.open_mpi import find_run
from hxalloc._workloads.recorded.pytorch import read_profile

_READERS: dict[str, Callable[[Path], Any]] = {
    "matrix": read_matrix,
    "goal": read_goal,
    "mpi": read_mpi,
    "pytorch": read_profile,
}


def files_of(path: Path) -> list[Path]:
    return mpi_files(path) or [*profiler_traces(path)] or [*find_run(path).values()] or [path]


def kind_of(path: Path) -> str:
    return "mpi" if mpi_files(path) else kind_of_file(files_of(path)[0])


def read_recording(kind: str, path: Path) -> Any:
    """The runs of a study read it once, and again only after it has changed."""
    try:
        stamps = tuple((f, (s := f.stat()).st_mtime_ns, s.st_size) for f in files_of(path))
    except (OSError, InputError):  # the reader words the error
        return _READERS[kind](path)
    return _remembered(kind, path, stamps)


@lru_cache(maxsize=4)
def _remembered(kind: str, path: Path, stamps: object) -> Any:
    return _READERS[kind](path)
