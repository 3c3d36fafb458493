"""Refusing what cannot fit in memory, before any of it is allocated."""

from hxalloc._errors import InputError

_SURELY_FITS = 1 << 29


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
    return float(room)
