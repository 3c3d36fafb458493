"""We read what a real Open MPI records."""

import shutil

import pytest
from mpi import compile_program, record

from hxalloc import InputError
from hxalloc._workloads.recorded.matrix import read_matrix

# Rank r sends 3 messages of 1000 (r + 1) bytes round a ring. Given an argument, the program also
# sends itself 7 bytes, and the ranks exchange 50,000 bytes a pair in an all-to-all.
PROGRAM = """
#include <mpi.h>

static char out[1 << 20], in[1 << 20];

static void pass(int bytes, int to, int from) {
  MPI_Sendrecv(out, bytes, MPI_BYTE, to, 0, in, sizeof in, MPI_BYTE, from, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int round = 0; round < 3; round++)
    pass(1000 * (rank + 1), (rank + 1) % size, (rank + size - 1) % size);
  if (argc > 1) {
    pass(7, rank, rank);
    MPI_Alltoall(out, 50000, MPI_BYTE, in, 50000, MPI_BYTE, MPI_COMM_WORLD);
  }
  return MPI_Finalize();
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(PROGRAM, tmp_path_factory.mktemp("mpi"))


@pytest.fixture(scope="module")
def ring(program):
    return record(program, 4, program.parent / "ring")


def pairs(matrix):
    return list(zip(matrix.sources.tolist(), matrix.destinations.tolist(), strict=True))


def test_the_programs_own_messages_are_read_to_the_byte(ring):
    matrix = read_matrix(ring)
    assert (matrix.ranks, pairs(matrix)) == (4, [(0, 1), (1, 2), (2, 3), (3, 0)])
    assert matrix.bytes.tolist() == [3000, 6000, 9000, 12000]
    assert matrix.messages.tolist() == [3, 3, 3, 3]


def test_a_collective_counts_once(program, tmp_path):
    matrix = read_matrix(record(program, 3, tmp_path, "more") / "prof")
    assert len(pairs(matrix)) == 9
    assert matrix.bytes.reshape(3, 3).tolist() == [
        [7, 53000, 50000],
        [50000, 7, 56000],
        [59000, 50000, 7],
    ]


def test_a_smaller_run_over_the_files_of_a_larger_is_refused(program, ring, tmp_path):
    folder = record(program, 2, shutil.copytree(ring, tmp_path / "used"))
    with pytest.raises(InputError, match=r"prof.0.prof is of a run of 2 .* prof.2.prof .* of 4"):
        read_matrix(folder)
