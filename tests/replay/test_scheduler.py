"""The scheduler, against schedules worked out here and against a naive EASY."""

from itertools import combinations
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hxalloc._runs.scheduler import LoggedJob, Queue, schedule


def jobs_of(rows):
    """Rows are (submit, nodes, run time, estimate), in order of submission."""
    return [LoggedJob(str(i), at, run, due, nodes) for i, (at, nodes, run, due) in enumerate(rows)]


def run(jobs, nodes):
    return list(schedule(jobs, np.ones(nodes, bool)))


def start_times(rows, nodes):
    return [start.time for start in sorted(run(jobs_of(rows), nodes), key=lambda s: s.job)]


WORKED = {
    "jobs start in order": ([(0, 8, 10, 10), (1, 8, 10, 10), (2, 8, 10, 10)], [0, 10, 20]),
    "a job that ends just by the reservation passes": (
        [(0, 6, 100, 100), (1, 8, 10, 10), (2, 2, 98, 98)],
        [0, 100, 2],
    ),
    "one second more and it waits": (
        [(0, 6, 100, 100), (1, 8, 10, 10), (2, 2, 99, 99)],
        [0, 100, 110],
    ),
    "the request counts, not the run time": (
        [(0, 6, 100, 100), (1, 8, 10, 10), (2, 2, 5, 500)],
        [0, 100, 110],
    ),
    "long jobs pass on the extra nodes, until none is left": (
        [(0, 4, 100, 100), (1, 6, 10, 10), (2, 2, 500, 500), (2, 2, 500, 500)],
        [0, 100, 2, 110],
    ),
    "a short job does not use up the extra nodes": (
        [(0, 4, 100, 100), (1, 6, 10, 10), (2, 2, 50, 50), (2, 2, 500, 500)],
        [0, 100, 2, 2],
    ),
    "all that end at the reservation add extra nodes": (
        [(0, 3, 100, 100), (0, 3, 100, 100), (1, 5, 10, 10), (2, 2, 500, 500)],
        [0, 0, 100, 2],
    ),
    "an early end brings the head forward": ([(0, 8, 10, 100), (1, 8, 10, 10)], [0, 10]),
    "only the first in the queue is protected": (
        [(0, 6, 100, 100), (1, 6, 10, 10), (2, 8, 10, 10), (3, 2, 500, 500)],
        [0, 100, 503, 3],
    ),
    "a job of no length waits its turn and holds nothing": (
        [(0, 8, 10, 10), (1, 8, 0, 60), (2, 8, 5, 5)],
        [0, 10, 10],
    ),
}


@pytest.mark.parametrize("rows, expected", WORKED.values(), ids=WORKED)
def test_worked_schedule_on_eight_nodes(rows, expected):
    assert start_times(rows, 8) == expected


def naive_easy(jobs, nodes):
    """EASY as textbooks give it, by counting nodes, one second at a time."""
    starts, now = {}, 0
    while len(starts) < len(jobs):
        queue = [job for job in jobs if job.submit <= now and job not in starts]
        shadow = None
        for job in queue:
            running = [other for other, at in starts.items() if at + other.run_time > now]
            free = nodes - sum(other.nodes for other in running)
            if shadow is None and job.nodes > free:
                ends = [(starts[other] + other.estimate, other.nodes) for other in running]
                free_at = {end: free + sum(n for e, n in ends if e <= end) for end, _ in ends}
                shadow = min(end for end, count in free_at.items() if count >= job.nodes)
                extra = free_at[shadow] - job.nodes
            elif shadow is None or (job.nodes <= free and now + job.estimate <= shadow):
                starts[job] = now
            elif job.nodes <= min(free, extra):
                starts[job] = now
                extra -= job.nodes if job.run_time else 0
        now += 1
    return [starts[job] for job in jobs]


@st.composite
def logs(draw, exact=False):
    row = st.tuples(
        st.integers(0, 40),
        st.one_of(st.integers(1, 6), st.integers(1, 18)),
        st.integers(0, 30),
        st.just(0) if exact else st.integers(0, 20),
    )
    rows = sorted(draw(st.lists(row, min_size=8, max_size=30)), key=lambda row: row[0])
    return [(at, nodes, length, length + slack) for at, nodes, length, slack in rows]


