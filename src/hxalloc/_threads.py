"""Long calls into C that must not swallow Ctrl-C."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def interruptibly(function: Callable[[], T]) -> T:
    """Call a function on another thread, so that this one stays free to take a signal."""
    outcome: Future[T] = Future()

    def call() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=call, daemon=True).start()
    while not outcome.done():
        wait([outcome], timeout=0.1)
    return outcome.result()
