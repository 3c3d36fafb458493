"""Reproduce "Resource Allocation in HyperX Networks" as a set of ordinary studies."""

from hxalloc._studies.paper.run import paper

__all__ = ["paper"]
