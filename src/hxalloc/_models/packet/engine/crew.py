"""How threads share a run: the engine's outermost loop.

A step is one half of a tick, in every region. A thread claims its own region first, and then any
that is still unclaimed, so a thread that the system has put aside seldom holds the others up.
Whoever ends a step's last region closes the step, and opens the next.
"""

from hxalloc._models.compiled.jit import inlined
from hxalloc._models.packet.engine import atomics
from hxalloc._models.packet.engine.loop import run_half
from hxalloc._models.packet.engine.post import sim_of
from hxalloc._models.packet.engine.state import Sim
from hxalloc._models.packet.engine.steps import close_step

# The words of `State.claims`, each on a cache line of its own:
LINE = 8
OPEN_STEP = 0
UNFINISHED = LINE  # regions of that step
FIRST_CLAIM = 2 * LINE  # and one for each region: the next step that it may take

PAUSED = -1
_SPINS_PER_YIELD = 2000  # about a microsecond


@inlined
def advance(sim: Sim, work: int) -> None:
    """Run until some region's status changes, or one has handled about `work` events."""
    claims, regions = sim.state.claims, sim.model.regions
    step = atomics.read(claims, OPEN_STEP)
    while step != PAUSED:
        region = sim.model.region
        for _ in range(regions):
            if _claim(sim, region, step):
                run_half(sim_of(sim, region), step & 1)
                if regions == 1 or atomics.count_down(claims, UNFINISHED) == 0:
                    goes_on = close_step(sim, step & 1, work)
                    atomics.publish(claims, UNFINISHED, regions)
                    atomics.publish(claims, OPEN_STEP, step + 1 if goes_on else PAUSED)
            region = region + 1 if region + 1 < regions else 0
        step = _await_step_after(sim, step)


@inlined
def _claim(sim: Sim, region: int, step: int) -> bool:
    claims, word = sim.state.claims, FIRST_CLAIM + region * LINE
    if sim.model.regions == 1:
        atomics.publish(claims, word, step + 1)
        return True
    return bool(atomics.read(claims, word) == step and atomics.step_from(claims, word, step))


@inlined
def _await_step_after(sim: Sim, step: int) -> int:
    while True:
        for _ in range(_SPINS_PER_YIELD):
            found = int(atomics.read(sim.state.claims, OPEN_STEP))
            if found != step:
                return found
        atomics.yield_core()
