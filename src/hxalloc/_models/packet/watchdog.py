"""Between slices of a run: has it failed or stopped making progress, and why?"""

import numpy as np

from hxalloc._models.dependencies import instruction_numbers
from hxalloc._models.hop import routing_error
from hxalloc._models.packet.constants import NEVER
from hxalloc._models.packet.engine.records import Status, Waiting
from hxalloc._models.packet.engine.state import Sim
from hxalloc._models.packet.plan import PacketPlan
from hxalloc._network.links import switch_text
from hxalloc._support.errors import InputError, SimulationError
from hxalloc._support.plugins import label
from hxalloc._workloads.recorded.goal import Action, Schedule
from hxalloc._workloads.steps import Op

_STARVED_PACKET_TIMES = 20_000


class Watchdog:
    def __init__(self, plan: PacketPlan) -> None:
        self._plan = plan
        self._delivered, self._stuck_since = 0, NEVER

    def check(self, sim: Sim) -> None:
        cycle = int(sim.state.clock["tick"][0]) // sim.model.speedup
        self._check_routing(sim)
        self._check_deadlock(sim)
        self._check_dependencies(sim)
        self._check_starvation(sim, cycle)

    def _check_routing(self, sim: Sim) -> None:
        if (status := sim.state.clock["status"][0]) >= Status.NEEDS_WIDE_LANES:
            raise routing_error(self._plan, sim.scratch.hop[0], status)

    def _switch(self, switch: int) -> str:
        return switch_text(self._plan.fabric.switch_address(switch))

    def _check_deadlock(self, sim: Sim) -> None:
        clock, model = sim.state.clock[0], sim.model
        if clock["status"] == Status.NEEDS_HEADS:
            return  # halfway through a tick, before the heads have had their chance
        # Long enough for every output buffer to drain and every credit to come home.
        settled = model.horizon * (model.vcs * model.output_packets + 2)
        if clock["tick"] - clock["last_grant_tick"] > settled and sim.state.block_offers.any():
            switch = self._switch(int(sim.state.block_offers.argmax()) // model.blocks)
            raise SimulationError(
                f"deadlock: none of the {clock['in_flight']:,} packets in the network has crossed "
                f"a switch since cycle {clock['last_grant_tick'] // model.speedup:,}; some wait at "
                f"switch {switch}. Routing {label(self._plan.machine.routing)} lets channels wait "
                "for each other in a circle; give it classes that rise along every route"
            )

    def _check_dependencies(self, sim: Sim) -> None:
        plan, jobs = self._plan, sim.state.jobs
        quiet = (jobs["running_ranks"] > 0) & (jobs["injected"] == jobs["delivered"])
        for index in np.flatnonzero(quiet).tolist():
            job = plan.jobs[index]
            ranks = sim.state.ranks[plan.ranks_of(index)]
            waits = ranks["waiting"] == Waiting.MESSAGE
            wakes = sim.state.interfaces["wake_cycle"][job.endpoints] < NEVER
            if waits.sum() == jobs["running_ranks"][index] and not wakes.any():
                if job.script.schedule is not None:
                    raise self._unmatched_receive(sim, index, job.script.schedule)
                ops = sim.tables.instructions["op"][ranks["instruction"]]
                rank = int((waits & (ops == Op.RECEIVE)).argmax())
                step = sim.tables.instructions[ranks["instruction"][rank]]
                missing = step["count"] - sim.state.mailboxes[step["mailbox"]]
                raise job.stuck(rank, missing, step["peer"] - plan.first_ranks[index])

    def _unmatched_receive(self, sim: Sim, job: int, schedule: Schedule) -> InputError:
        plan = self._plan
        numbers = instruction_numbers(schedule, plan.program.starts[plan.first_ranks[job]])
        progress = sim.state.progress[numbers]
        is_posted = (schedule.kind == Action.RECEIVE) & (progress["needs"] == 0)
        stuck = int((is_posted & (progress["partner"] < 0)).argmax())
        return schedule.unmatched(stuck)

    def _check_starvation(self, sim: Sim, cycle: int) -> None:
        """A deadlock in part of the network would otherwise hide behind endless traffic.

        While any finite job moves, another may only be queueing behind it.
        """
        is_finite, model = ~sim.tables.jobs["endless"], sim.model
        jobs = sim.state.jobs[is_finite]
        delivered, in_flight = int(jobs["delivered"].sum()), jobs["injected"] - jobs["delivered"]
        has_moved = delivered != self._delivered or not in_flight.any()
        self._delivered = delivered
        self._stuck_since = NEVER if has_moved else min(self._stuck_since, cycle)
        # Every packet in the network may be ahead of theirs, on one link.
        packet_times = _STARVED_PACKET_TIMES + 2 * int(sim.state.clock["in_flight"][0])
        patience = packet_times * (model.flits + model.link_delay)
        if cycle - self._stuck_since > patience and not is_finite.all():
            job = self._plan.jobs[np.flatnonzero(is_finite)[in_flight.argmax()]]
            raise SimulationError(
                f"job {job.name!r} cannot progress: none of its packets has "
                f"arrived for {patience:,} cycles. Other traffic starves it or the routing "
                "deadlocks; lower the other jobs' load, or use fabric_partitioning"
            )
