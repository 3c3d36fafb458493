"""Replay a job log under each strategy."""

from hxalloc._replay.run import replay

__all__ = ["replay"]
