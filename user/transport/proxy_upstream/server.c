#include "transport/proxy_upstream/server.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/proc/pidfd.h"
#include "base/text.h"
#include "gate/session/shared_loop.h"

enum {
    START_INTERVAL = 25,
    START_TIMEOUT_MS =
        10000, /* for a command to listen, before clients are served and told that it does not */
    SEEK_INTERVAL = 200,
    SLOWEST_SEEK = 10000,
    CHECK_INTERVAL = 1000,
};

void upstream_server_wake(struct upstream_server *upstream_server)
{
    event_active(upstream_server->wake, EV_TIMEOUT, 0);
}

static void wake_after(struct upstream_server *upstream_server, int64_t delay)
{
    evtimer_add(upstream_server->wake, CLOCK_DELAY(delay));
}

static void set_fault(struct upstream_server *upstream_server, const char *text)
{
    if (!text_equal(upstream_server->fault.text, text) &&
        upstream_server->options->kind == UPSTREAM_SERVER_AUTO)
        log_notice("%s; requests are refused meanwhile", text);
    error_set(&upstream_server->fault, 0, "%s", text);
}

static void begin_ending(struct upstream_server *upstream_server, const char *cause)
{
    if (upstream_server->state == UPSTREAM_SERVER_ENDING)
        return;
    upstream_server->state = UPSTREAM_SERVER_ENDING;
    set_fault(upstream_server, cause);
    pool_flush(upstream_server->pool);
    upstream_server_wake(upstream_server);
}

const char *upstream_server_fault(struct upstream_server *upstream_server)
{
    if (upstream_server->state == UPSTREAM_SERVER_READY &&
        upstream_server->options->kind == UPSTREAM_SERVER_AUTO &&
        !port_is_held(&upstream_server->port, &upstream_server->holder))
        begin_ending(upstream_server, "the server no longer listens");
    return upstream_server->state == UPSTREAM_SERVER_READY ? NULL : upstream_server->fault.text;
}

static const char *guard(void *upstream_server)
{
    return upstream_server_fault(upstream_server);
}

static void on_server_exit(evutil_socket_t fd, short what, void *upstream_server)
{
    (void)fd, (void)what;
    begin_ending(upstream_server, "the server has exited");
}

static bool has_no_client(void *upstream_server)
{
    return !((struct upstream_server *)upstream_server)->clients;
}

static void open_shared_session(struct upstream_server *upstream_server)
{
    upstream_server->state = UPSTREAM_SERVER_OPENING;
    shared_session_open(&upstream_server->shared, upstream_server->loop_owner, &upstream_server->settings,
                        upstream_server->wake);
    upstream_server->shared.ready_to_close = has_no_client;
    upstream_server->shared.leave_context = upstream_server;
}

static int hold_process(struct upstream_server *upstream_server, pid_t pid, struct error *error)
{
    CLEANUP(closep) int pidfd = pidfd_from_pid(pid);

    if (pidfd < 0)
        return error_set(error, pidfd, "there is no process %d here (%s)", pid, strerror(-pidfd));
    if (procfs_pidfd_pid(pidfd) != pid)
        return error_set(error, -ESRCH, "/proc belongs to another pid namespace: mount this one's");
    if (!procfs_argv_read(&upstream_server->argv, pid) ||
        (upstream_server->options->kind == UPSTREAM_SERVER_AUTO &&
         !port_is_held(&upstream_server->port, &upstream_server->holder)))
        return error_set(error, -ESRCH, "process %d has exited, or is part of the kernel", pid);
    upstream_server->holder.pid = pid;
    upstream_server->settings.command = upstream_server->argv.words;
    upstream_server->pidfd = TAKE_FD(pidfd);
    upstream_server->exit = event_new(upstream_server->loop_owner->base, upstream_server->pidfd, EV_READ,
                                      on_server_exit, upstream_server);
    event_add(upstream_server->exit, NULL);
    return 0;
}

static void seek_later(struct upstream_server *upstream_server)
{
    wake_after(upstream_server, upstream_server->delay);
    upstream_server->delay = MIN(MAX(2 * upstream_server->delay, SEEK_INTERVAL), SLOWEST_SEEK);
}

