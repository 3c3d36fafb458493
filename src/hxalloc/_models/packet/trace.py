"""A run's trace as CSV: a row for each link that a packet crosses, in order of time."""

from typing import TextIO

import numpy as np

from hxalloc._models.packet.engine.state import State
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._support.arrays import Array, Ints

COLUMNS = (
    *("packet", "job", "source", "target", "hop"),
    *("from_switch", "port", "to_switch", "vc", "cycle"),
)


class TraceWriter:
    """Packets are numbered in the order of their injection."""

    def __init__(self, plan: PacketPlan, file: TextIO) -> None:
        self._plan, self._file, self._injected = plan, file, 0
        # Of the packets in flight, in ascending order:
        self._keys, self._numbers = np.empty((2, 0), np.int64)
        file.seek(0)
        file.truncate()
        print(*COLUMNS, sep=",", file=file)

    def flush(self, state: State) -> None:
        import pandas as pd

        plan, slots = self._plan, self._plan.slots
        departures = state.departures[: state.clock["departures"][0]]
        state.clock["departures"] = 0
        rows = departures[np.lexsort((departures["link"], departures["cycle"]))]
        link, rank = rows["link"].astype(np.int64), rows["rank"].astype(np.int64)
        source, reached = plan.endpoints[rank], slots.peers[link]
        enters, leaves = link >= slots.first_injection_link, reached < 0
        switch, port = np.divmod(link, slots.ports)
        columns = (
            self._number(rows["born"] * plan.fabric.endpoints + source, enters, leaves),
            plan.first_ranks.searchsorted(rank, side="right") - 1,
            source,
            rows["target"],
            rows["hops"] + leaves,
            pd.arrays.IntegerArray(switch, enters),
            pd.arrays.IntegerArray(port, enters | leaves),
            pd.arrays.IntegerArray(reached, leaves),
            rows["vc"],
            rows["cycle"],
        )
        table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
        table.to_csv(self._file, header=False, index=False, lineterminator="\n")

    def _number(self, keys: Ints, enters: Array, leaves: Array) -> Ints:
        """A node injects one packet at a time, so the cycle and the node make a rising key."""
        new = self._injected + np.arange(enters.sum())
        self._injected += len(new)
        known, numbers = np.append(self._keys, keys[enters]), np.append(self._numbers, new)
        found = known.searchsorted(keys)
        self._keys, self._numbers = (np.delete(each, found[leaves]) for each in (known, numbers))
        return numbers[found]
