"""Recovering a machine from its cabling."""

from hxalloc._discover.discovery import Discovery, discover

__all__ = ["Discovery", "discover"]
