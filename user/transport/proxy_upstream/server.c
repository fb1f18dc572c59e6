#include "transport/proxy_upstream/server.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/proc/pidfd.h"
#include "base/text.h"
#include "gate/session/shared_loop.h"
#include "protocol/connect.h"
#include "transport/proxy_upstream/holder.h"

#define NO_LONGER_LISTENS "the server no longer listens"

enum {
    START_INTERVAL_MS = 25,
    /* How long clients wait for a command to listen, before they are told that it does not. */
    START_TIMEOUT_MS = 10000,
    SEEK_INTERVAL_MS = 200,
    MAX_SEEK_INTERVAL_MS = 10000,
    CHECK_INTERVAL_MS = 1000,
};

void upstream_server_wake(struct upstream_server *server)
{
    event_active(server->wake, EV_TIMEOUT, 0);
}

static void wake_after(struct upstream_server *server, int64_t delay_ms)
{
    evtimer_add(server->wake, CLOCK_DELAY(delay_ms));
}

static void set_fault(struct upstream_server *server, const char *text)
{
    if (!text_equal(server->fault.text, text) && server->options->kind == UPSTREAM_SERVER_AUTO)
        log_notice("%s; requests are refused meanwhile", text);
    error_set(&server->fault, 0, "%s", text);
}

static void begin_ending(struct upstream_server *server, const char *cause)
{
    if (server->state == UPSTREAM_SERVER_ENDING)
        return;
    server->state = UPSTREAM_SERVER_ENDING;
    set_fault(server, cause);
    http_client_close_idle(server->http);
    upstream_server_wake(server);
}

const char *upstream_server_fault(struct upstream_server *server)
{
    if (server->state == UPSTREAM_SERVER_READY && server->options->kind == UPSTREAM_SERVER_AUTO &&
        !holder_still_listens(server))
        begin_ending(server, NO_LONGER_LISTENS);
    return server->state == UPSTREAM_SERVER_READY ? NULL : server->fault.text;
}

static const char *guard(void *server)
{
    return upstream_server_fault(server);
}

static void end_after_exit(struct upstream_server *server)
{
    begin_ending(server, "the server has exited");
}

DEFINE_CALLBACK(on_server_exit, end_after_exit)

static bool has_no_client(void *server)
{
    return !((struct upstream_server *)server)->clients;
}

static void on_policy_reloaded(struct gate_session *shared)
{
    struct upstream_server *server =
        (struct upstream_server *)((char *)shared - offsetof(struct upstream_server, shared));

    server->on_reloaded(server->owner);
}

static void open_shared_session(struct upstream_server *server)
{
    server->state = UPSTREAM_SERVER_OPENING;
    shared_session_open(&server->shared, server->loop_owner, &server->settings, server->wake);
    server->shared.ready_to_close = has_no_client;
    server->shared.leave_context = server;
    server->shared.policy_reloaded = on_policy_reloaded;
}

static int hold_process(struct upstream_server *server, pid_t pid, struct error *error)
{
    CLEANUP(closep) int pidfd = pidfd_from_pid(pid);

    if (pidfd < 0)
        return error_set(error, pidfd, "there is no process %d here (%s)", pid, strerror(-pidfd));
    if (procfs_pidfd_pid(pidfd) != pid)
        return error_set(error, -ESRCH, "/proc belongs to another pid namespace: mount this one's");
    if (!procfs_argv_read(&server->argv, pid) ||
        (server->options->kind == UPSTREAM_SERVER_AUTO && !holder_listens_now(server)))
        return error_set(error, -ESRCH, "process %d has exited, or is part of the kernel", pid);
    server->holder.pid = pid;
    server->settings.command = server->argv.words;
    server->pidfd = TAKE_FD(pidfd);
    server->exit_event = event_new(server->loop_owner->base, server->pidfd, EV_READ, on_server_exit, server);
    event_add(server->exit_event, NULL);
    return 0;
}

static void seek_later(struct upstream_server *server)
{
    wake_after(server, server->seek_delay_ms);
    server->seek_delay_ms = MIN(MAX(2 * server->seek_delay_ms, SEEK_INTERVAL_MS), MAX_SEEK_INTERVAL_MS);
}

