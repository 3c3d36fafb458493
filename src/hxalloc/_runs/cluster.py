"""A Dask cluster as an executor."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from hxalloc._support.errors import InputError

_SECONDS_TO_CONNECT = 10


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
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
