/* A rank's file of calls, whose lines `_workloads/recorded/mpi.py` describes. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

typedef long long Number;
typedef struct { Number wall, cpu; } Time; /* in nanoseconds */

enum { LONGEST_NOTE = 512, SPIN_NANOSECONDS = 2000, FRESH_NANOSECONDS = 10000 };
static const Number MOST_BYTES = 4LL << 30; /* of all ranks, which is more than can be read */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int file = -1;
static char buffer[1 << 18];
static size_t filled;
static Number room;

/* The file is emptied, as the program may need the space. */
static void give_up(void) {
    if (file >= 0 && ftruncate(file, 0) == 0) close(file);
    file = -1;
}

static void flush(void) {
    int programs_errno = errno;
    if ((room -= filled) < 0) give_up();
    for (size_t done = 0; file >= 0 && done < filled;) {
        ssize_t written = write(file, buffer + done, filled - done);
        if (written > 0) done += written;
        else if (!written || errno != EINTR) give_up();
    }
    filled = 0;
    errno = programs_errno;
}

__attribute__((format(printf, 1, 2))) static void note(const char *format, ...) {
    va_list values;
    va_start(values, format);
    filled += vsnprintf(buffer + filled, LONGEST_NOTE, format, values);
    va_end(values);
    if (filled + LONGEST_NOTE > sizeof buffer) flush();
}

static void open_log(const char *folder, int rank, int ranks, bool has_threads) {
    char path[PATH_MAX + 32], host[256] = "";
    snprintf(path, sizeof path, "%s/rank-%d.calls", folder, rank);
    file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0 && errno == EEXIST) {
        snprintf(path, sizeof path, "%s/second-run", folder);
        close(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    }
    struct rlimit limit; /* a write past `ulimit -f` would kill the program */
    room = MOST_BYTES / ranks;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < (rlim_t)room) room = limit.rlim_cur;

    cpu_set_t cores;
    gethostname(host, sizeof host - 1);
    note("hxalloc-mpi 1 %d %d %d @%s", rank, ranks, has_threads, host);
    if (!sched_getaffinity(0, sizeof cores, &cores))
        for (int core = 0; core < CPU_SETSIZE; core++)
            if (CPU_ISSET(core, &cores)) note(" %d", core);
    note("\n");
}

static Number read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* The CPU's clock takes a system call, so shortly after one it is taken to follow the wall's. */
static Time now(void) {
    static Time known;
    Number wall = read_clock(CLOCK_MONOTONIC);
    if (wall - known.wall > FRESH_NANOSECONDS)
        known = (Time){wall, read_clock(CLOCK_PROCESS_CPUTIME_ID)};
    return (Time){wall, known.cpu + wall - known.wall};
}

/* Computation is the time between calls. */
static Time resumed, computed;

static void resume_computing(void) {
    now(); /* so that the system call is not the program's time */
    resumed = now();
}

/* A program that only spins between two polls is waiting. */
static void pause_computing(bool is_between_polls) {
    Time paused = now();
    Number wall = paused.wall - resumed.wall, cpu = paused.cpu - resumed.cpu;
    cpu = cpu < 0 ? 0 : cpu > wall ? wall : cpu; /* several threads may have run */
    if (is_between_polls && cpu < SPIN_NANOSECONDS) return;
    computed.wall += wall;
    computed.cpu += cpu;
}
