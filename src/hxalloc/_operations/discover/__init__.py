"""Recovering a machine from its cabling."""

from hxalloc._operations.discover.discovery import Discovery, discover

__all__ = ["Discovery", "discover"]
