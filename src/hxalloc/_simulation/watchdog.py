"""Between slices of a run: has it failed or stopped making progress, and why?"""

import numpy as np

from hxalloc._errors import InputError, SimulationError
from hxalloc._plugins import label
from hxalloc._simulation.engine.state import MAX_HOPS, RAISED, Sim, Status, Waiting
from hxalloc._simulation.plan import NEVER, Plan
from hxalloc.routing import _MAX_OFFERS

_STARVED_PACKET_TIMES = 20_000


class Watchdog:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._delivered = np.zeros(len(plan.jobs), np.int64)
        self._stuck_since = np.full(len(plan.jobs), NEVER)

    def check(self, sim: Sim) -> None:
        cycle = int(sim.clock["tick"][0]) // sim.model.speedup
        self._check_routing(sim)
        self._check_deadlock(sim)
        self._check_dependencies(sim)
        self._check_starvation(sim, cycle)

    def _check_routing(self, sim: Sim) -> None:
        status, hop = sim.clock["status"][0], sim.hop[0]
        if status < Status.NEEDS_WIDE_LANES:
            return
        here, target = (tuple(hop[at][: hop["dimensions"]].tolist()) for at in ("here", "target"))
        offers = [
            tuple(offer) for offer in hop["_offers"][: min(hop["_offered"], _MAX_OFFERS)].tolist()
        ]
        if status == Status.TOO_MANY_HOPS:
            problem = f"has led a packet over {MAX_HOPS} hops; bound its deroutes"
        elif hop["_offered"] == RAISED:
            problem = "raised an exception; check its indices and divisions"
        elif status == Status.NO_CANDIDATE:
            problem = "offers no hop to another switch; every packet needs one"
        else:
            problem = (
                f"offers (dimension, to, class, penalty) = {offers!s:.200}. Keep to this "
                f"machine's coordinates, classes 0 to {sim.model.classes - 1} (`classes_per_hop` "
                f"of them at once), penalties from 0 to 10^9, and {_MAX_OFFERS} offers"
            )
        name = label(self._plan.scenario.routing)
        raise InputError(f"routing: at switch {here}, bound for {target}, {name} {problem}")

    def _check_deadlock(self, sim: Sim) -> None:
        clock, model = sim.clock[0], sim.model
        # Long enough for every output buffer to drain and every credit to come home.
        settled = model.horizon * (model.vcs * model.output_packets + 2)
        if sim.head_counts.any() and clock["tick"] - clock["last_grant_tick"] > settled:
            switch = tuple(self._plan.fabric.coordinates[sim.head_counts.argmax()].tolist())
            raise SimulationError(
                f"deadlock: none of the {clock['in_flight']:,} packets in the network has crossed "
                f"a switch since cycle {clock['last_grant_tick'] // model.speedup:,}; some wait at "
                f"switch {switch}. Routing {label(self._plan.scenario.routing)} lets channels wait "
                "for each other in a circle; give it classes that rise along every route"
            )

    def _check_dependencies(self, sim: Sim) -> None:
        plan, jobs = self._plan, sim.jobs
        quiet = (jobs["running_ranks"] > 0) & (jobs["injected"] == jobs["delivered"])
        for index in np.flatnonzero(quiet):
            job = plan.jobs[index]
            ranks = sim.ranks[job.endpoints]
            waits = ranks["waiting"] == Waiting.MESSAGE
            wakes = sim.links["wake_cycle"][sim.model.first_injection_link + job.endpoints] < NEVER
            if waits.sum() == jobs["running_ranks"][index] and not wakes.any():
                rank = int(waits.argmax())
                step = sim.instructions[ranks["instruction"][rank]]
                missing = step["count"] - sim.mailboxes[step["mailbox"]]
                raise SimulationError(
                    f"job {job.name!r} cannot progress: rank {rank} waits for {missing} more "
                    f"packet(s) from rank {step['peer'] - plan.first_ranks[index]}, and every "
                    "other rank waits or has ended. Match each receive with a send that does "
                    "not depend on it"
                )

    def _check_starvation(self, sim: Sim, cycle: int) -> None:
        """A deadlock in part of the network would otherwise hide behind endless traffic."""
        jobs, model = sim.jobs, sim.model
        moved = (jobs["delivered"] != self._delivered) | (jobs["delivered"] == jobs["injected"])
        self._delivered = jobs["delivered"].copy()
        self._stuck_since = np.where(moved, NEVER, np.minimum(self._stuck_since, cycle))
        patience = _STARVED_PACKET_TIMES * (model.flits + model.link_delay)
        for index in np.flatnonzero(
            (cycle - self._stuck_since > patience) & (jobs["endless"] == 0)
        ):
            raise SimulationError(
                f"job {self._plan.jobs[index].name!r} cannot progress: none of its packets has "
                f"arrived for {patience:,} cycles. Other traffic starves it or the routing "
                "deadlocks; lower the other jobs' load, or use fabric_partitioning"
            )
