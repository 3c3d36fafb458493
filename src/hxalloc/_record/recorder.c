/* Each record_X makes the real call MPI_X, and notes it if it succeeded. So a bad argument meets
 * only the program's own error handler. Nothing here sends a message or prints. */
#define _GNU_SOURCE
#include <mpi.h>
#include <string.h>

#include "log.h"

enum { ANY = -1, COLLECTIVE_TAG = INT_MIN, UNFOLLOWED = -1 };

typedef struct {
    const char *name;
    Number entered; /* its place in the rank's order, which threads share */
    Number request; /* for a blocking call, one that no handle equals */
    bool is_timed, has_noted;
    int group, rank, ranks;
    MPI_Status status, *statuses;
    MPI_Request *requests; /* as they were before the call */
} Call;

static _Atomic Number order;
static _Atomic bool has_cancelled;
static bool has_threads, was_idle;
static pthread_t main_thread;
static int group_key, groups;

/* Around every call */

static Call enter(const char *name, bool is_poll) {
    bool is_timed = file >= 0 && (!has_threads || pthread_equal(pthread_self(), main_thread));
    if (is_timed) pause_computing(is_poll && was_idle);
    Number entered = ++order;
    return (Call){.name = name, .entered = entered, .request = -entered, .is_timed = is_timed};
}

static void begin_line(Call *call, Number place, const char *word) {
    if (call->is_timed && !call->has_noted) {
        note("%lld compute %lld %lld\n", call->entered, computed.wall, computed.cpu);
        computed = (Time){0, 0};
    }
    call->has_noted = true;
    note("%lld %s", place, word);
}

static void leave(Call *call, bool is_poll) {
    free(call->requests);
    free(call->statuses);
    if (!call->is_timed) return;
    was_idle = is_poll && !call->has_noted;
    resume_computing();
}

#define LIST(...) __VA_ARGS__
#define WRAP(name, is_poll, parameters, arguments, ...)                  \
    int record_##name(__typeof__(PMPI_##name) *real, LIST parameters) {  \
        Call this = enter("MPI_" #name, is_poll), *call = &this;         \
        int error = real arguments;                                      \
        pthread_mutex_lock(&lock);                                       \
        if (!error && file >= 0) { __VA_ARGS__; }                        \
        pthread_mutex_unlock(&lock);                                     \
        leave(call, is_poll);                                            \
        return error;                                                    \
    }
#define RECORD(name, ...) WRAP(name, false, __VA_ARGS__)
#define POLL(name, ...) WRAP(name, true, __VA_ARGS__)
#define NONBLOCKING(name, parameters, arguments, ...)                                    \
    RECORD(name, (LIST parameters, MPI_Request *request), (LIST arguments, request),     \
           call->request = number_of(*request); __VA_ARGS__)
#define BOTH(name, nonblocking, parameters, arguments, ...)                              \
    RECORD(name, parameters, arguments, __VA_ARGS__; returned(call, NULL))               \
    NONBLOCKING(nonblocking, parameters, arguments, __VA_ARGS__)

/* Communicators */

/* Its members' ranks in the world, as runs of first, count and stride. */
static int add_group(MPI_Comm comm, bool is_new) {
    int is_inter, size, number = groups++;
    PMPI_Comm_test_inter(comm, &is_inter);
    PMPI_Comm_size(comm, &size);
    int *places = malloc(2 * sizeof(int) * size), *ranks = places + size;
    if (!places) return give_up(), UNFOLLOWED;
    MPI_Group group, world;
    PMPI_Comm_group(comm, &group);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    for (int i = 0; i < size; i++) places[i] = i;
    PMPI_Group_translate_ranks(group, size, places, world, ranks);
    PMPI_Group_free(&group);
    PMPI_Group_free(&world);
    for (int i = 0; i < size; i++)
        if (is_inter || ranks[i] == MPI_UNDEFINED) number = UNFOLLOWED;
    if (number != UNFOLLOWED) {
        note("0 group %d %d", number, is_new);
        for (int i = 0, count; i < size; i += count) {
            int stride = i + 1 < size ? ranks[i + 1] - ranks[i] : 1;
            for (count = 1; i + count < size && ranks[i + count] == ranks[i] + count * stride;) count++;
            note(" %d %d %d", ranks[i], count, stride);
        }
        note("\n");
    }
    free(places);
    PMPI_Comm_set_attr(comm, group_key, (void *)(intptr_t)number);
    return number;
}