static void seek(struct upstream_server *server)
{
    struct port_sockets sockets;
    struct error error;

    port_list(&server->port, &sockets);
    if (!sockets.count) {
        error_set(&error, 0, "no server listens on %s", server->options->destination->authority);
        set_fault(server, error.text);
        server->seek_delay_ms = 0;
        wake_after(server, SEEK_INTERVAL_MS);
    } else if (holder_find(server, &sockets, &error) < 0 ||
               hold_process(server, server->holder.pid, &error) < 0) {
        /* The socket of a server that is exiting is listed for a moment after its descriptors have gone, so
         * the first failures are not reported. */
        if (!*server->fault.text || server->seek_delay_ms > 2 * SEEK_INTERVAL_MS)
            set_fault(server, error.text);
        seek_later(server);
    } else {
        error_set(&server->fault, 0, "the server is not fenced yet");
        open_shared_session(server);
    }
}

static void start_shared_session(struct upstream_server *server)
{
    server->state = UPSTREAM_SERVER_JOINING;
    if (server->options->kind == UPSTREAM_SERVER_REMOTE) {
        shared_session_start_remote(&server->shared);
    } else if (server->options->kind == UPSTREAM_SERVER_COMMAND) {
        CLEANUP(closep) int null_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);

        shared_session_start(&server->shared, null_fd, -1);
    } else {
        shared_session_attach(&server->shared, server->pidfd);
    }
}

static bool is_delivered(void *http)
{
    return !http_client_load(http)->undelivered;
}

static void on_ready(void *context, int64_t number, const struct control_message *answer)
{
    struct upstream_server *server = context;
    pid_t pid = server->holder.pid ?: server->shared.child.pid;

    (void)number;
    if (server->state != UPSTREAM_SERVER_ASKING)
        return;
    if (!answer) {
        gate_session_fail(&server->shared, "the daemon does not answer, so the session cannot start");
        return;
    }
    server->state = UPSTREAM_SERVER_READY;
    server->seek_delay_ms = 0;
    if (pid)
        pacing_watch(&server->shared.calls, pid, is_delivered, server->http);
    if (server->holder.pid)
        log_notice("fenced process %d, the server at %s", pid, server->options->destination->name);
    upstream_server_wake(server);
}

static bool is_listened_on(const struct upstream_server *server)
{
    struct port_sockets sockets;

    port_list(&server->port, &sockets);
    return sockets.count;
}

/* Until the daemon is told `ready`, it counts each process that the command starts as part of the server. */
static void await_listening(struct upstream_server *server)
{
    server->state = UPSTREAM_SERVER_STARTING;
    if (server->options->kind == UPSTREAM_SERVER_COMMAND && !is_listened_on(server)) {
        error_set(&server->fault, 0, "the server does not listen on %s yet",
                  server->options->destination->authority);
        wake_after(server, START_INTERVAL_MS);
        return;
    }
    server->state = UPSTREAM_SERVER_ASKING;
    gate_session_ask_ready(&server->shared, on_ready, server);
}

static void end_shared_session(struct upstream_server *server)
{
    server->state = UPSTREAM_SERVER_OVER;
    event_release(TAKE(server->exit_event));
    (void)gate_session_end(&server->shared);
    closep(&server->pidfd);
    server->pidfd = -1;
}

static void pursue_ending(struct upstream_server *server)
{
    server->on_gone(server->owner);
    gate_session_close(&server->shared);
    if (server->clients || server->shared.state != GATE_SESSION_CLOSED)
        return;
    end_shared_session(server);
    if (server->options->kind == UPSTREAM_SERVER_AUTO) {
        server->state = UPSTREAM_SERVER_SEEKING;
        event_del(server->wake);
        seek_later(server);
    } else if (server->shared.failed) {
        server->loop_owner->failed = true;
        gate_session_close(server->loop_owner);
    } else {
        gate_session_fail(server->loop_owner, "%s", server->fault.text);
    }
}

