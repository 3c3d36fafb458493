"""Threads: the cores that they may use, and long calls into C that must not swallow Ctrl-C."""

import os
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


def allowed_cores() -> set[int]:
    """Those that this process may use, which under Slurm are not all of the node's."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def interruptibly(function: Callable[[], T]) -> T:
    """Call a function on another thread, so that this one stays free to take a signal."""
    return result_of(in_background(function))


def in_background(function: Callable[[], T]) -> Future[T]:
    """On a thread that does not keep the program from ending."""
    outcome: Future[T] = Future()

    def call() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=call, daemon=True).start()
    return outcome


def result_of(outcome: Future[T]) -> T:
    while not outcome.done():
        wait([outcome], timeout=0.1)
    return outcome.result()
