"""Refusing what cannot fit in memory, before any of it is allocated."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hxalloc._support.errors import InputError

_SURELY_FITS = 1 << 29
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
"""By the name of the hierarchy, in cgroups 2 and 1."""


def check_fits(size: float, what: str, remedy: str) -> None:
    if size > _SURELY_FITS and size > (room := _available()):
        raise InputError(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, and {room / 1e9:,.1f} GB are "
            f"free; {remedy}"
        )


def _available() -> float:
    import psutil

    room, process = psutil.virtual_memory().available, psutil.Process()
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        room = min(room, limit - process.memory_info().vms)
    for limit in _group_limits():
        room = min(room, max(limit - process.memory_info().rss, 0))
    return float(room)


def _group_limits() -> Iterator[int]:
    """Slurm and containers limit a control group, which may be any above the process's own."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, hierarchy, path = line.split(":", 2)
        if hierarchy in _LIMIT_FILES:
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                with suppress(OSError, ValueError):  # not mounted here, or "max"
                    yield int((_GROUPS / hierarchy / group / _LIMIT_FILES[hierarchy]).read_text())
