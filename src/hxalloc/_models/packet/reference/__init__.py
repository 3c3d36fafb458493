"""The definition of the model: every flit is moved on every tick, in plain Python.

It is a thousand times slower than the engine, which the tests hold to it hop for hop.
It asserts its own invariants as it runs.
"""

from hxalloc._models.packet.reference.run import Reference

__all__ = ["Reference"]
