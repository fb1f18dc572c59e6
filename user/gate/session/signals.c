#include "gate/session/signals.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/proc/pidfd.h"
#include "base/proc/privileged.h"
#include "gate/session/shutdown.h"
#include "gate/session/terminal.h"

static void note_exit(struct gate_session *session, pid_t pid, int status)
{
    if (!child_is_alive(&session->child) || pid != session->child.pid)
        return;
    session->child.exited = true;
    session->child.status = status;
    shutdown_check(session);
    gate_session_wake(session);
}

static void reap(struct gate_session *session)
{
    struct gate_session *shared;
    int flags = WNOHANG | (session->options->agent ? WUNTRACED : 0);
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, flags)) > 0;) {
        if (WIFSTOPPED(status)) {
            if (pid == session->child.pid && session->state == GATE_SESSION_OPEN)
                terminal_follow_stop(&session->child, WSTOPSIG(status));
            continue;
        }
        excluded_pids_remove(&session->excluded_pids, pid);
        if (pid == session->daemon_pid) {
            session->daemon_pid = 0;
            shutdown_check(session);
        }
        if (privileged_note_exit(pid))
            gate_session_fail(session, "the process that kept this one's capabilities has gone");
        note_exit(session, pid, status);
        LIST_FOREACH(shared, &session->shared_sessions, shared_session_entry)
            note_exit(shared, pid, status);
    }
}

static bool ends_session(const struct gate_session *session, int signal_number)
{
    if (signal_number == SIGTSTP || signal_number == SIGTTIN || signal_number == SIGTTOU)
        return false;
    if (!session->started || session->state != GATE_SESSION_OPEN)
        return true;
    if (session->options->agent)
        return false;
    return signal_number == SIGTERM || signal_number == SIGHUP ||
           (signal_number == SIGINT && !session->options->interactive);
}

/* A terminal signals the whole group, but tells only a session's leader that it has hung up. */
static bool has_reached_child(const struct gate_session *session, const struct signalfd_siginfo *info)
{
    if (info->ssi_code == SI_KERNEL)
        return info->ssi_signo != SIGHUP;
    return session->options->agent && (pid_t)info->ssi_pid == session->child.pid;
}

static void on_signal(evutil_socket_t fd, short what, void *context)
{
    struct gate_session *session = context;
    struct signalfd_siginfo info;

    (void)what;
    while (read(fd, &info, sizeof(info)) == sizeof(info)) {
        int number = (int)info.ssi_signo;

        if (number == SIGCHLD) {
            reap(session);
        } else if (ends_session(session, number)) {
            grace_note_signal(session, number, (pid_t)info.ssi_pid);
            session->signal_number = number;
            gate_session_close(session);
        } else if (!has_reached_child(session, &info)) {
            pidfd_signal(session->child.pidfd, number);
        }
        /* A paused command would not act on Ctrl-C until there was room for it. */
        if ((number == SIGINT || number == SIGQUIT) && session->options->interactive && session->was_paused)
            (void)descendants_signal(&session->excluded_pids, SIGCONT);
    }
}

int signals_watch(struct gate_session *session, struct error *error)
{
    static const int numbers[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        sigaddset(&set, numbers[i]);
    /* The gate stops when its agent does, and only then. */
    if (session->options->agent) {
        sigaddset(&set, SIGTSTP);
        sigaddset(&set, SIGTTIN);
        sigaddset(&set, SIGTTOU);
    }
    sigprocmask(SIG_BLOCK, &set, NULL);

    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);

    if (fd < 0)
        return error_set(error, -errno, "cannot watch for signals: %m");
    session->signals = event_new(session->base, fd, EV_READ | EV_PERSIST, on_signal, session);
    event_add(session->signals, NULL);
    reap(session);
    return 0;
}

void signals_release(struct gate_session *session)
{
    if (!session->signals)
        return;

    CLEANUP(closep) int fd = event_get_fd(session->signals);

    event_free(TAKE(session->signals));
}
