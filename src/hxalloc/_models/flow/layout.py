"""The engine's arrays as they stand before a run, and more room for those that grow."""

from math import inf

import numpy as np

from hxalloc._models.flow.engine import state
from hxalloc._models.flow.engine.measures import SAMPLES
from hxalloc._models.flow.engine.routes import MOST_SHORTEST
from hxalloc._models.flow.engine.state import FIRST_STRAND, LOCAL_ROUTE, Constants, Stage, World
from hxalloc._models.flow.plan import MAX_FLOWS, FlowPlan
from hxalloc._models.hop import MAX_HOPS
from hxalloc._network.hyperx import HyperX
from hxalloc._network.routings import endpoints_read
from hxalloc._support.arrays import Array
from hxalloc._support.errors import InputError
from hxalloc._support.memory import check_fits
from hxalloc._workloads.steps import NONE, Op

LEEWAY = 0.01
_FIRST_MESSAGES, _FIRST_ROUTES = 1 << 12, 1 << 12
_LINKS_PER_PATH = 4
_KEPT_PATHS = 1 << 22
"""With more, the routes that no flow uses are forgotten."""
_MOST_HOLDS = 1 << 23
"""Links times jobs. With more, a job's limit names no links."""


def build_world(plan: FlowPlan, routing: int, hop: Array, links: bool, leeway: float) -> World:
    fabric, program, routed = plan.fabric, plan.program, plan.channels.routing
    ports, ranks, strands = fabric.peers.shape[1], _ranks(plan), _strands(plan)
    speeds, copying = plan.wiring.speeds, plan.host.local_speeds(plan.places_in_nodes[1])
    if plan.places_in_nodes[0].any() and copying.max() < inf:
        ranks["local_out"] = len(speeds) + 2 * np.arange(len(ranks))
        speeds = np.append(speeds, copying.repeat(2))
    table = np.zeros(len(speeds), state.LINK)
    table["speed"] = speeds
    coordinates, dimensions = np.zeros(1, np.int64), np.full(ports, -1)
    if isinstance(fabric, HyperX):
        coordinates = fabric.coordinates(np.arange(fabric.switches)).ravel()
        dimensions = fabric.port_dimensions
    numbers, holds = np.empty(0, np.int32), len(plan.wiring.speeds) * len(plan.jobs)
    world = World(
        constants=Constants(
            plan.seed,
            ports,
            fabric.peers.size,
            fabric.endpoints,
            int(ranks["adapters"].max(initial=1)),
            plan.host.figures.eager_bytes,
            routing,
            endpoints_read(routed),
            bool(routed.reads_occupancy),
            plan.is_instant,
        ),
        clock=_clock(plan, leeway),
        jobs=_jobs(plan, ranks, strands),
        ranks=ranks,
        strands=strands,
        tasks=program.tasks.view(np.uint8).copy().view(program.tasks.dtype),
        members=plan.script.members,
        exchanges=plan.script.exchanges,
        terms=program.terms,
        first_edges=program.dependencies.first_edges,
        edges=program.dependencies.edges,
        resources=_queues(program.dependencies.queues + len(ranks), state.QUEUE),
        mailboxes=_queues(program.mailboxes, state.MAILBOX),
        meetings=np.zeros(len(plan.script.members), state.MEETING),
        messages=np.empty(0, state.MESSAGE),
        timers=_first_timers(plan, strands),
        links=table,
        delays=np.pad(plan.wiring.delays, (0, len(speeds) - len(plan.wiring.speeds))),
        adapters=plan.wiring.from_adapters(plan.machine.adapters.endpoints),
        endpoint_switches=fabric.switch_of(np.arange(fabric.endpoints)),
        peers=np.array(fabric.peers).ravel(),
        coordinates=coordinates,
        port_dimensions=dimensions,
        flows=np.empty(0, state.FLOW),
        finishes=np.zeros(1, state.EVENT),
        routes=np.empty(0, state.ROUTE),
        route_slots=numbers,
        paths=np.zeros(1, state.PATH),
        path_links=numbers,
        hop=hop,
        travellers=np.zeros(MOST_SHORTEST + 1, state.TRAVELLER),
        trail=np.zeros(MAX_HOPS + 2, np.int32),
        choices=np.zeros(ports, np.int64),
        penalties=np.zeros(ports, np.int64),
        busy_routes=numbers,
        listed_routes=numbers,
        busy_links=np.empty(len(table), np.int32),
        entries=np.empty(0, state.ENTRY),
        levels=np.empty(len(table), state.LEVEL),
        hungry=numbers,
        link_bytes=np.zeros(len(table) * len(plan.jobs) * links),
        samples=_grown(np.zeros(2, state.SAMPLE), SAMPLES),
        holds=np.zeros(holds * (holds <= _MOST_HOLDS), state.HOLD),
        spans=np.empty(0, state.TASK_SPAN),
    )
    return with_more_routes(with_more_messages(world))