static bool follows(Call *call, MPI_Comm comm) {
    void *number;
    int is_known;
    PMPI_Comm_get_attr(comm, group_key, &number, &is_known);
    call->group = is_known ? (int)(intptr_t)number : add_group(comm, false);
    PMPI_Comm_rank(comm, &call->rank);
    PMPI_Comm_size(comm, &call->ranks);
    if (call->group != UNFOLLOWED) return true;
    note("%lld unfollowed %s on an intercommunicator\n", call->entered, call->name);
    return false;
}

/* Lines */

static Number number_of(MPI_Request request) { return (Number)(intptr_t)request & LLONG_MAX; }

static Number bytes(Number count, MPI_Datatype type) {
    MPI_Count size = 0;
    if (count) PMPI_Type_size_x(type, &size);
    return count * size;
}

static void message(Call *call, const char *word, int peer, int tag, Number size) {
    if (peer == MPI_PROC_NULL) return;
    begin_line(call, call->entered, word);
    note(" %lld %d %d %d %lld\n", call->request, call->group, peer == MPI_ANY_SOURCE ? ANY : peer,
         tag == MPI_ANY_TAG ? ANY : tag, size);
}

/* Of a collective whose sizes differ from rank to rank. */
static void part(Call *call, const char *word, int peer, Number size) {
    if (size && peer != call->rank) message(call, word, peer, COLLECTIVE_TAG, size);
}

static void collective(Call *call, const char *kind, int root, Number size) {
    begin_line(call, call->entered, kind);
    note(" %lld %d %d 0 %lld\n", call->request, call->group, root, size);
}

static void event(Call *call, const char *word, MPI_Request request) {
    begin_line(call, call->entered, word);
    note(" %lld\n", number_of(request));
}

static void ended(Call *call, Number request, MPI_Status *status) {
    int is_cancelled = 0;
    if (status && has_cancelled) PMPI_Test_cancelled(status, &is_cancelled);
    begin_line(call, ++order, "done");
    note(" %lld %d %d %d\n", request, status ? status->MPI_SOURCE : 0, status ? status->MPI_TAG : 0,
         is_cancelled);
}

static void returned(Call *call, MPI_Status *status) {
    if (call->has_noted) ended(call, call->request, status);
}

/* Start and end */

void start_recording(const char *folder) {
    int rank, ranks, level;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
    PMPI_Query_thread(&level);
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &group_key, NULL);
    has_threads = level == MPI_THREAD_MULTIPLE;
    main_thread = pthread_self();
    open_log(folder, rank, ranks, has_threads);
    add_group(MPI_COMM_WORLD, true);
    resume_computing();
}

void count_unfollowed(const char *name) {
    pthread_mutex_lock(&lock);
    note("%lld unfollowed %s\n", ++order, name);
    pthread_mutex_unlock(&lock);
}

int record_Finalize(__typeof__(PMPI_Finalize) *real) {
    Call call = enter("MPI_Finalize", false);
    pthread_mutex_lock(&lock);
    begin_line(&call, call.entered, "end\n");
    flush();
    if (file >= 0) close(file);
    file = -1;
    pthread_mutex_unlock(&lock);
    return real();
}

/* Messages */

