/* probe_time BPF_PROGRAM_ID... -- COMMAND...: runs the command, and prints its CPU time and the time that the
 * kernel counted for those programs meanwhile, as work=NANOSECONDS and probe=NANOSECONDS. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "lib/bpf_stats.h"

static unsigned long long sum_run_times(char **ids)
{
    unsigned long long sum = 0;

    for (; strcmp(*ids, "--") != 0; ids++)
        sum += read_info(*ids).run_time_ns;
    return sum;
}

static long nanoseconds(struct timeval time)
{
    return time.tv_sec * 1000000000L + time.tv_usec * 1000;
}

int main(int argc, char **argv)
{
    struct rusage usage;
    int status = -1;
    int at = 1;

    while (at < argc && strcmp(argv[at], "--") != 0)
        at++;
    if (at + 1 >= argc)
        errx(2, "usage: probe_time BPF_PROGRAM_ID... -- COMMAND...");
    enable_stats();

    unsigned long long before = sum_run_times(argv + 1);
    pid_t pid = fork();

    if (pid == 0) {
        execvp(argv[at + 1], argv + at + 1);
        _exit(127);
    }
    if (pid < 0 || wait4(pid, &status, 0, &usage) < 0 || status)
        errx(1, "%s ended with wait status %d", argv[at + 1], status);
    printf("work=%ld\nprobe=%llu\n", nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime),
           sum_run_times(argv + 1) - before);
    return 0;
}
