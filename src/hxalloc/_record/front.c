/* The library that is preloaded, into launchers and shells too. It uses nothing of MPI, and passes
 * each call on untouched until MPI_Init shows that the program has the MPI of recorder.so. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* These functions take at most 13 integers or pointers, so one signature forwards them all. */
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, \
                   long k, long l, long m
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m
typedef int Function(PARAMETERS);
typedef int Recorder(Function *real, PARAMETERS);
typedef struct {
    const char *name, *recorder_name;
    Function *_Atomic real;
    Recorder *_Atomic recorder;
    _Atomic bool is_looked_up;
} Entry;

static void *recorder;
static void (*count_unfollowed)(const char *name);
static _Thread_local bool is_inside; /* what MPI calls on its own behalf is not recorded */

/* In a library that came after this one. Python loads MPI privately, where RTLD_NEXT is blind. */
static void *find(const char *name) {
    Dl_info self;
    struct link_map *map;
    void *found = dlsym(RTLD_NEXT, name);
    if (found || !dladdr1(&recorder, &self, (void **)&map, RTLD_DL_LINKMAP)) return found;
    while (!found && (map = map->l_next)) {
        void *library = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD);
        if (library && !(found = dlsym(library, name))) dlclose(library);
    }
    return found;
}

static void load_recorder(void) {
    Dl_info self;
    char folder[PATH_MAX], path[PATH_MAX + 16];
    void *theirs = find("PMPI_Comm_rank"), *library = NULL;
    if (!theirs || !dladdr(&recorder, &self)) return;
    snprintf(folder, sizeof folder, "%s", self.dli_fname);
    *strrchr(folder, '/') = 0;
    snprintf(path, sizeof path, "%s/recorder.so", folder);
    bool is_open_mpi = find("ompi_mpi_comm_world");
#ifdef OPEN_MPI
    if (is_open_mpi)
#else
    if (!is_open_mpi)
#endif
        library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library && dlsym(library, "PMPI_Comm_rank") == theirs) {
        ((void (*)(const char *))dlsym(library, "start_recording"))(folder);
        count_unfollowed = (void (*)(const char *))dlsym(library, "count_unfollowed");
        recorder = library;
        return;
    }
    snprintf(path, sizeof path, "%s/other-mpi", folder);
    FILE *mark = fopen(path, "we");
    if (mark) fclose(mark);
}

static int forward(Entry *entry, bool is_init, PARAMETERS) {
    if (!entry->real && !(entry->real = (Function *)find(entry->name))) return MPI_ERR_OTHER;
    if (is_inside || !(recorder || is_init)) return entry->real(ARGUMENTS);
    if (!is_init && !entry->is_looked_up) {
        entry->recorder = (Recorder *)dlsym(recorder, entry->recorder_name);
        entry->is_looked_up = true;
    }
    is_inside = true;
    if (!is_init && !entry->recorder) count_unfollowed(entry->name + (*entry->name == 'P'));
    int error = entry->recorder ? entry->recorder(entry->real, ARGUMENTS) : entry->real(ARGUMENTS);
    if (is_init && !error && !recorder) load_recorder();
    is_inside = false;
    return error;
}

#define DEFINE(symbol, name, is_init)                          \
    int front_##symbol(PARAMETERS) __asm__(#symbol);           \
    int front_##symbol(PARAMETERS) {                           \
        static Entry entry = {#symbol, "record_" #name};       \
        return forward(&entry, is_init, ARGUMENTS);            \
    }
/* Fortran's bindings call the PMPI names. */
#define INIT(name) DEFINE(MPI_##name, name, true) DEFINE(PMPI_##name, name, true)
#define CALL(name) DEFINE(MPI_##name, name, false) DEFINE(PMPI_##name, name, false)
#if MPI_VERSION >= 4
#define SIZED(name) CALL(name) CALL(name##_c)
#define COLLECTIVE(name, nonblocking) SIZED(name) SIZED(nonblocking) SIZED(name##_init)
CALL(Barrier_init) SIZED(Isendrecv) SIZED(Isendrecv_replace) CALL(Psend_init) CALL(Precv_init)
#else
#define SIZED(name) CALL(name)
#define COLLECTIVE(name, nonblocking) CALL(name) CALL(nonblocking)
#endif

/* Those that recorder.c does not define are counted by name. */
INIT(Init) INIT(Init_thread) CALL(Finalize)
SIZED(Send) SIZED(Ssend) SIZED(Rsend) SIZED(Bsend) SIZED(Recv)
SIZED(Isend) SIZED(Issend) SIZED(Irsend) SIZED(Ibsend) SIZED(Irecv)
SIZED(Send_init) SIZED(Ssend_init) SIZED(Rsend_init) SIZED(Bsend_init) SIZED(Recv_init)
SIZED(Sendrecv) SIZED(Sendrecv_replace) CALL(Start) CALL(Startall) CALL(Cancel) CALL(Request_free)
CALL(Probe) CALL(Iprobe) CALL(Mprobe) CALL(Improbe) CALL(Mrecv)
CALL(Wait) CALL(Waitall) CALL(Waitany) CALL(Waitsome)
CALL(Test) CALL(Testall) CALL(Testany) CALL(Testsome)
CALL(Barrier) CALL(Ibarrier) COLLECTIVE(Bcast, Ibcast)
COLLECTIVE(Reduce, Ireduce) COLLECTIVE(Allreduce, Iallreduce)
COLLECTIVE(Scan, Iscan) COLLECTIVE(Exscan, Iexscan)
COLLECTIVE(Reduce_scatter, Ireduce_scatter) COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block)
COLLECTIVE(Gather, Igather) COLLECTIVE(Gatherv, Igatherv)
COLLECTIVE(Scatter, Iscatter) COLLECTIVE(Scatterv, Iscatterv)
COLLECTIVE(Allgather, Iallgather) COLLECTIVE(Allgatherv, Iallgatherv)
COLLECTIVE(Alltoall, Ialltoall) COLLECTIVE(Alltoallv, Ialltoallv) COLLECTIVE(Alltoallw, Ialltoallw)
CALL(Comm_dup) CALL(Comm_dup_with_info) CALL(Comm_split) CALL(Comm_split_type) CALL(Comm_create)
CALL(Comm_create_group) CALL(Cart_create) CALL(Cart_sub) CALL(Graph_create)
CALL(Dist_graph_create) CALL(Dist_graph_create_adjacent) CALL(Intercomm_merge)

COLLECTIVE(Neighbor_allgather, Ineighbor_allgather)
COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv)
COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall)
COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv)
COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw)
SIZED(Put) SIZED(Get) SIZED(Accumulate) SIZED(Get_accumulate) CALL(Fetch_and_op)
SIZED(Rput) SIZED(Rget) SIZED(Raccumulate) SIZED(Rget_accumulate) CALL(Compare_and_swap)
CALL(Win_fence) CALL(Comm_spawn) CALL(Comm_spawn_multiple) CALL(File_open)
SIZED(File_read_all) SIZED(File_read_at_all) SIZED(File_write_all) SIZED(File_write_at_all)