static void check_for_end(struct upstream_server *server)
{
    const struct gate_session *shared = &server->shared;
    int status = shared->child.status;
    struct error cause;

    if (shared->failed) {
        begin_ending(server, shared->failure.text);
    } else if (server->state == UPSTREAM_SERVER_READY && server->options->kind == UPSTREAM_SERVER_AUTO &&
               !holder_listens_now(server)) {
        begin_ending(server, NO_LONGER_LISTENS);
    } else if (shared->child.exited) {
        error_set(&cause, 0,
                  WIFEXITED(status) ? "the server has exited with status %d"
                                    : "the server was killed by signal %d",
                  WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
        begin_ending(server, cause.text);
    }
}

static void proceed(struct upstream_server *server)
{
    if (server->state != UPSTREAM_SERVER_SEEKING && server->state != UPSTREAM_SERVER_OVER)
        check_for_end(server);
    if (server->state == UPSTREAM_SERVER_SEEKING)
        seek(server);
    else if (server->state == UPSTREAM_SERVER_OPENING && server->shared.opened)
        start_shared_session(server);
    else if ((server->state == UPSTREAM_SERVER_JOINING && server->shared.started) ||
             server->state == UPSTREAM_SERVER_STARTING)
        await_listening(server);
    else if (server->state == UPSTREAM_SERVER_READY && server->options->kind == UPSTREAM_SERVER_AUTO)
        wake_after(server, CHECK_INTERVAL_MS);
    else if (server->state == UPSTREAM_SERVER_ENDING)
        pursue_ending(server);
}

DEFINE_CALLBACK(on_wake, proceed)

/* Calls must reach the listener that is fenced, and not a proxy or another address of the same name. */
static int open_port(struct upstream_server *server, struct error *error)
{
    const struct destination *destination = server->options->destination;
    int r = port_open(&server->port, destination->host, destination->port, error);

    if (r == 0)
        http_client_pin(server->http, server->port.addresses);
    return r;
}

static bool drop_capabilities(struct upstream_server *server)
{
    struct gate_session *loop_owner = server->loop_owner;
    bool is_sought = server->options->kind == UPSTREAM_SERVER_AUTO;

    if (is_sought)
        port_allow_privileged(&server->port);
    if (is_sought || server->options->kind == UPSTREAM_SERVER_PID) {
        idle_allow_privileged();
        /* The host's daemon fences a running process only for a peer that may trace it. */
        if (loop_owner->address)
            connect_allow_privileged(loop_owner->address);
    }
    return loop_owner_drop_capabilities(loop_owner, server->options->kind == UPSTREAM_SERVER_COMMAND);
}

static int begin(struct upstream_server *server, struct error *error)
{
    const struct upstream_server_options *options = server->options;
    int r = options->kind == UPSTREAM_SERVER_REMOTE ? 0 : open_port(server, error);

    if (r == 0 && options->kind == UPSTREAM_SERVER_PID)
        r = hold_process(server, options->pid, error);
    if (r == 0 && options->kind == UPSTREAM_SERVER_COMMAND && is_listened_on(server))
        r = error_set(
            error, -EADDRINUSE,
            "another process already listens on %s, and would get the calls; stop it, or use --pid auto",
            options->destination->authority);
    if (r < 0 || !drop_capabilities(server))
        return r;
    if (options->kind == UPSTREAM_SERVER_AUTO) {
        server->state = UPSTREAM_SERVER_SEEKING;
        seek(server);
    } else {
        open_shared_session(server);
    }
    return 0;
}

bool upstream_server_open(struct upstream_server *server, const struct upstream_server_options *options,
                          struct gate_session *loop_owner)
{
    int64_t deadline = clock_monotonic() + START_TIMEOUT_MS;
    struct error error;

    server->options = options;
    server->loop_owner = loop_owner;
    server->state = UPSTREAM_SERVER_OVER;
    server->settings = *loop_owner->options;
    server->settings.loop_owner = false;
    server->pidfd = -1;
    server->http = http_client_new(loop_owner->base, options->destination);
    server->wake = timer_new(loop_owner->base, on_wake, server);
    http_client_set_guard(server->http, guard, server);
    if (begin(server, &error) < 0)
        gate_session_fail(loop_owner, "%s", error.text);
    while (!loop_owner->leaving && server->state != UPSTREAM_SERVER_READY &&
           server->state != UPSTREAM_SERVER_SEEKING &&
           (server->state != UPSTREAM_SERVER_STARTING || clock_monotonic() < deadline))
        gate_session_step(loop_owner);
    if (!loop_owner->leaving && server->state == UPSTREAM_SERVER_STARTING)
        log_notice("%s; requests are refused until it does", server->fault.text);
    return !loop_owner->leaving;
}

void upstream_server_release(struct upstream_server *server)
{
    if (server->state != UPSTREAM_SERVER_SEEKING && server->state != UPSTREAM_SERVER_OVER)
        end_shared_session(server);
    event_free(server->wake);
    http_client_free(server->http);
    port_release(&server->port);
    procfs_argv_release(&server->argv);
}