def _queues(count: int, kind: np.dtype[np.void]) -> Array:
    return np.full(count * kind.itemsize // 4, NONE, np.int32).view(kind)


def _clock(plan: FlowPlan, leeway: float) -> Array:
    clock = np.zeros(1, state.CLOCK)
    clock["until"] = clock["deadline"] = inf
    clock["leeway"] = clock["least_leeway"] = leeway
    clock["slowness"] = clock["routes"] = clock["paths"] = 1
    clock["free_message"], clock["samples"] = NONE, 2
    finite = [len(job.endpoints) > 0 for job in plan.jobs if job.script.load is None]
    clock["open_jobs"] = sum(finite) if finite else -1
    return clock


def _jobs(plan: FlowPlan, ranks: Array, strands: Array) -> Array:
    jobs, living = np.zeros(len(plan.jobs), state.JOB), strands["stage"] != Stage.ENDED
    jobs["open"] = np.bincount(ranks["job"][strands["rank"][living]], minlength=len(jobs))
    jobs["open"] += [load is not None for load in plan.loads]
    jobs["start_time"] = np.multiply(plan.starts, plan.units.cycle_seconds)
    return jobs


def _ranks(plan: FlowPlan) -> Array:
    ranks = np.zeros(len(plan.endpoints), state.RANK)
    ranks["job"], ranks["node"], ranks["ceiling"] = plan.rank_jobs, plan.endpoints, plan.ceilings
    ranks["first_adapter"], ranks["adapters"] = plan.rank_adapters
    ranks["local_out"] = NONE
    return ranks


def _strands(plan: FlowPlan) -> Array:
    """One for each rank and then, if any job has a schedule, one for each task."""
    program, count = plan.program, len(plan.endpoints)
    graph, steps = program.dependencies, program.steps
    strands = np.zeros(count + len(graph.operations), state.STRAND)
    strands["turn"] = strands["resource"] = strands["task"] = NONE
    own, others = strands[:count], strands[count:]
    own["rank"], own["position"] = np.arange(count), program.starts
    own["stop"] = np.append(program.starts[1:], len(steps)) - 1
    if len(others):
        own["stop"] = np.where(plan.follow_schedules, own["position"], own["stop"])
        others["rank"], others["needs"] = steps["rank"], graph.operations["needs"]
        others["position"], others["stop"] = np.arange(len(steps)), np.arange(len(steps)) + 1
        is_operation = plan.follow_schedules[steps["rank"]] & (steps["op"] != Op.END)
        others["stage"] = np.where(is_operation, Stage.NEW, Stage.ENDED)
        others["resource"] = np.select(
            [steps["op"] == Op.COMPUTE, steps["op"] == Op.SEND],
            [graph.operations["queue"], graph.queues + steps["rank"]],
            NONE,
        )
    return strands


def _first_timers(plan: FlowPlan, strands: Array) -> Array:
    """Sorted, they are a heap already."""
    ready = np.flatnonzero((strands["stage"] != Stage.ENDED) & (strands["needs"] == 0))
    starts = np.take(plan.starts, plan.rank_jobs[strands["rank"][ready]]) * plan.units.cycle_seconds
    timers, order = np.zeros(1 + len(ready), state.EVENT), starts.argsort(kind="stable")
    timers["time"][1:] = starts[order]
    timers["subject"] = np.append(len(ready), FIRST_STRAND + ready[order])
    return timers


def _grown(old: Array, size: int) -> Array:
    """Pages that are never touched take no memory."""
    new = np.empty(size * old.itemsize, np.uint8)
    new[: old.nbytes] = old.view(np.uint8)
    return new.view(old.dtype)


def with_more_messages(world: World) -> World:
    size = max(4 * len(world.messages), 2 * len(world.ranks), _FIRST_MESSAGES)
    remedy = "let senders wait for their receivers, or use fewer ranks"
    if len(world.messages) > MAX_FLOWS:
        raise InputError(f"jobs: over {MAX_FLOWS:,} messages are under way or unread; {remedy}")
    check_fits(2 * (world.messages.nbytes + world.flows.nbytes), "jobs: this traffic", remedy)
    flows = 2 * size * world.constants.stripes
    return world._replace(
        messages=_grown(world.messages, size),
        timers=_grown(world.timers, size + len(world.strands) + 2),
        flows=_grown(world.flows, flows),
        finishes=_grown(world.finishes, flows + 2),
        hungry=np.empty(flows + 1, np.int32),
        entries=np.empty(2 * flows + len(world.path_links), state.ENTRY),
    )


def with_more_routes(world: World) -> World:
    """Routes are found again as they are needed, so all are forgotten."""
    clock, flows = world.clock[0], world.flows[: world.clock["flows"][0]]
    is_crowded = (
        clock["paths"] < _KEPT_PATHS
        or 4 * clock["busy_routes"] + np.sum(flows["route"] == NONE) > clock["routes"]
    )

    def size(array: Array, used: int, least: int) -> int:
        return max(len(array) * (4 if is_crowded and 2 * used > len(array) else 1), least)

    routes = size(world.routes, clock["routes"], _FIRST_ROUTES)
    paths = size(world.paths, clock["paths"], 8 * _FIRST_ROUTES)
    spare = MOST_SHORTEST * MAX_HOPS
    links = size(world.path_links, clock["path_links"] + spare, _LINKS_PER_PATH * paths + 2 * spare)
    check_fits(paths * state.PATH.itemsize + 12 * links, "jobs: this traffic", "use fewer ranks")
    flows["route"][flows["route"] != LOCAL_ROUTE] = NONE
    clock["routes"], clock["paths"], clock["path_links"] = LOCAL_ROUTE + 1, 1, 0
    table = np.zeros(routes, state.ROUTE)
    table["counts"][LOCAL_ROUTE, 0] = table["tiers"][LOCAL_ROUTE] = 1  # one path, without cables
    return world._replace(
        routes=table,
        route_slots=np.zeros(2 * routes, np.int32),
        paths=_grown(world.paths[:1], paths),
        path_links=np.empty(links, np.int32),
        busy_routes=np.empty(routes, np.int32),
        listed_routes=np.empty(routes, np.int32),
        entries=np.empty(2 * len(world.flows) + links, state.ENTRY),
    )
