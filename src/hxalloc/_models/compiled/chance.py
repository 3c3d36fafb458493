"""Random numbers as a function of what they decide.

A draw depends on the seed, the tick and the channel, never on the draws before it. So the order
in which events are handled cannot change a result, and the reference simulator gets the same one.
"""

import numpy as np

from hxalloc._models.compiled.jit import inlined


@inlined
def draw(key: int, subject: int) -> int:
    """63 random bits: output number `subject` of the SplitMix64 sequence that starts at `key`."""
    bits = np.uint64(key) + np.uint64(subject) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ bits >> np.uint64(31)) >> np.uint64(1))  # type: ignore[return-value]


@inlined
def below(bits: int, bound: int) -> int:
    return (bits >> 32) * bound >> 31


@inlined
def geometric(bits: int, scale: float) -> int:
    """Cycles up to and including the next success; `scale` is 1 / log(chance of failure)."""
    return 1 + int(min(np.log((bits + 1.0) * 2.0**-63) * scale, 2.0**50))
