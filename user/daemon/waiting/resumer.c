#include "daemon/waiting/resumer.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/waiting/freezer.h"
#include "probe/waits.h"

enum {
    PASS_PAUSE_US = 10000,
    MOST_PASSES = 500,
};

/* Returns whether it found a stopped process. */
static bool resume_once(const struct probe *probe)
{
    CLEANUP(buffer_release) struct buffer stops = {0};

    waits_stay_active(probe, 0);
    freezer_thaw_all_now(probe);
    waits_read_stops(probe, &stops);
    for (size_t at = 0; at < stops.length; at += sizeof(struct stopped_process))
        waits_resume(probe, (const struct stopped_process *)(stops.data + at));
    return stops.length;
}

/* One pass is not enough if the probe is stopping a process at that very moment. */
void resumer_resume_all(const struct probe *probe)
{
    for (int pass = 0; resume_once(probe) && pass < MOST_PASSES; pass++)
        usleep(PASS_PAUSE_US);
}

static int compare_numbers(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* The child must not keep the daemon's sockets, locks and programs alive. */
static void close_all_but(int *kept, size_t count)
{
    unsigned from = 0;

    qsort(kept, count, sizeof(*kept), compare_numbers);
    for (size_t i = 0; i < count; from = (unsigned)kept[i++] + 1) {
        if (from < (unsigned)kept[i])
            (void)syscall(SYS_close_range, from, kept[i] - 1, 0);
    }
    (void)syscall(SYS_close_range, from, ~0U, 0);
}

/* The child execs nothing, because it would lose the capabilities that it needs. */
static _Noreturn void run_child(const struct probe *probe, int socket)
{
    int kept[] = {socket, probe->wait_stops_fd, probe->wait_cgroups_fd, probe->processes_fd};
    char byte;

    close_all_but(kept, ARRAY_SIZE(kept));
    (void)setsid();
    (void)prctl(PR_SET_NAME, "forkfence-wait");
    while (read(socket, &byte, 1) < 0 && errno == EINTR)
        ;
    resumer_resume_all(probe);
    _exit(0);
}

void resumer_finish(struct resumer *resumer)
{
    if (!resumer->pid)
        return;

    int socket = event_get_fd(resumer->gone);

    event_free(TAKE(resumer->gone));
    close(socket);
    while (waitpid(resumer->pid, NULL, 0) < 0 && errno == EINTR)
        ;
    resumer->pid = 0;
}

DEFINE_CALLBACK(on_gone, resumer_finish)

int resumer_require(struct resumer *resumer, struct daemon *daemon)
{
    sigset_t all, before;
    int ends[2];

    if (resumer->pid)
        return 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    pid_t pid = fork();
    int r = pid < 0 ? -errno : 0;

    if (pid == 0)
        run_child(daemon->probe, ends[1]);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    if (r < 0) {
        close(ends[0]);
        return r;
    }
    resumer->pid = pid;
    resumer->gone = event_new(daemon->base, ends[0], EV_READ, on_gone, resumer);
    event_add(resumer->gone, NULL);
    return 0;
}