static void seek(struct upstream_server *upstream_server)
{
    struct port_sockets sockets;
    struct error error;

    port_list(&upstream_server->port, &sockets);
    if (!sockets.count) {
        error_set(&error, 0, "no server listens on %s", upstream_server->options->destination->authority);
        set_fault(upstream_server, error.text);
        upstream_server->delay = 0;
        wake_after(upstream_server, SEEK_INTERVAL);
    } else if (port_find_holder(&upstream_server->port, &sockets, &upstream_server->holder, &error) < 0 ||
               hold_process(upstream_server, upstream_server->holder.pid, &error) < 0) {
        /* The socket of a server that is exiting outlasts its descriptors for a moment. */
        if (!*upstream_server->fault.text || upstream_server->delay > 2 * SEEK_INTERVAL)
            set_fault(upstream_server, error.text);
        seek_later(upstream_server);
    } else {
        error_set(&upstream_server->fault, 0, "the server is not fenced yet");
        open_shared_session(upstream_server);
    }
}

static void join(struct upstream_server *upstream_server)
{
    upstream_server->state = UPSTREAM_SERVER_JOINING;
    if (upstream_server->options->kind == UPSTREAM_SERVER_REMOTE) {
        shared_session_start_remote(&upstream_server->shared);
    } else if (upstream_server->options->kind == UPSTREAM_SERVER_COMMAND) {
        CLEANUP(closep) int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

        shared_session_start(&upstream_server->shared, nothing, -1);
    } else {
        shared_session_attach(&upstream_server->shared, upstream_server->pidfd);
    }
}

static bool is_delivered(void *pool)
{
    return !pool_is_dialling(pool);
}

static void on_ready(void *context, int64_t number, const cJSON *answer)
{
    struct upstream_server *upstream_server = context;
    pid_t server = upstream_server->holder.pid ?: upstream_server->shared.child.pid;

    (void)number;
    if (upstream_server->state != UPSTREAM_SERVER_ASKING)
        return;
    if (!answer) {
        gate_session_fail(&upstream_server->shared,
                          "the daemon does not answer, so the session cannot start");
        return;
    }
    upstream_server->state = UPSTREAM_SERVER_READY;
    upstream_server->delay = 0;
    if (server)
        pacing_watch(&upstream_server->shared.calls, server, is_delivered, upstream_server->pool);
    if (upstream_server->holder.pid)
        log_notice("fenced process %d, the server at %s", server,
                   upstream_server->options->destination->name);
    upstream_server_wake(upstream_server);
}

static bool is_listened_on(const struct upstream_server *upstream_server)
{
    struct port_sockets sockets;

    port_list(&upstream_server->port, &sockets);
    return sockets.count;
}

/* Until the daemon hears `ready`, what the command starts is taken for the server. */
static void await_listening(struct upstream_server *upstream_server)
{
    upstream_server->state = UPSTREAM_SERVER_STARTING;
    if (upstream_server->options->kind == UPSTREAM_SERVER_COMMAND && !is_listened_on(upstream_server)) {
        error_set(&upstream_server->fault, 0, "the server does not listen on %s yet",
                  upstream_server->options->destination->authority);
        wake_after(upstream_server, START_INTERVAL);
        return;
    }
    upstream_server->state = UPSTREAM_SERVER_ASKING;
    link_ask(upstream_server->shared.calls.link, fields_new("ready"), on_ready, upstream_server);
}

static void end_shared_session(struct upstream_server *upstream_server)
{
    upstream_server->state = UPSTREAM_SERVER_OVER;
    if (upstream_server->exit)
        event_free(TAKE(upstream_server->exit));
    (void)gate_session_end(&upstream_server->shared);
    closep(&upstream_server->pidfd);
    upstream_server->pidfd = -1;
}

static void pursue_ending(struct upstream_server *upstream_server)
{
    upstream_server->evict(upstream_server->owner);
    gate_session_close(&upstream_server->shared);
    if (upstream_server->clients || upstream_server->shared.state != GATE_SESSION_CLOSED)
        return;
    end_shared_session(upstream_server);
    if (upstream_server->options->kind == UPSTREAM_SERVER_AUTO) {
        upstream_server->state = UPSTREAM_SERVER_SEEKING;
        event_del(upstream_server->wake);
        seek_later(upstream_server);
    } else if (upstream_server->shared.failed) {
        upstream_server->loop_owner->failed = true;
        gate_session_close(upstream_server->loop_owner);
    } else {
        gate_session_fail(upstream_server->loop_owner, "%s", upstream_server->fault.text);
    }
}

