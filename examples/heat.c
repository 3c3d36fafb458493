/* Heat spreads through a plate. Each rank has a strip, and swaps its edges with its neighbours.
 *   mpicc -O2 -o heat examples/heat.c && hxalloc record --out heat-run -- mpirun -n 4 ./heat */
#include <mpi.h>
#include <stdio.h>

enum { ROWS = 4096, COLUMNS = 512, STEPS = 20 };
static double plates[2][ROWS + 2][COLUMNS];

static void pass_row(double *out, int to, double *in, int from) {
    MPI_Sendrecv(out, COLUMNS, MPI_DOUBLE, to, 0, in, COLUMNS, MPI_DOUBLE, from, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int up = (rank + ranks - 1) % ranks, down = (rank + 1) % ranks;
    double heat = 0;
    plates[0][1][COLUMNS / 2] = 100;
    for (int step = 0; step < STEPS; step++) {
        double (*now)[COLUMNS] = plates[step % 2], (*next)[COLUMNS] = plates[1 - step % 2];
        pass_row(now[1], up, now[ROWS + 1], down);
        pass_row(now[ROWS], down, now[0], up);
        heat = 0;
        for (int y = 1; y <= ROWS; y++)
            for (int x = 1; x < COLUMNS - 1; x++) {
                next[y][x] = (now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1]) / 4;
                heat += next[y][x];
            }
    }
    MPI_Allreduce(MPI_IN_PLACE, &heat, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("The plate holds %g units of heat.\n", heat);
    return MPI_Finalize();
}
