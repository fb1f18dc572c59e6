/* spawn COUNT COMMAND...: forks, execs and waits COUNT times, and prints the mean as ns=NANOSECONDS. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/clock.h"

static void spawn_and_wait(char **argv)
{
    int status;
    pid_t pid = fork();

    if (pid == 0) {
        execvp(argv[0], argv);
        _exit(127);
    }
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        err(1, "cannot run %s", argv[0]);
    if (status != 0)
        errx(1, "%s ended with wait status %d", argv[0], status);
}

int main(int argc, char **argv)
{
    long count = argc >= 3 ? strtol(argv[1], NULL, 10) : 0;

    if (count < 1)
        errx(2, "usage: spawn COUNT COMMAND...");

    long start = clock_ns();

    for (long i = 0; i < count; i++)
        spawn_and_wait(argv + 2);
    printf("ns=%ld\n", (clock_ns() - start) / count);
    return 0;
}