static void notice_end(struct upstream_server *upstream_server)
{
    const struct gate_session *shared = &upstream_server->shared;
    int status = shared->child.status;
    struct error cause;

    if (shared->failed) {
        begin_ending(upstream_server, shared->failure.text);
    } else if (shared->child.exited) {
        error_set(&cause, 0,
                  WIFEXITED(status) ? "the server has exited with status %d"
                                    : "the server was killed by signal %d",
                  WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
        begin_ending(upstream_server, cause.text);
    }
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    struct upstream_server *upstream_server = context;

    (void)fd, (void)what;
    if (upstream_server->state != UPSTREAM_SERVER_SEEKING && upstream_server->state != UPSTREAM_SERVER_OVER)
        notice_end(upstream_server);
    if (upstream_server->state == UPSTREAM_SERVER_SEEKING)
        seek(upstream_server);
    else if (upstream_server->state == UPSTREAM_SERVER_OPENING && upstream_server->shared.opened)
        join(upstream_server);
    else if ((upstream_server->state == UPSTREAM_SERVER_JOINING && upstream_server->shared.started) ||
             upstream_server->state == UPSTREAM_SERVER_STARTING)
        await_listening(upstream_server);
    else if (upstream_server->state == UPSTREAM_SERVER_READY &&
             upstream_server->options->kind == UPSTREAM_SERVER_AUTO &&
             !upstream_server_fault(upstream_server))
        wake_after(upstream_server, CHECK_INTERVAL);
    else if (upstream_server->state == UPSTREAM_SERVER_ENDING)
        pursue_ending(upstream_server);
}

static int begin(struct upstream_server *upstream_server, struct error *error)
{
    const struct upstream_server_options *options = upstream_server->options;
    int r = options->kind == UPSTREAM_SERVER_REMOTE
                ? 0
                : port_open(&upstream_server->port, options->destination, error);

    if (r == 0 && options->kind == UPSTREAM_SERVER_PID)
        r = hold_process(upstream_server, options->pid, error);
    if (r == 0 && options->kind == UPSTREAM_SERVER_COMMAND && is_listened_on(upstream_server))
        r = error_set(
            error, -EADDRINUSE,
            "another process already listens on %s, and would get the calls; stop it, or use --pid auto",
            options->destination->authority);
    if (r == 0 && options->kind == UPSTREAM_SERVER_AUTO) {
        upstream_server->state = UPSTREAM_SERVER_SEEKING;
        seek(upstream_server);
    } else if (r == 0) {
        open_shared_session(upstream_server);
    }
    return r;
}

bool upstream_server_open(struct upstream_server *upstream_server,
                          const struct upstream_server_options *options, struct gate_session *loop_owner)
{
    int64_t deadline = clock_monotonic() + START_TIMEOUT_MS;
    struct error error;

    upstream_server->options = options;
    upstream_server->loop_owner = loop_owner;
    upstream_server->state = UPSTREAM_SERVER_OVER;
    upstream_server->settings = *loop_owner->options;
    upstream_server->settings.loop_owner = false;
    upstream_server->pidfd = -1;
    upstream_server->pool = pool_new(loop_owner->base, options->destination);
    upstream_server->wake = evtimer_new(loop_owner->base, on_wake, upstream_server);
    pool_guard(upstream_server->pool, guard, upstream_server);
    if (begin(upstream_server, &error) < 0)
        gate_session_fail(loop_owner, "%s", error.text);
    while (!loop_owner->leaving && upstream_server->state != UPSTREAM_SERVER_READY &&
           upstream_server->state != UPSTREAM_SERVER_SEEKING &&
           (upstream_server->state != UPSTREAM_SERVER_STARTING || clock_monotonic() < deadline))
        gate_session_step(loop_owner);
    if (!loop_owner->leaving && upstream_server->state == UPSTREAM_SERVER_STARTING)
        log_notice("%s; requests are refused until it does", upstream_server->fault.text);
    return !loop_owner->leaving;
}

void upstream_server_release(struct upstream_server *upstream_server)
{
    if (upstream_server->state != UPSTREAM_SERVER_SEEKING && upstream_server->state != UPSTREAM_SERVER_OVER)
        end_shared_session(upstream_server);
    event_free(upstream_server->wake);
    pool_free(upstream_server->pool);
    port_release(&upstream_server->port);
    procfs_argv_release(&upstream_server->argv);
}
