"""Where runs are made: on the caller's executor, on a Dask cluster, or in local threads."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Integral

from hxalloc._support.errors import InputError
from hxalloc._support.threads import allowed_cores

_SECONDS_TO_CONNECT = 10


def executor_for(
    given: Executor | None, scheduler: str | None, workers: int | None
) -> AbstractContextManager[Executor]:
    if given is not None and scheduler is not None:
        raise InputError("give either `executor` or `scheduler`")
    if workers is not None and (given is not None or scheduler is not None):
        raise InputError("`workers` counts local threads; an executor or cluster has its own")
    if given is not None:
        return nullcontext(given)
    return _threads(workers) if scheduler is None else _dask(scheduler)


@contextmanager
def _threads(workers: int | None) -> Iterator[Executor]:
    if workers is not None and not (isinstance(workers, Integral) and workers >= 1):
        raise InputError(f"`workers` is {workers!r}; give a whole number, 1 or more")
    pool = ThreadPoolExecutor(workers or len(allowed_cores()), "hxalloc")
    try:
        yield pool
    finally:
        pool.shutdown(wait=False)  # after Ctrl-C, a thread may be deep in the compiler


@contextmanager
def _dask(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'hxalloc[dask]'") from None
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address!r} ({error}); give the address that "
            "`dask scheduler` printed, such as tcp://login1:8786"
        ) from None
    with client:
        # Not pure: we know better than Dask's hash when two runs are the same.
        yield client.get_executor(pure=False)