@settings(max_examples=150)
@given(logs())
def test_matches_the_naive_scheduler(rows):
    assert start_times(rows, 18) == naive_easy(jobs_of(rows), 18)


@given(logs())
def test_every_job_runs_once_and_no_node_has_two(rows):
    jobs = jobs_of(rows)
    starts = run(jobs, 18)
    assert sorted(start.job for start in starts) == list(range(len(jobs)))
    for start in starts:
        assert start.time >= jobs[start.job].submit
        assert len(set(start.endpoints)) == jobs[start.job].nodes
    for earlier, later in combinations(starts, 2):
        assert earlier.time <= later.time
        if later.time < earlier.time + jobs[earlier.job].run_time:
            assert set(earlier.endpoints).isdisjoint(later.endpoints)


@settings(max_examples=100)
@given(st.one_of(logs(), logs(exact=True)))
def test_backfill_never_delays_the_first_job_in_the_queue(rows):
    """Whenever a job is passed, it still starts by the time that it was due before."""
    jobs = jobs_of(rows)
    starts = run(jobs, 18)
    for count, passing in enumerate(starts):
        head = min(starts[count:], key=lambda start: start.job)
        if head is passing:
            continue
        due = np.full(18, -inf)
        for start in starts[:count]:
            if start.time + jobs[start.job].run_time > passing.time:
                due[start.endpoints] = start.time + jobs[start.job].estimate
        job, time = jobs[head.job], passing.time
        while np.count_nonzero(due <= time) < job.nodes:
            time += 1
        assert head.time <= time


@given(logs(), st.sampled_from([0, 0.5]))
def test_jobs_that_end_early_queue_as_if_the_log_had_said_so(rows, part):
    jobs = jobs_of([(at, nodes, 2 * run, 2 * due) for at, nodes, run, due in rows])
    shorter = jobs_of([(at, nodes, 2 * run * (1 - part), 2 * due) for at, nodes, run, due in rows])

    def last_fit(job, is_free, size):
        return is_free.nonzero()[0][-size:]

    starts = sorted(schedule(jobs, np.ones(18, bool), last_fit, [j.run_time for j in shorter]))
    assert [start.time for start in starts] == naive_easy(shorter, 18)


def test_a_job_that_is_slowed_past_its_request_keeps_its_nodes():
    jobs = jobs_of([(0, 8, 10, 10), (1, 8, 10, 10)])
    starts = schedule(jobs, np.ones(8, bool), run_times=[15, 15])
    assert [start.time for start in starts] == [0, 15]


def test_endpoints_without_a_node_are_never_used():
    has_node = np.array([False, True, True, False, True])
    starts = list(schedule(jobs_of([(0, 2, 9, 9), (0, 3, 9, 9)]), has_node))
    assert [(s.time, s.endpoints.tolist()) for s in starts] == [(0, [1, 2]), (9, [1, 2, 4])]


def test_work_per_job_does_not_grow_with_the_queue():
    class Counted(list):
        looks = 0

        def __getitem__(self, index):
            self.looks += 1
            return super().__getitem__(index)

    def looks_per_job(count):
        # All at once, and the small jobs are too long to pass: backfill keeps looking in vain.
        rows = [(0, 7, 10, 10) if i % 2 else (0, 2, 50 + i % 7, 90) for i in range(count)]
        jobs = Counted(jobs_of(rows))
        run(jobs, 9)
        return jobs.looks / count

    assert looks_per_job(3000) < 1.1 * looks_per_job(300)


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 9), st.booleans()), min_size=1))
def test_the_queue_finds_what_a_walk_along_it_would(rows):
    queue = Queue(jobs_of([(0, size, length, length) for size, length, _ in rows]))
    for job in range(len(rows)):
        queue.add(job)
    for job in (job for job, row in enumerate(rows) if row[2]):
        queue.remove(job)
    waiting = [job for job, row in enumerate(rows) if not row[2]]
    assert queue.head() == min(waiting, default=None)
    assert queue.sizes(up_to=2) == sorted({rows[job][0] for job in waiting} - {3})
    for size in queue.sizes(up_to=3):
        for within in range(10):
            fitting = [job for job in waiting if rows[job][0] == size and rows[job][1] <= within]
            assert queue.first(size, within) == min(fitting, default=None)
