/*
 * client COMMAND...: a stdio MCP client for server.c that costs as little as that does. For each line "COUNT
 * PAUSE" on its stdin, it makes COUNT calls of `echo`, each after a pause of that many microseconds, and then
 * prints their round trips in nanoseconds on one line.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/clock.h"

struct server {
    pid_t pid;
    int input;
    int output;
};

static struct server start(char **argv)
{
    int input[2];
    int output[2];

    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        err(1, "pipe");

    pid_t pid = fork();

    if (pid == 0) {
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        execvp(argv[0], argv);
    }
    if (pid <= 0)
        err(1, "cannot run %s", argv[0]);
    close(input[0]);
    close(output[1]);
    return (struct server){pid, input[1], output[0]};
}

/* Gives the round trip. The reply must end in `expected`. */
static long ask(const struct server *server, const char *request, const char *expected)
{
    static long id;
    char line[1024];
    int length = snprintf(line, sizeof(line), "{\"jsonrpc\":\"2.0\",\"id\":%ld,%s}\n", ++id, request);
    long began = clock_ns();

    if (write(server->input, line, length) != length)
        err(1, "write");

    ssize_t got = read(server->output, line, sizeof(line) - 1);
    long took = clock_ns() - began;

    line[got < 0 ? 0 : got] = '\0';
    if (!strstr(line, expected))
        errx(1, "a wrong reply: %s", line);
    return took;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: client COMMAND...");

    struct server server = start(argv + 1);
    char order[64];
    int status;

    ask(&server, "\"method\":\"ping\"", "\"result\":{}}\n");
    while (fgets(order, sizeof(order), stdin)) {
        char *rest;
        long count = strtol(order, &rest, 10);
        long pause = strtol(rest, NULL, 10);

        for (long i = 0; i < count; i++) {
            if (pause)
                usleep(pause);
            printf("%ld ",
                   ask(&server,
                       "\"method\":\"tools/call\",\"params\":{\"name\":\"echo\",\"arguments\":{\"n\":1}}",
                       "\"text\":\"1\"}]}}\n"));
        }
        printf("\n");
        (void)fflush(stdout);
    }
    close(server.input);
    return waitpid(server.pid, &status, 0) < 0 || status;
}
