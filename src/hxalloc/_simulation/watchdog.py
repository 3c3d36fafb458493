"""Between slices of a run: has it failed or stopped making progress, and why?"""

import numpy as np

from hxalloc._errors import InputError, SimulationError
from hxalloc._plugins import label
from hxalloc._simulation.constants import NEVER
from hxalloc._simulation.dependencies import instruction_numbers
from hxalloc._simulation.engine.records import Status, Waiting
from hxalloc._simulation.engine.state import MAX_HOPS, RAISED, Record, Sim
from hxalloc._simulation.plan import Plan
from hxalloc._simulation.result import switch_text
from hxalloc._workloads.pattern import Op
from hxalloc._workloads.recorded.goal import Action, Schedule
from hxalloc.routing import _MAX_OFFERS

_STARVED_PACKET_TIMES = 20_000


def _offers(hop: Record) -> str:
    if hop["_off_grid"][0]:
        return f"(dimension, to, class, penalty) = {tuple(hop['_off_grid'][1:].tolist())}"
    offers = hop["_offers"][: min(hop["_offered"], _MAX_OFFERS)].tolist()
    return f"(first port, class, penalty) = {[(first, *rest) for first, _, *rest in offers]}"


class Watchdog:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._delivered, self._stuck_since = 0, NEVER

    def check(self, sim: Sim) -> None:
        cycle = int(sim.state.clock["tick"][0]) // sim.model.speedup
        self._check_routing(sim)
        self._check_deadlock(sim)
        self._check_dependencies(sim)
        self._check_starvation(sim, cycle)

    def _check_routing(self, sim: Sim) -> None:
        status, hop = sim.state.clock["status"][0], sim.scratch.hop[0]
        if status < Status.NEEDS_WIDE_LANES:
            return
        if status == Status.TOO_MANY_HOPS:
            problem = f"has led a packet over {MAX_HOPS} hops; bound its deroutes"
        elif hop["_offered"] == RAISED:
            problem = "raised an exception; check its indices and divisions"
        elif status == Status.NO_CANDIDATE or (hop["_off_grid"][0] and not hop["dimensions"]):
            problem = "offers no hop over a live cable; every packet needs one"
            if not hop["_on_grid"]:
                problem += (
                    f". Coordinates do not tell the way on {self._plan.fabric}; there, write it "
                    "with offer_shortest or offer_port, or choose from: min, omni-war, dor, "
                    "valiant, ugal"
                )
        else:
            problem = (
                f"offers {_offers(hop):.200}. Keep to this machine's ports and coordinates, "
                f"classes 0 to {sim.model.classes - 1} (`classes_per_hop` of them at once), "
                f"penalties from 0 to 10^9, and {_MAX_OFFERS} offers"
            )
        here, target = (self._switch(hop[key]) for key in ("switch", "target_switch"))
        name = label(self._plan.machine.routing)
        raise InputError(f"routing: at switch {here}, bound for {target}, {name} {problem}")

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
                raise SimulationError(
                    f"job {job.name!r} cannot progress: rank {rank} waits for {missing} more "
                    f"packet(s) from rank {step['peer'] - plan.first_ranks[index]}, and every "
                    "other rank waits or has ended. Match each receive with a send that does "
                    "not depend on it"
                )

    def _unmatched_receive(self, sim: Sim, job: int, schedule: Schedule) -> InputError:
        plan = self._plan
        numbers = instruction_numbers(schedule, plan.program.starts[plan.first_ranks[job]])
        progress = sim.state.progress[numbers]
        is_posted = (schedule.kind == Action.RECEIVE) & (progress["needs"] == 0)
        stuck = int((is_posted & (progress["partner"] < 0)).argmax())
        return InputError(
            f"{schedule.path}: line {schedule.line[stuck]}: nothing matches this receive of rank "
            f"{schedule.rank[stuck]}, and every other rank waits or has ended. Give it a send "
            "that does not depend on it"
        )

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
