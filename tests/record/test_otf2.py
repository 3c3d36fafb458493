"""Archives written by the OTF2 library, with the events that Score-P gives each call."""

import os
from contextlib import contextmanager
from importlib import import_module

import pytest
from workloads.jobs import application

from hxalloc import InputError, simulate
from hxalloc._workloads.given import workload_table

otf2 = (import_module if os.environ.get("CI") else pytest.importorskip)("otf2")
MB = 1_000_000


def write_archive(folder, ends_receives=True, more=None):
    """Times are in milliseconds."""
    with otf2.writer.open(str(folder), timer_resolution=1000) as trace:
        new, mpi = trace.definitions, otf2.Paradigm.MPI
        node = new.system_tree_node("node")
        processes = [new.location_group(f"rank {r}", system_tree_parent=node) for r in range(2)]
        threads = [new.location("main", group=process) for process in processes]
        new.group("all", otf2.GroupType.COMM_LOCATIONS, mpi, members=threads)
        turned = new.comm(
            "turned", new.group("", otf2.GroupType.COMM_GROUP, mpi, members=threads[::-1])
        )
        for rank, thread in enumerate(threads):
            events = trace.event_writer_from_location(thread)

            @contextmanager
            def call(name, start, end, events=events):
                events.enter(start, new.region(name, paradigm=mpi))
                yield
                events.leave(end, new.region(name, paradigm=mpi))

            with call("MPI_Init", 0, 100):
                pass
            with call("MPI_Irecv", 101, 101):
                events.mpi_irecv_request(101, 9)
            with call("MPI_Send", 101, 200):
                events.mpi_send(101, rank, turned, 5, 2 * MB)
            with call("MPI_Wait", 200, 300):
                if ends_receives:
                    events.mpi_irecv(300, rank, turned, 5, 2 * MB, 9)
            with call("MPI_Bcast", 304, 400):
                sent = 2 * 8 * MB * rank
                events.mpi_collective_end(400, otf2.CollectiveOp.BCAST, turned, 0, sent, 8 * MB)
            if more:
                more(rank, events, call, turned)
    return folder


def test_an_archive_is_timed_afresh(tmp_path):
    workload = workload_table(write_archive(tmp_path / "run"), 2)
    scenario = {
        "topology": {"sides": [2, 2], "concentration": 2},
        "hardware": {"host": "ideal", "link_gbps": 8},
        "jobs": [{"strategy": "row", "workload": workload}],
    }
    assert simulate(scenario).jobs[0].seconds == pytest.approx((1 + 2 + 4 + 8) / 1000, rel=0.01)
    assert workload.recording.schedule.peer[workload.recording.sends].tolist() == [0, 1]


def test_requests_probes_and_uneven_collectives(tmp_path):
    def more(rank, events, call, comm):
        with call("MPI_Iallreduce", 400, 400):
            events.non_blocking_collective_request(400, 1)
        with call("MPI_Isend", 400, 400):
            events.mpi_isend(400, rank, comm, 6, 300, 2)
        with call("MPI_Irecv", 400, 400):
            events.mpi_irecv_request(400, 3)
        with call("MPI_Probe", 400, 400):
            events.mpi_probe(400, rank, comm, 6, 2**64 - 1)
        with call("MPI_Mprobe", 400, 400):
            events.mpi_probe(400, rank, comm, 6, 0)
        with call("MPI_Alltoallv", 400, 400):
            events.mpi_collective_end(400, otf2.CollectiveOp.ALLTOALLV, comm, 0, 50 + 20 * rank, 60)
        with call("MPI_Waitall", 400, 400):
            events.mpi_request_cancelled(400, 3)
            events.mpi_isend_complete(400, 2)
            events.non_blocking_collective_complete(
                400, otf2.CollectiveOp.ALLREDUCE, comm, 0, 80, 80, 1
            )

    program = workload_table(write_archive(tmp_path / "run", more=more), 2).recording
    assert sorted(program.schedule.amount[program.receives]) == [300, 300, 2 * MB, 2 * MB]
    assert [(each.kind, each.bytes) for each in program.meetings] == [
        ("broadcast", 8 * MB),
        ("all-reduce", 40),
        ("all-to-all", 35),
    ]
    assert "only the totals of MPI_Alltoallv" in program.remarks[0]


@pytest.mark.parametrize("name", ["traces.otf2", "traces.def", "traces/0.evt"])
def test_no_output_replaces_a_file_of_the_archive(tmp_path, name):
    path = write_archive(tmp_path / "run") / name
    before, job = path.read_bytes(), {"kind": "mpi", "file": tmp_path / "run"}
    with pytest.raises(InputError, match="would replace this input"):
        simulate(application(job) | {"model": "flow"}, perfetto=path)
    assert path.read_bytes() == before


def test_archives_that_lack_something(tmp_path):
    with pytest.raises(InputError, match="omits the ends of receives"):
        workload_table(write_archive(tmp_path / "run", ends_receives=False), 2)
    (write_archive(tmp_path / "other") / "traces.def").unlink()
    with pytest.raises(InputError, match="cannot read this OTF2 archive"):
        workload_table(tmp_path / "other" / "traces.otf2", 2)