#define KEPT(status) (status = status == MPI_STATUS_IGNORE ? &call->status : status)
#define MESSAGE(Buffer) Buffer *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm
#define PASSED data, count, type, peer, tag, comm
#define NOTED(word) if (follows(call, comm)) message(call, word, peer, tag, bytes(count, type))
#define SEND(name, nonblocking, word)                                                  \
    BOTH(name, nonblocking, (MESSAGE(const void)), (PASSED), NOTED(word))              \
    NONBLOCKING(name##_init, (MESSAGE(const void)), (PASSED), NOTED("plan-" word))

SEND(Send, Isend, "send")
SEND(Ssend, Issend, "send")
SEND(Rsend, Irsend, "send")
SEND(Bsend, Ibsend, "buffer")
RECORD(Recv, (MESSAGE(void), MPI_Status *status), (PASSED, KEPT(status)),
       NOTED("receive"); returned(call, status))
NONBLOCKING(Irecv, (MESSAGE(void)), (PASSED), NOTED("receive"))
NONBLOCKING(Recv_init, (MESSAGE(void)), (PASSED), NOTED("plan-receive"))

static void swapped(Call *call, MPI_Comm comm, int peer, int tag, Number size, MPI_Status *status) {
    if (!follows(call, comm)) return;
    message(call, "receive", status->MPI_SOURCE, status->MPI_TAG, 0);
    message(call, "send", peer, tag, size);
    returned(call, status);
}

RECORD(Sendrecv,
       (const void *data, int count, MPI_Datatype type, int peer, int tag, void *in, int in_count,
        MPI_Datatype in_type, int source, int in_tag, MPI_Comm comm, MPI_Status *status),
       (data, count, type, peer, tag, in, in_count, in_type, source, in_tag, comm, KEPT(status)),
       swapped(call, comm, peer, tag, bytes(count, type), status))
RECORD(Sendrecv_replace,
       (void *data, int count, MPI_Datatype type, int peer, int tag, int source, int in_tag,
        MPI_Comm comm, MPI_Status *status),
       (data, count, type, peer, tag, source, in_tag, comm, KEPT(status)),
       swapped(call, comm, peer, tag, bytes(count, type), status))

/* A matching probe stands for its receive. The others are here so that their time is waiting. */
RECORD(Mprobe, (int peer, int tag, MPI_Comm comm, MPI_Message *found, MPI_Status *status),
       (peer, tag, comm, found, KEPT(status)), swapped(call, comm, MPI_PROC_NULL, 0, 0, status))
POLL(Improbe, (int peer, int tag, MPI_Comm comm, int *flag, MPI_Message *found, MPI_Status *status),
     (peer, tag, comm, flag, found, KEPT(status)),
     if (*flag) swapped(call, comm, MPI_PROC_NULL, 0, 0, status))
RECORD(Mrecv, (void *data, int count, MPI_Datatype type, MPI_Message *found, MPI_Status *status),
       (data, count, type, found, status), )
RECORD(Probe, (int peer, int tag, MPI_Comm comm, MPI_Status *status), (peer, tag, comm, status), )
POLL(Iprobe, (int peer, int tag, MPI_Comm comm, int *flag, MPI_Status *status),
     (peer, tag, comm, flag, status), )

/* Requests */

static void *allocate(int count, size_t size) {
    void *memory = calloc(count > 0 ? count : 1, size);
    if (memory) return memory;
    pthread_mutex_lock(&lock);
    give_up();
    pthread_mutex_unlock(&lock);
    return NULL;
}

static MPI_Request *saved(Call *call, int count, MPI_Request *requests) {
    call->requests = allocate(count, sizeof *requests);
    if (call->requests && requests && count > 0)
        memcpy(call->requests, requests, count * sizeof *requests);
    return requests;
}

static MPI_Status *kept(Call *call, int count, MPI_Status *statuses) {
    if (statuses != MPI_STATUSES_IGNORE) return statuses;
    call->statuses = allocate(count, sizeof *statuses);
    return call->statuses ? call->statuses : statuses;
}

/* The first `count` requests, or those at `places`. */
static void completed(Call *call, int count, const int *places, MPI_Status *statuses) {
    for (int i = 0; count != MPI_UNDEFINED && i < count; i++) {
        int place = places ? places[i] : i;
        if (place != MPI_UNDEFINED && call->requests[place] != MPI_REQUEST_NULL)
            ended(call, number_of(call->requests[place]), statuses + i);
    }
}

#define REQUESTS int count, MPI_Request *requests
#define SAVED count, saved(call, count, requests)
#define ALL_KEPT (statuses = kept(call, count, statuses))

RECORD(Wait, (MPI_Request *request, MPI_Status *status), (saved(call, 1, request), KEPT(status)),
       completed(call, 1, NULL, status))
POLL(Test, (MPI_Request *request, int *flag, MPI_Status *status),
     (saved(call, 1, request), flag, KEPT(status)), if (*flag) completed(call, 1, NULL, status))
RECORD(Waitall, (REQUESTS, MPI_Status *statuses), (SAVED, ALL_KEPT),
       completed(call, count, NULL, statuses))
POLL(Testall, (REQUESTS, int *flag, MPI_Status *statuses), (SAVED, flag, ALL_KEPT),
     if (*flag) completed(call, count, NULL, statuses))
RECORD(Waitany, (REQUESTS, int *place, MPI_Status *status), (SAVED, place, KEPT(status)),
       completed(call, 1, place, status))
POLL(Testany, (REQUESTS, int *place, int *flag, MPI_Status *status),
     (SAVED, place, flag, KEPT(status)), if (*flag) completed(call, 1, place, status))
RECORD(Waitsome, (REQUESTS, int *found, int *places, MPI_Status *statuses),
       (SAVED, found, places, ALL_KEPT), completed(call, *found, places, statuses))
POLL(Testsome, (REQUESTS, int *found, int *places, MPI_Status *statuses),
     (SAVED, found, places, ALL_KEPT), completed(call, *found, places, statuses))

/* Open MPI hands out a new request if the old one is still in use. */
static void started(Call *call, int count, MPI_Request *requests) {
    for (int i = 0; i < count; i++) {
        begin_line(call, call->entered, "start");
        note(" %lld %lld\n", number_of(requests[i]), number_of(call->requests[i]));
    }
}

RECORD(Start, (MPI_Request *request), (saved(call, 1, request)), started(call, 1, request))
RECORD(Startall, (REQUESTS), (SAVED), started(call, count, requests))
RECORD(Request_free, (MPI_Request *request), (saved(call, 1, request)),
       event(call, "free", *call->requests))
RECORD(Cancel, (MPI_Request *request), (request),
       has_cancelled = true; event(call, "cancel", *request))

/* Collectives. An argument is read only where MPI says that it is significant. */

#define COLLECTIVE(name, nonblocking, parameters, arguments, ...)                       \
    BOTH(name, nonblocking, (LIST parameters, MPI_Comm comm), (LIST arguments, comm),   \
         if (follows(call, comm)) { __VA_ARGS__; })
#define REDUCTION(name, nonblocking, kind, parts)                                           \
    COLLECTIVE(name, nonblocking,                                                           \
               (const void *out, void *in, int count, MPI_Datatype type, MPI_Op op),        \
               (out, in, count, type, op), collective(call, kind, 0, parts * bytes(count, type)))
#define OUT const void *out, int out_count, MPI_Datatype out_type
#define IN void *in, int in_count, MPI_Datatype in_type
#define OUTS const void *out, const int *out_counts, const int *out_places
#define INS void *in, const int *in_counts, const int *in_places
#define OUT_IN out, out_count, out_type, in, in_count, in_type
#define OUT_BYTES bytes(out_count, out_type)
#define IN_BYTES bytes(in_count, in_type)
#define IS_ROOT (call->rank == root)
#define FOR_OTHERS \
    for (int step = 1, peer; peer = (call->rank + step) % call->ranks, step < call->ranks; step++)

static Number total(Call *call, const int *counts, MPI_Datatype type) {
    Number sum = 0;
    for (int i = 0; i < call->ranks; i++) sum += counts[i];
    return bytes(sum, type);
}

BOTH(Barrier, Ibarrier, (MPI_Comm comm), (comm),
     if (follows(call, comm)) collective(call, "barrier", 0, 0))
REDUCTION(Allreduce, Iallreduce, "all-reduce", 1)
REDUCTION(Scan, Iscan, "scan", 1)
REDUCTION(Exscan, Iexscan, "scan", 1)
REDUCTION(Reduce_scatter_block, Ireduce_scatter_block, "reduce-scatter", call->ranks)
COLLECTIVE(Bcast, Ibcast, (IN, int root), (in, in_count, in_type, root),
           collective(call, "broadcast", root, IN_BYTES))
COLLECTIVE(Reduce, Ireduce, (const void *out, IN, MPI_Op op, int root),
           (out, in, in_count, in_type, op, root), collective(call, "reduce", root, IN_BYTES))
COLLECTIVE(Reduce_scatter, Ireduce_scatter,
           (const void *out, void *in, const int *counts, MPI_Datatype type, MPI_Op op),
           (out, in, counts, type, op),
           collective(call, "reduce-scatter", 0, total(call, counts, type)))
COLLECTIVE(Gather, Igather, (OUT, IN, int root), (OUT_IN, root),
           collective(call, "gather", root, call->ranks * (IS_ROOT ? IN_BYTES : OUT_BYTES)))
COLLECTIVE(Scatter, Iscatter, (OUT, IN, int root), (OUT_IN, root),
           collective(call, "scatter", root, call->ranks * (IS_ROOT ? OUT_BYTES : IN_BYTES)))
COLLECTIVE(Allgather, Iallgather, (OUT, IN), (OUT_IN),
           collective(call, "all-gather", 0, call->ranks * IN_BYTES))
COLLECTIVE(Alltoall, Ialltoall, (OUT, IN), (OUT_IN), collective(call, "all-to-all", 0, IN_BYTES))
COLLECTIVE(Allgatherv, Iallgatherv, (OUT, INS, MPI_Datatype in_type),
           (out, out_count, out_type, in, in_counts, in_places, in_type),
           collective(call, "all-gather", 0, total(call, in_counts, in_type)))
COLLECTIVE(Gatherv, Igatherv, (OUT, INS, MPI_Datatype in_type, int root),
           (out, out_count, out_type, in, in_counts, in_places, in_type, root),
           if (!IS_ROOT) part(call, "send", root, OUT_BYTES);
           else FOR_OTHERS part(call, "receive", peer, bytes(in_counts[peer], in_type)))
COLLECTIVE(Scatterv, Iscatterv, (OUTS, MPI_Datatype out_type, IN, int root),
           (out, out_counts, out_places, out_type, in, in_count, in_type, root),
           if (!IS_ROOT) part(call, "receive", root, IN_BYTES);
           else FOR_OTHERS part(call, "send", peer, bytes(out_counts[peer], out_type)))

#define ALL_TO_ALL(name, nonblocking, Types, at_peer)                                          \
    COLLECTIVE(name, nonblocking, (OUTS, Types out_type, INS, Types in_type),                  \
               (out, out_counts, out_places, out_type, in, in_counts, in_places, in_type),     \
               if (out == MPI_IN_PLACE) out_counts = in_counts, out_type = in_type;            \
               FOR_OTHERS part(call, "receive", peer, bytes(in_counts[peer], in_type at_peer)); \
               FOR_OTHERS part(call, "send", peer, bytes(out_counts[peer], out_type at_peer)))
ALL_TO_ALL(Alltoallv, Ialltoallv, MPI_Datatype, )
ALL_TO_ALL(Alltoallw, Ialltoallw, const MPI_Datatype *, [peer])

/* Members make a communicator together, so they agree on how many with those members came before. */
#define MAKER(name, parameters, ...)                                                         \
    RECORD(name, (MPI_Comm old, LIST parameters), (old, __VA_ARGS__),                        \
           if (*made != MPI_COMM_NULL && (call->group = add_group(*made, true)) != UNFOLLOWED) \
               collective(call, "barrier", 0, 0);                                            \
           returned(call, NULL))
#define MADE MPI_Comm *made

MAKER(Comm_dup, (MADE), made)
MAKER(Comm_dup_with_info, (MPI_Info info, MADE), info, made)
MAKER(Comm_split, (int color, int key, MADE), color, key, made)
MAKER(Comm_split_type, (int type, int key, MPI_Info info, MADE), type, key, info, made)
MAKER(Comm_create, (MPI_Group group, MADE), group, made)
MAKER(Comm_create_group, (MPI_Group group, int tag, MADE), group, tag, made)
MAKER(Cart_create, (int count, const int *sides, const int *periods, int reorder, MADE),
      count, sides, periods, reorder, made)
MAKER(Cart_sub, (const int *remaining, MADE), remaining, made)
MAKER(Graph_create, (int count, const int *ends, const int *edges, int reorder, MADE),
      count, ends, edges, reorder, made)
MAKER(Dist_graph_create,
      (int count, const int *sources, const int *degrees, const int *targets, const int *weights,
       MPI_Info info, int reorder, MADE),
      count, sources, degrees, targets, weights, info, reorder, made)
MAKER(Dist_graph_create_adjacent,
      (int ins, const int *sources, const int *in_weights, int outs, const int *targets,
       const int *out_weights, MPI_Info info, int reorder, MADE),
      ins, sources, in_weights, outs, targets, out_weights, info, reorder, made)
MAKER(Intercomm_merge, (int is_high, MADE), is_high, made)
