"""Real programs, recorded under Open MPI and MPICH."""

import gzip
import os
import re
import shutil
import sys
from functools import cache
from pathlib import Path

import pytest
from flow.runs import on_one_switch
from mpi import compile_program, hxalloc_record, mpirun

from hxalloc import InputError, simulate
from hxalloc._workloads.given import workload_table
from hxalloc._workloads.recorded.goal import Action
from hxalloc._workloads.recorded.mpi import read_mpi

SOURCE = Path(__file__).with_name("program.c").read_text()
ON_ONE_CORE = ("taskset", "-c", min(os.sched_getaffinity(0)))
FORTRAN = """
program sums
  use mpi
  integer :: error, values(5) = 0
  call MPI_Init(error)
  call MPI_Allreduce(MPI_IN_PLACE, values, 5, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
"""
both = pytest.mark.parametrize("library", ["openmpi", "mpich"])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    return cache(lambda library: compile_program(SOURCE, folder, library))


@pytest.fixture(scope="module")
def recorded(built, tmp_path_factory):
    @cache
    def folder(library):
        out = tmp_path_factory.mktemp(library)
        (out / "notes.txt").write_text("mine")
        command = *ON_ONE_CORE, *mpirun(library, 4), built(library)
        assert (
            hxalloc_record(out, *command, flags=["--mpicc", f"mpicc.{library}"]).stdout == "ended\n"
        )
        return out

    return folder


def messages(program, rank, action):
    schedule = program.schedule
    rows = (schedule.rank == rank) & (schedule.kind == action)
    return list(zip(schedule.peer[rows].tolist(), schedule.amount[rows].tolist(), strict=True))


@both
def test_messages_keep_their_bytes_and_order(recorded, library):
    program = read_mpi(recorded(library))
    for rank in range(4):
        ahead, behind = (rank + 1) % 4, (rank - 1) % 4
        others = [(rank + step) % 4 for step in (1, 2, 3)]
        assert messages(program, rank, Action.SEND) == [
            *((ahead, size) for size in (100, 70000, 300, 300)),
            (behind, 400),
            *((ahead, size) for size in (500, 600, 700)),
            *((other, 800 + other) for other in others),
        ]
        assert messages(program, rank, Action.RECEIVE) == [
            *((behind, size) for size in (100, 70000, 300, 300)),
            (ahead, 400),
            *((behind, size) for size in (500, 700, 600)),
            *((other, 800 + rank) for other in others),
        ]


@both
def test_collectives_keep_their_groups(recorded, library):
    meetings = [each for each in read_mpi(recorded(library)).meetings if 0 in each.operations]
    meetings.sort(key=lambda each: each.operations[0])
    world = (0, 1, 2, 3)
    assert [(m.kind, m.group.members, m.root, m.bytes) for m in meetings] == [
        ("barrier", world, 0, 0),
        ("barrier", (2, 0), 0, 0),
        ("broadcast", (2, 0), 1, 11),
        ("all-reduce", world, 0, 24),
        ("all-to-all", world, 0, 13),
        ("reduce", world, 2, 16),
        ("all-gather", world, 0, 20),
        ("gather", world, 3, 28),
        ("scatter", world, 0, 32),
        ("reduce-scatter", world, 0, 40),
        ("scan", world, 0, 44),
    ]


@both
def test_communicators_with_the_same_members_stay_apart(built, library, tmp_path):
    hxalloc_record(tmp_path, *mpirun(library, 2), built(library), "twins")
    sizes = [each.bytes for each in read_mpi(tmp_path).meetings if each.kind == "broadcast"]
    assert sorted(sizes) == [1, 2, 3, 4, 5]


@both
def test_ranks_that_share_a_core_are_timed_by_their_cpu(recorded, library):
    workload = workload_table(recorded(library), 4)
    job = {"strategy": "row", "workload": workload}
    result = simulate({"topology": {"sides": [2, 2], "concentration": 4}, "jobs": [job]})
    assert workload.kind == "mpi"
    # Rank 1 ends by spinning for 50 ms. At worst, all the rest of the ranks' work comes before.
    texts = [(recorded(library) / f"rank-{rank}.calls").read_text() for rank in range(4)]
    cpu = [[int(time) / 1e9 for time in re.findall(r"compute \d+ (\d+)", text)] for text in texts]
    assert cpu[1][-1] == pytest.approx(0.05, rel=0.1)
    assert cpu[1][-1] < result.jobs[0].seconds < sum(map(sum, cpu)) + 0.001
    assert any("CPU time" in remark for remark in result.remarks)


@pytest.mark.parametrize(("cores", "milliseconds"), [("0 1", 7 + 1), ("0", 3 + 1)])
def test_computation_is_wall_time_unless_cores_are_shared(tmp_path, cores, milliseconds):
    for rank, call in enumerate(["send -1 0 1 0 1000000", "receive -1 0 0 0 1000000"]):
        (tmp_path / f"rank-{rank}.calls").write_text(
            f"hxalloc-mpi 1 {rank} 2 {1 - rank} @host {cores}\n0 group 0 1 0 2 1\n"
            f"1 compute 7000000 3000000\n1 {call}\n2 done -1 0 0 0\n3 end\n"
        )
    result = simulate(on_one_switch({"kind": "mpi", "file": tmp_path}, 2))
    assert result.seconds == pytest.approx(milliseconds / 1000)
    assert any("a rank's threads" in remark for remark in result.remarks)


