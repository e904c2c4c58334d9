// Preloaded into a server, makes fsync and fdatasync take at least 2 ms.
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SYNC_NS = 2000000, SECOND_NS = 1000000000 };

static int slowly(long call, int fd) {
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    end.tv_sec += (end.tv_nsec + SYNC_NS) / SECOND_NS;
    end.tv_nsec = (end.tv_nsec + SYNC_NS) % SECOND_NS;
    int result = (int)syscall(call, fd);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR) {
    }
    return result;
}

int fsync(int fd) { return slowly(SYS_fsync, fd); }
int fdatasync(int fd) { return slowly(SYS_fdatasync, fd); }
