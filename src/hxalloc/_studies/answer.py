"""What a comparison means for a whole program: one that computes as well as it sends."""

from dataclasses import asdict, dataclass
from typing import Any

from hxalloc._studies.verdict import TIE
from hxalloc._support.units import time_text

_LEAST_SHARE = 0.001


def share_saved(seconds: float, shorter: float) -> float:
    return max(1 - shorter / seconds, 0.0) if seconds else 0.0


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= _LEAST_SHARE else f"under {_LEAST_SHARE:.1%}"


@dataclass(frozen=True)
class Answer:
    """It prints as sentences. Times are means over the seeds, under noise if there was any."""

    placement: str
    """``row``, the first free nodes, or else the slowest of those compared."""
    seconds: float
    seconds_alone: float
    seconds_instant: float
    """If messages between nodes took no time."""
    under_noise: bool
    best: str | None
    """Or the fastest, if the best ties with `placement`. None if no other was run."""
    seconds_best: float
    lead: str
    """Of that one over `placement`: ``clear``, ``open`` or ``tie``."""

    @property
    def network_share(self) -> float:
        """Waiting for slower ranks does not count, nor do copies within a node."""
        return share_saved(self.seconds, self.seconds_instant)

    @property
    def saved_share(self) -> float:
        return share_saved(self.seconds, self.seconds_best)

    @property
    def hardly_matters(self) -> bool:
        return self.network_share < TIE

    def __str__(self) -> str:
        text = (
            f"Placed by {self.placement}, the program runs for {time_text(self.seconds)}"
            f"{' under noise' * self.under_noise}, and spends {_percent(self.network_share)} of "
            "that waiting for the network"
        )
        if self.under_noise:
            share = share_saved(self.seconds_alone, self.seconds_instant)
            text += f" (alone: {time_text(self.seconds_alone)} and {_percent(share)})"
        if self.hardly_matters:
            text = f"The network hardly matters. {text}. No choice of nodes can save more than that"
        is_said = self.best is None or (self.hardly_matters and self.lead == "tie")
        return f"{text}." if is_said else f"{text}. {self._saving}."

    @property
    def _saving(self) -> str:
        if self.saved_share < _LEAST_SHARE:
            return f"None of the other placements saves as much as {_LEAST_SHARE:.1%}"
        gain = time_text(self.seconds - self.seconds_best)
        saves = f"{self.best}, saves {_percent(self.saved_share)} of the whole ({gain})"
        if self.lead == "tie":
            return f"The fastest placement, {saves}, which counts as a tie"
        return f"The best placement, {saves}" + ", if more seeds bear it out" * (
            self.lead == "open"
        )

    def to_dict(self) -> dict[str, Any]:
        derived = ("network_share", "saved_share", "hardly_matters")
        return asdict(self) | {key: getattr(self, key) for key in derived} | {"text": str(self)}
