/* With "ping-pong", one-way times by size. With a number, so many rounds of a solver's collectives. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
static double out[1 << 18], in[1 << 18];

static void ping_pong(int rank) {
    for (int size = 4; size <= sizeof out; size *= 2) {
        for (int laps = size < 1 << 16 ? 31 : size < 1 << 19 ? 9 : 3; laps--;) {
            double start = MPI_Wtime();
            if (rank) MPI_Recv(in, size, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Send(out, size, MPI_BYTE, !rank, 0, WORLD);
            if (rank) continue;
            MPI_Recv(in, size, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
            printf("%d %.9f\n", size, (MPI_Wtime() - start) / 2);
        }
    }
}

static void solve(int rounds) {
    while (rounds--) {
        for (int i = 0; i < 1 << 18; i++) out[i] = 0.5 * out[i] + in[i] / (1 + i);
        MPI_Alltoall(out, 4096, MPI_DOUBLE, in, 4096, MPI_DOUBLE, WORLD);
        for (int i = 0; i < 4; i++) MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD);
        MPI_Allreduce(out, in, 16384, MPI_DOUBLE, MPI_SUM, WORLD);
        MPI_Bcast(in, 2048, MPI_DOUBLE, 0, WORLD);
        MPI_Allgather(out, 1024, MPI_DOUBLE, in, 1024, MPI_DOUBLE, WORLD);
    }
}

int main(int count, char **words) {
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(WORLD, &rank);
    if (strcmp(words[1], "ping-pong")) solve(atoi(words[1]));
    else ping_pong(rank);
    return MPI_Finalize();
}
