/* kernel: prints what a system call, a fork and a page fault take, each as NAME=PICOSECONDS. Each figure is
 * the best of many short runs, which leaves out those that were interrupted. */
#include <err.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/clock.h"

enum {
    RUNS = 40,
};

static long time_calls(long count)
{
    long start = clock_ns();

    for (long i = 0; i < count; i++)
        syscall(SYS_getppid);
    return clock_ns() - start;
}

static long time_forks(long count)
{
    long start = clock_ns();

    for (long i = 0; i < count; i++) {
        pid_t pid = fork();

        if (pid == 0)
            _exit(0);
        if (pid < 0 || waitpid(pid, NULL, 0) < 0)
            err(1, "fork");
    }
    return clock_ns() - start;
}

static long time_faults(long count)
{
    long page = getpagesize();
    char *memory = mmap(NULL, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        err(1, "mmap");

    long start = clock_ns();

    for (long i = 0; i < count; i++)
        ((volatile char *)memory)[i * page] = 1;

    long took = clock_ns() - start;

    munmap(memory, count * page);
    return took;
}

static void report(const char *name, long (*run)(long count), long count)
{
    long best = LONG_MAX;

    for (int i = 0; i < RUNS; i++) {
        long took = run(count);

        best = MIN(best, took);
    }
    printf("%s=%ld\n", name, best * 1000 / count);
}

int main(void)
{
    cpu_set_t here;

    /* Waking another CPU for each child would cost more, and vary more, than the fork. */
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    if (sched_setaffinity(0, sizeof(here), &here) < 0)
        err(1, "sched_setaffinity");
    report("call", time_calls, 2000);
    report("fork", time_forks, 4);
    report("fault", time_faults, 256); /* too few for a huge page */
    return 0;
}
