/* Prints the nanoseconds that it takes to write a mebibyte to a new file, in small and in large pieces. */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"

enum {
    MIB = 1 << 20,
    FILE_MIB = 4,
    RUNS = 40,
};

static long time_file(const char *path, long step)
{
    static char bytes[MIB];
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    long start = clock_ns();

    for (long done = 0; done < (long)FILE_MIB * MIB; done += step) {
        if (write(fd, bytes, step) != step)
            err(1, "%s", path);
    }

    long took = clock_ns() - start;

    close(fd);
    unlink(path);
    return took;
}

static void report(const char *name, const char *path, long step)
{
    long best = LONG_MAX;

    for (int i = 0; i < RUNS; i++) {
        long took = time_file(path, step);

        best = MIN(best, took);
    }
    printf("%s=%ld\n", name, best / FILE_MIB);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: write FILE");
    report("page", argv[1], 4096);
    report("large", argv[1], MIB);
    return 0;
}
