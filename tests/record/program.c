/* On four ranks. Each way of sending has a size of its own, by which the tests know it. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
static char out[1 << 17], in[1 << 17], other[1 << 17];
static int rank, next, before;

static void messages(void) {
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Message message;
    int flag = 0, place;
    if (rank % 2) MPI_Recv(in, 9999, MPI_BYTE, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Ssend(out, 25, MPI_INT, next, 1, WORLD);
    if (rank % 2 == 0) MPI_Recv(in, 9999, MPI_BYTE, before, MPI_ANY_TAG, WORLD, &status);

    MPI_Irecv(in, 99999, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, requests);
    MPI_Isend(out, 70000, MPI_BYTE, next, 2, WORLD, requests + 1);
    MPI_Waitany(2, requests, &place, MPI_STATUS_IGNORE);
    while (!flag) MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE);

    MPI_Recv_init(in, 300, MPI_BYTE, MPI_ANY_SOURCE, 3, WORLD, requests);
    MPI_Send_init(out, 300, MPI_BYTE, next, 3, WORLD, requests + 1);
    for (int i = 0; i < 2; i++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Wait(requests, &status);
    MPI_Request_free(requests);
    MPI_Request_free(requests + 1);

    MPI_Irecv(in, 1, MPI_BYTE, before, 4, WORLD, requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Sendrecv(out, 400, MPI_BYTE, before, 5, in, 400, MPI_BYTE, next, 5, WORLD, &status);
    MPI_Send(out, 1, MPI_BYTE, MPI_PROC_NULL, 0, WORLD);

    MPI_Isend(out, 500, MPI_BYTE, next, 6, WORLD, requests);
    MPI_Mprobe(MPI_ANY_SOURCE, 6, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 500, MPI_BYTE, &message, &status);
    MPI_Wait(requests, MPI_STATUS_IGNORE);

    MPI_Comm copy; /* the same ends and tag, received in the other order */
    MPI_Comm_dup(WORLD, &copy);
    MPI_Isend(out, 600, MPI_BYTE, next, 7, WORLD, requests);
    MPI_Isend(out, 700, MPI_BYTE, next, 7, copy, requests + 1);
    MPI_Recv(in, 700, MPI_BYTE, before, 7, copy, &status);
    MPI_Recv(in, 700, MPI_BYTE, before, 7, WORLD, &status);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void collectives(void) {
    MPI_Comm half;
    MPI_Request request;
    int counts[4], places[4] = {0, 1000, 2000, 3000}, rising[4] = {1, 2, 3, 4};
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    MPI_Bcast(in, 11, MPI_BYTE, 1, half);
    MPI_Iallreduce(MPI_IN_PLACE, other, 3, MPI_DOUBLE, MPI_SUM, WORLD, &request);
    MPI_Alltoall(out, 13, MPI_BYTE, in, 13, MPI_BYTE, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Reduce(out, in, 4, MPI_INT, MPI_SUM, 2, WORLD);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 5, MPI_BYTE, WORLD);
    MPI_Gather(out, 7, MPI_BYTE, in, 7, rank == 3 ? MPI_BYTE : MPI_DATATYPE_NULL, 3, WORLD);
    MPI_Scatter(out, 8, MPI_BYTE, in, 8, MPI_BYTE, 0, WORLD);
    MPI_Reduce_scatter(out, in, rising, MPI_INT, MPI_SUM, WORLD);
    MPI_Scan(out, in, 11, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < 4; i++) counts[i] = 800 + i;
    int own[4] = {800 + rank, 800 + rank, 800 + rank, 800 + rank};
    MPI_Alltoallv(out, counts, places, MPI_BYTE, in, own, places, MPI_BYTE, WORLD);
}

/* Communicators with the same members, whose collectives the ranks begin in different orders. */
static void twins(void) {
    MPI_Comm made[5], half, both;
    MPI_Request requests[5];
    int one = 1;
    MPI_Graph_create(WORLD, 2, (int[]){1, 2}, (int[]){1, 0}, 0, made);
    MPI_Dist_graph_create(WORLD, 1, &rank, &one, &next, &one, MPI_INFO_NULL, 0, made + 1);
    MPI_Dist_graph_create_adjacent(WORLD, 1, &before, &one, 1, &next, &one, MPI_INFO_NULL, 0, made + 2);
    MPI_Comm_split(WORLD, rank, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, next, 0, &both);
    MPI_Intercomm_merge(both, rank, made + 3);
    MPI_Comm_idup(WORLD, made + 4, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    for (int turn = 0; turn < 5; turn++) {
        int i = rank ? turn : 4 - turn;
        MPI_Ibcast(in + 8 * i, 1 + i, MPI_BYTE, 0, made[i], requests + i);
    }
    MPI_Waitall(5, requests, MPI_STATUSES_IGNORE);
}

static void *swap_in_thread(void *tag) {
    char mine[32] = "";
    for (int i = 0; i < 20; i++)
        MPI_Sendrecv_replace(mine, 32, MPI_BYTE, next, (long)tag, before, (long)tag, WORLD,
                             MPI_STATUS_IGNORE);
    return NULL;
}

int main(int count, char **words) {
    int ranks, level, class;
    const char *mode = count > 1 ? words[1] : "";
    MPI_Init_thread(&count, &words, *mode ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    next = (rank + 1) % ranks, before = (rank + ranks - 1) % ranks;
    if (!*mode) {
        messages();
        collectives();
        for (clock_t start = clock(); rank == 1 && clock() - start < CLOCKS_PER_SEC / 20;) continue;
    } else if (!strcmp(mode, "twins")) {
        twins();
    } else if (!strcmp(mode, "awkward")) {
        pthread_t thread;
        pthread_create(&thread, NULL, swap_in_thread, (void *)1);
        swap_in_thread((void *)2);
        pthread_join(thread, NULL);

        MPI_Comm ring;
        MPI_Cart_create(WORLD, 1, &ranks, (int[]){1}, 0, &ring);
        MPI_Neighbor_allgather(out, 1, MPI_BYTE, in, 1, MPI_BYTE, ring);
        MPI_Comm_set_errhandler(ring, MPI_ERRORS_RETURN);
        MPI_Error_class(MPI_Send(out, 1, MPI_DATATYPE_NULL, next, 0, ring), &class);
        if (!rank) printf("%d %s\n", class == MPI_ERR_TYPE, getenv("LD_PRELOAD"));
    }
    if (!strcmp(mode, "full")) { /* stands in for a full disk */
        char link[64], path[4096];
        for (int file = 3; file < 200; file++) {
            snprintf(link, sizeof link, "/proc/self/fd/%d", file);
            memset(path, 0, sizeof path);
            if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".calls"))
                dup2(fileno(fopen("/dev/full", "w")), file);
        }
        for (int i = 0; i < 9999; i++) MPI_Barrier(WORLD);
    }
    MPI_Finalize();
    if (!rank) puts("ended");
    return strcmp(mode, "awkward") ? 0 : 3;
}
