#include "transport/stdio/client_process.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/proc/pidfd.h"
#include "base/proc/procfs.h"
#include "base/text.h"

enum {
    LAUNCHER_EXIT_TIMEOUT_MS = 1000, /* for a launcher that made the pipes to hand them on and exit */
    MAX_LINK_BYTES = 256,
};

/* Only the links are read, because following one to a file on a network could block. */
static bool writes_to_stdin_pipe(pid_t pid)
{
    CLEANUP(freep) char *path = procfs_path(pid, "fd");
    char wanted[MAX_LINK_BYTES] = {0};
    DIR *directory = readlink("/proc/self/fd/0", wanted, sizeof(wanted) - 1) > 0 ? opendir(path) : NULL;
    bool found = false;

    if (!directory)
        return false;
    for (const struct dirent *entry; !found && (entry = readdir(directory));) {
        char target[MAX_LINK_BYTES] = {0};
        struct stat link;

        /* The mode of a link shows how its descriptor was opened. */
        found = readlinkat(dirfd(directory), entry->d_name, target, sizeof(target) - 1) > 0 &&
                text_equal(target, wanted) &&
                fstatat(dirfd(directory), entry->d_name, &link, AT_SYMLINK_NOFOLLOW) == 0 &&
                (link.st_mode & (S_IRUSR | S_IWUSR)) == S_IWUSR;
    }
    closedir(directory);
    return found;
}

/* This tells the client from a launcher between it and the gate, which has only the reading end of stdin. */
static bool has_other_end_of_stdin(pid_t pid)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    struct stat input;

    if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0)
        return peer.pid == pid;
    return fstat(STDIN_FILENO, &input) == 0 && S_ISFIFO(input.st_mode) && writes_to_stdin_pipe(pid);
}

/* Returns a pidfd of the nearest ancestor that has the other end of stdin, or a negative errno. */
static int open_client(pid_t *pid)
{
    struct procfs_stat stat = {.parent = getppid()};

    for (int depth = 0; stat.parent > 0 && depth < PROCFS_MOST_ANCESTORS; depth++) {
        CLEANUP(closep) int pidfd = pidfd_from_pid(stat.parent);

        *pid = stat.parent;
        if (pidfd >= 0 && has_other_end_of_stdin(stat.parent))
            return TAKE_FD(pidfd);
        if (procfs_stat(stat.parent, &stat) < 0)
            break;
    }
    return -ESRCH;
}

static bool is_in_foreground(void)
{
    CLEANUP(closep) int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    return terminal >= 0 && tcgetpgrp(terminal) == getpgrp();
}

/* Only a program that started the gate can have given it a socket, or a pipe that has no name. */
static bool stdin_is_unnamed(void)
{
    char target[MAX_LINK_BYTES] = {0};

    return readlink("/proc/self/fd/0", target, sizeof(target) - 1) > 0 && target[0] != '/';
}

bool client_made_process_group(void)
{
    if (is_in_foreground() || !stdin_is_unnamed())
        return false;
    /* This also covers a client that cannot be found because its descriptors are unreadable. */
    if (getpgrp() == getpid())
        return true;

    pid_t client = 0;
    CLEANUP(closep) int pidfd = open_client(&client);

    return pidfd >= 0 && getpgid(client) != getpgrp();
}

/* A pidfd becomes readable once every thread has exited, and not when only the thread that started the gate
 * has. */
static void note_death(struct client_process *client)
{
    client->has_died = true;
}

DEFINE_CALLBACK(on_exit_of_client, note_death)

static void find_and_watch(struct client_process *client)
{
    pid_t pid;

    client->pidfd = open_client(&pid);
    if (client->pidfd < 0)
        return;
    event_assign(client->event, event_get_base(client->event), client->pidfd, EV_READ, on_exit_of_client,
                 client);
    event_add(client->event, NULL);
}

DEFINE_CALLBACK(on_timer, find_and_watch)

void client_process_watch(struct client_process *client, const struct gate_session *session)
{
    int64_t delay = MAX(session->began + LAUNCHER_EXIT_TIMEOUT_MS - clock_monotonic(), 0);

    *client = (struct client_process){.event = timer_new(session->base, on_timer, client), .pidfd = -1};
    evtimer_add(client->event, CLOCK_DELAY(delay));
}

bool client_process_has_closed(const struct line_reader *input)
{
    return input->framer.ended || line_reader_is_hung_up(input);
}

void client_process_check_death(const struct client_process *client, struct gate_session *session,
                                const struct line_reader *input, struct writer *output)
{
    if (!client->has_died || output->fd < 0)
        return;
    if (!session->leaving && !client_process_has_closed(input)) {
        log_notice("the client has died, so the session ends");
        session->grace.is_due = true;
    }
    /* Whoever still holds the pipes may never read, and the output would then wait for ever. */
    if (session->grace.is_due || !writer_is_idle(output))
        writer_close(output);
}

void client_process_release(struct client_process *client)
{
    event_free(client->event);
    closep(&client->pidfd);
}
