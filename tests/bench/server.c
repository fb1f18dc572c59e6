/*
 * A stdio MCP server that costs next to nothing, so that it hides nothing of what stands before it. Each tool
 * takes a number `n`, and answers with one number as its text, but for `large`.
 *
 *     echo    n
 *     large   a reply of n MiB, whose text is like source code
 *     pend    no answer at all
 *     spawn   forks a process that exits, and waits for it
 *     hold    starts n sleepers, which end with the server or after LIFETIME
 *     breach  brings a job to n processes and forks once more; the microseconds from then until all are dead
 *     killpg  the same, but the job sends SIGKILL to its own process group in place of that fork
 */
#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/clock.h"

enum {
    LIFETIME = 400, /* seconds */
    JOB_LIFETIME = 5,
    LARGEST_NUMBER = 200,
};

static pid_t must_fork(void)
{
    pid_t pid = fork();

    if (pid < 0)
        err(1, "fork");
    return pid;
}

static _Noreturn void sleep_and_exit(unsigned seconds)
{
    sleep(seconds);
    _exit(0);
}

static long tool_echo(long n)
{
    return n;
}

static long tool_spawn(long n)
{
    pid_t pid = must_fork();

    if (pid == 0)
        _exit(0);
    return waitpid(pid, NULL, 0) == pid ? n : -1;
}

static long tool_hold(long n)
{
    pid_t server = getpid();

    for (long i = 0; i < n; i++) {
        if (must_fork() != 0)
            continue;
        close(STDOUT_FILENO);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sleep_and_exit(getppid() == server ? LIFETIME : 0);
    }
    return n;
}

/* The deed is done only when every sleeper sleeps. */
static _Noreturn void run_job(long n, bool kills_itself, long *began)
{
    int asleep[2];
    char byte;

    if (setpgid(0, 0) < 0 || pipe(asleep) < 0)
        _exit(1);
    for (long i = 1; i < n; i++) {
        if (must_fork() == 0) {
            close(asleep[1]);
            sleep_and_exit(JOB_LIFETIME);
        }
    }
    close(asleep[1]);
    if (read(asleep[0], &byte, 1) < 0)
        _exit(1);
    usleep(1000);
    *began = clock_ns();
    if (kills_itself)
        kill(0, SIGKILL);
    else
        (void)fork();
    sleep_and_exit(JOB_LIFETIME);
}

/* Each process holds a pipe, which it closes after it has given up its memory. -1 if any was not killed. */
static long time_death(long n, bool kills_itself)
{
    long *began = mmap(NULL, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    long killed = 0;
    int alive[2];
    char byte;

    if (began == MAP_FAILED || pipe(alive) < 0)
        err(1, "cannot prepare a job");

    pid_t job = must_fork();

    if (job == 0)
        run_job(n, kills_itself, began);
    close(alive[1]);
    if (read(alive[0], &byte, 1) < 0)
        err(1, "read");

    long took = *began ? (clock_ns() - *began) / 1000 : -1;

    for (int status; waitpid(-job, &status, 0) > 0;)
        killed += WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    close(alive[0]);
    munmap(began, sizeof(long));
    return killed >= n ? took : -1;
}

static long tool_breach(long n)
{
    return time_death(n, false);
}

static long tool_killpg(long n)
{
    return time_death(n, true);
}

static void reply(long id, const char *text, size_t length)
{
    char head[128];
    char tail[] = "\"}]}}\n";
    int head_length = snprintf(
        head, sizeof(head),
        "{\"jsonrpc\":\"2.0\",\"id\":%ld,\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"", id);
    struct iovec parts[] = {{head, head_length}, {(char *)text, length}, {tail, strlen(tail)}};

    if (writev(STDOUT_FILENO, parts, 3) != (ssize_t)(head_length + length + strlen(tail)))
        err(1, "write");
}

static void reply_large(long id, long mib)
{
    static const char lines[] =
        "    if (count > limit)\\n        return fail(\\\"too many: %d\\\", count);\\n"
        "    for (size_t i = 0; i < count; i++)\\n        total += items[i].size;\\n"
        "    /* The sum is checked again by whoever called, against its own limit. */\\n"
        "    report(total);\\n    return 0;\\n}\\n\\n";
    static char *text;
    static size_t made;
    size_t unit = strlen(lines);
    size_t length = ((size_t)mib << 20) / unit * unit;

    if (length > made && !(text = realloc(text, length)))
        err(1, "realloc");
    for (; made < length; made += unit)
        memcpy(text + made, lines, unit); // NOLINT(bugprone-not-null-terminated-result)
    reply(id, text, length);
}

static long number_after(const char *line, const char *key)
{
    const char *at = strstr(line, key);

    return at ? strtol(at + strlen(key), NULL, 10) : -1;
}

static void call(long id, const char *line)
{
    static const struct {
        const char *name;
        long (*run)(long n);
    } tools[] = {{"\"echo\"", tool_echo},
                 {"\"spawn\"", tool_spawn},
                 {"\"hold\"", tool_hold},
                 {"\"breach\"", tool_breach},
                 {"\"killpg\"", tool_killpg}};
    long n = number_after(line, "\"n\":");
    char text[32];

    if (n < 0 || n > LARGEST_NUMBER)
        errx(2, "n must be from 0 to %d", LARGEST_NUMBER);
    for (size_t i = 0; i < sizeof(tools) / sizeof(*tools); i++) {
        if (strstr(line, tools[i].name)) {
            reply(id, text, snprintf(text, sizeof(text), "%ld", tools[i].run(n)));
            return;
        }
    }
    if (!strstr(line, "\"pend\""))
        reply_large(id, n);
}

int main(void)
{
    char line[4096];

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    while (fgets(line, sizeof(line), stdin)) {
        long id = number_after(line, "\"id\":");

        if (strstr(line, "\"tools/call\""))
            call(id, line);
        else if (id >= 0)
            dprintf(STDOUT_FILENO, "{\"jsonrpc\":\"2.0\",\"id\":%ld,\"result\":{}}\n", id);
    }
    return 0;
}
