"""Numbers that are compiled into the engine."""

BLOCK = 16
"""So many ports are weighed at once."""
NEVER = 1 << 52
"""Later than any cycle, yet small enough to be multiplied by the number of VCs."""
CROSSBAR_TICKS = 2
"""From a flit leaving its input buffer to its reaching the output buffer."""
CHANCES = 1 << 30
"""What the shares of a DRAW add up to."""
