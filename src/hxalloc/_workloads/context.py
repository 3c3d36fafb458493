"""What a workload may know of its surroundings."""

from dataclasses import dataclass

from numpy.random import Generator

from hxalloc._support.units import Units


@dataclass(frozen=True)
class Context:
    sides: tuple[int, ...]
    """Of the machine's switches; none unless it is a HyperX."""
    ranks_per_switch: int
    units: Units
    rng: Generator
    host: str = "mpi"
    """Its library chooses the collectives' algorithms."""
    rails: int = 1
    """The ranks of a node, if it has several adapters for them."""
    eager_bytes: int = 8192
    """A longer message waits for its receiver."""
    in_phase: bool = False
    """A phase ends, for a rank, only when the messages meant for it have arrived."""

    def rails_among(self, stride: int) -> int:
        """For a group whose ranks lie so far apart."""
        return 1 if self.rails % stride else self.rails // stride