def test_a_recording_is_read_again_when_any_of_its_files_changes(recorded, tmp_path):
    folder = shutil.copytree(recorded("openmpi"), tmp_path / "copy")
    assert workload_table(folder / "rank-0.calls", 4).ranks == 4
    (folder / "rank-2.calls").write_text("")
    with pytest.raises(InputError, match=r"rank-2\.calls is cut short"):
        workload_table(folder / "rank-0.calls", 4)


@both
def test_threads_errors_preloads_and_the_status_are_the_programs(built, library, tmp_path):
    command = *mpirun(library, 2), built(library), "awkward"
    done = hxalloc_record(tmp_path, *command, status=3, LD_PRELOAD="libm.so.6")
    assert done.stdout.startswith("1 libm.so.6:")
    assert "2 of MPI_Neighbor_allgather" in done.stderr
    assert messages(read_mpi(tmp_path), 0, Action.RECEIVE) == [(1, 32)] * 40


@pytest.mark.parametrize(
    ("library", "mpicc", "mode", "message"),
    [
        ("openmpi", "mpich", "idle", "another MPI"),
        ("mpich", "openmpi", "idle", "another MPI"),
        ("mpich", "mpich", "idle", "no call that we follow"),
        ("mpich", "mpich", "full", "cut short"),
    ],
)
def test_a_program_that_cannot_be_recorded_still_runs(
    built, library, mpicc, mode, message, tmp_path
):
    command = *mpirun(library, 1), built(library), mode
    done = hxalloc_record(tmp_path, *command, flags=["--mpicc", f"mpicc.{mpicc}"], status=2)
    assert done.stdout == "ended\n"
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


def test_fortran(tmp_path):
    program = compile_program(FORTRAN, tmp_path, "openmpi", "mpif90", ".f90")
    hxalloc_record(tmp_path, *mpirun("openmpi", 2), program)
    assert [(each.kind, each.bytes) for each in read_mpi(tmp_path).meetings] == [("all-reduce", 20)]


def test_a_library_that_python_loads_privately(tmp_path):
    library = compile_program(SOURCE, tmp_path, "mpich", flags=["-shared", "-fPIC"])
    code = f"from ctypes import *; CDLL('{library}').main(2, (c_char_p * 3)(b'', b'awkward'))"
    hxalloc_record(tmp_path, *mpirun("mpich", 2), sys.executable, "-c", code)
    assert len(read_mpi(tmp_path).sends) == 80


def test_a_run_without_mpi_is_an_error_and_keeps_its_signal(built, tmp_path):
    built("openmpi")
    assert "no rank was seen" in hxalloc_record(tmp_path, "sh", "-c", "kill $$", status=143).stderr


@pytest.mark.parametrize("has_list", [False, True])
def test_open_mpi_takes_the_library_to_other_nodes_unless_it_would_refuse(has_list, tmp_path):
    agent = tmp_path / "agent"  # in place of ssh
    agent.write_text('#!/bin/sh\nshift\nunset LD_PRELOAD\nexec sh -c "$*"\n')
    agent.chmod(0o755)
    settings = {"plm_rsh_agent": agent, "if_base_do_not_resolve": 1, "oob_tcp_if_include": "lo"}
    settings |= {"rtc_hwloc_vmhole": "none"} | ({"mca_base_env_list": "HOME"} if has_list else {})
    variables = {f"OMPI_MCA_{name}": str(value) for name, value in settings.items()}
    command = *mpirun("openmpi", 1)[:4], "--host", "far", "sh", "-c", "echo ran $LD_PRELOAD"
    printed = hxalloc_record(tmp_path, *command, status=2, **variables).stdout
    assert re.fullmatch("ran\n" if has_list else "ran .*/front.so\n", printed)


def test_nothing_in_the_folder_is_lost(recorded):
    folder = recorded("openmpi")
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    done = hxalloc_record(folder, "echo", "ran", status=2)
    assert "has a recording already" in done.stderr and not done.stdout
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == files
    assert (len(files), files["notes.txt"]) == (5, b"mine")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: gzip.compress(text.replace(b"\n", b"\r\n")), None),
        (lambda text: text[:-9], "rank-2.calls is cut short"),
        (lambda text: text.replace(b"compute", b"think"), "rank-2.calls is damaged"),
        (lambda text: text.replace(b"mpi 1 2 4", b"mpi 1 2 8"), "4 files for a run of 8"),
        (lambda text: text.replace(b" scan ", b" gather "), "files of one run"),
    ],
)
def test_changed_files(recorded, tmp_path, change, message):
    file = shutil.copytree(recorded("openmpi"), tmp_path / "copy") / "rank-2.calls"
    file.write_bytes(change(file.read_bytes()))
    if message is None:
        assert read_mpi(file).ranks == 4
        return
    with pytest.raises(InputError, match=message):
        read_mpi(file.parent)
