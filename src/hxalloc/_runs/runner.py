"""Run many scenarios on any executor: longest first, each stored as soon as it ends."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from time import thread_time
from typing import Any

from hxalloc._models.link_use import LinkLoads
from hxalloc._models.run import Progress
from hxalloc._network.routings import ENGINES
from hxalloc._runs.executors import executor_for
from hxalloc._runs.identity import Identifier, Identity, file_digest, release
from hxalloc._runs.store import Run, Store
from hxalloc._scenarios.schema import Scenario
from hxalloc._scenarios.simulate import plan_scenario, prepare_engine, simulate
from hxalloc._support.errors import InputError, SimulationError
from hxalloc._support.reads import watching

_SECONDS_BETWEEN_UPDATES = 0.1
_CANCELLED = "the executor dropped the run, as when a cluster shuts down; start again to resume"


@dataclass(frozen=True)
class Outcome:
    """A scenario with either its run or the error that stopped it."""

    scenario: Scenario
    key: str
    run: Run | None = None
    error: BaseException | None = None
    reused: bool = False

    @property
    def problem(self) -> str:
        """The error in words; empty if there is none."""
        if self.error is None or isinstance(self.error, InputError | SimulationError):
            return str(self.error or "")
        return f"{type(self.error).__name__}: {self.error}"

    def unwrap(self) -> Run:
        """The run; raises its error if it failed."""
        if self.run is None:
            raise self.error or SimulationError("the run did not end")
        return self.run


def run_all(
    scenarios: Iterable[Scenario | Mapping[str, Any]],
    *,
    store: Path | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    links: bool = False,
    progress: Progress | None = None,
) -> list[Outcome]:
    """One outcome for each scenario, in the order given. Equal scenarios run once.

    Runs found in the folder `store` are reused and new ones are added to it. Without an
    `executor` or a Dask `scheduler`, `workers` threads do the work; by default, one for each core.
    """
    parsed = (each if isinstance(each, Scenario) else Scenario.parse(each) for each in scenarios)
    identities = list(map(Identifier().identify, map(_with_tables, parsed)))
    with executor_for(executor, scheduler, workers) as pool:
        batch = _Batch(
            None if store is None else Store(store), links, progress or (lambda *_: None)
        )
        for identity in {each.key: each for each in identities}.values():
            batch.add(identity)
        batch.run_on(pool)
    return [batch.outcomes[identity.key] for identity in identities]


def _with_tables(scenario: Scenario) -> Scenario:
    """New tables are made here, so that they are part of a run's key and no worker needs OpenSM."""
    if scenario.faults or scenario.routing in ("tables", *ENGINES):
        with suppress(InputError):  # the run reports it
            if (machine := scenario.build_machine()).tables:
                applied: dict[str, Any] = {"topology": None, "fail": (), "slow": {}}
                return scenario.model_copy(update={"machine": machine, **applied})
    return scenario


def run_one(
    scenario: Scenario,
    version: str,
    files: Mapping[Path, str],
    code: list[str],
    links: bool,
    progress: Progress | None,
) -> Run:
    """What a worker does. It makes sure that it ran the code which the run's key stands for."""
    if version != release():
        raise SimulationError(f"a worker has hxalloc {release()}; install {version} there")
    started = thread_time()
    with watching(code) as reads:
        result = simulate(scenario, links=links, progress=progress)
    for path, digest in files.items():
        if file_digest(path) != digest:
            raise SimulationError(f"{path} changed while the study ran; run it again")
    cables, nodes = result.links, result.node_links
    loads = LinkLoads.of(cables, nodes) if cables and nodes else None
    return Run(result.without_links(), loads, round(thread_time() - started, 3), reads)


def _unsearched(scenario: Scenario) -> Scenario:
    """Much the same work, without the mappings that may be as costly as the run itself."""
    linear = {"mapping": "linear"}
    jobs = tuple(
        job if isinstance(job.mapping, tuple) else job.model_copy(update=linear)
        for job in scenario.jobs
    )
    return scenario.model_copy(update={"jobs": jobs})


class _Batch:
    def __init__(self, store: Store | None, links: bool, progress: Progress) -> None:
        self._store, self._links, self._progress = store, links, progress
        self.outcomes: dict[str, Outcome] = {}
        self._identities: dict[str, Identity] = {}
        self._work: dict[str, float] = {}
        self._estimates: dict[int, float] = {}
        self._models: set[str] = set()
        self._work_done = 0.0
        self._under_way: dict[str, float] = {}
        self._futures: dict[Future[Run], str] = {}
        self._ended: SimpleQueue[Future[Run]] = SimpleQueue()
        self._stopped = False

    def add(self, identity: Identity) -> None:
        key, scenario = identity.key, identity.scenario
        stored = None if self._store is None else self._store.load(key)
        self.outcomes[key] = Outcome(scenario, key, stored, reused=stored is not None)
        self._identities[key] = identity
        if stored is None:
            try:
                self._work[key] = self._estimate(identity)
            except InputError as error:  # the run would refuse it too
                self.outcomes[key] = Outcome(scenario, key, error=error)

    def _estimate(self, identity: Identity) -> float:
        """All workers wait for this, so one plan stands for all the runs like it."""
        if identity.likeness not in self._estimates:
            with watching(identity.digests):
                plan = plan_scenario(_unsearched(identity.scenario))
            self._estimates[identity.likeness] = max(plan.work, 1.0)
            self._models.add(plan.model)
        return self._estimates[identity.likeness]

    def run_on(self, executor: Executor) -> None:
        if not self._work:
            return
        for model in sorted(self._models):
            prepare_engine(model)
        total = sum(self._work.values())
        self._progress(0, total)
        try:
            for key in sorted(self._work, key=self._work.__getitem__, reverse=True):
                self._submit(executor, key)
                self._collect(0, total)
            while self._futures:
                self._collect(_SECONDS_BETWEEN_UPDATES, total)
            self._progress(total, total)
        finally:
            self._stop()

    def _submit(self, executor: Executor, key: str) -> None:
        # Only a thread can tell us how far it is, and be stopped half-way.
        hook = partial(self._advance, key) if type(executor) is ThreadPoolExecutor else None
        identity = self._identities[key]
        task = identity.scenario, release(), identity.files, identity.digests, self._links, hook
        future = executor.submit(run_one, *task)
        self._futures[future] = key
        future.add_done_callback(self._ended.put)

    def _advance(self, key: str, done: float, total: float) -> None:
        if self._stopped:
            raise SimulationError("stopped")
        self._under_way[key] = self._work[key] * done / total

    def _collect(self, patience: float, total: float) -> None:
        with suppress(Empty):
            self._record(self._ended.get(timeout=patience))
            while True:
                self._record(self._ended.get_nowait())
        self._progress(min(self._work_done + sum(self._under_way.copy().values()), total), total)

    def _record(self, future: Future[Run]) -> None:
        key = self._futures[future]
        error = SimulationError(_CANCELLED) if future.cancelled() else future.exception()
        run = future.result() if error is None else None
        if run is not None and self._store is not None:
            self._store.save(self._identities[key], run)
        self.outcomes[key] = replace(self.outcomes[key], run=run, error=error)
        self._under_way.pop(key, None)
        self._work_done += self._work[key]
        del self._futures[future]

    def _stop(self) -> None:
        """Drop what has not ended, and keep what has."""
        self._stopped = True
        for future in [future for future in self._futures if not future.cancel()]:
            if future.done():
                with suppress(OSError):
                    self._record(future)
