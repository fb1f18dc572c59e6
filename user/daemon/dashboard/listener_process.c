#include "daemon/dashboard/listener_process.h"

#include <errno.h>
#include <event2/buffer.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/text.h"

enum {
    FIRST_PAUSE_MS = 1000,
    LONGEST_PAUSE_MS = 60000,
    MAX_SINGLE_WRITE_BYTES = 256 << 10,
};

/* Returns the listener's status, as unprivileged_end() does. */
static int stop(struct listener_process *process)
{
    bufferevent_free(TAKE(process->socket));
    return unprivileged_end(TAKE_FD(process->pidfd));
}

static void start_later(struct listener_process *process)
{
    process->pause_ms = MIN(MAX(2 * process->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    evtimer_add(process->timer, CLOCK_DELAY(process->pause_ms));
}

static void set_fault(struct listener_process *process, const char *cause, const char *remedy)
{
    struct error fault;

    error_set(&fault, 0, "the dashboard and /metrics are off: %s; limits still hold, and %s", cause, remedy);
    if (!text_equal(fault.text, process->fault.text))
        log_error(0, "%s", fault.text);
    process->fault = fault;
}

static void lose(struct listener_process *process)
{
    int status = stop(process);
    struct error cause;

    if (status < 0)
        error_set(&cause, 0, "their listener has hung up");
    else if (WIFSIGNALED(status))
        error_set(&cause, 0, "their listener was ended by signal %d", WTERMSIG(status));
    else
        error_set(&cause, 0, "their listener exited with status %d", WEXITSTATUS(status));
    set_fault(process, cause.text, "it is started again after a pause");
    process->handlers->lost(process->context);
    if (clock_monotonic() - process->started > LONGEST_PAUSE_MS)
        process->pause_ms = 0;
    start_later(process);
}

static bool is_valid(const struct dashboard_request *request)
{
#define IS_ENDED(member) &&memchr(request->member, 0, sizeof(request->member))
    return request->route < ROUTE_COUNT && request->since >= 0 && request->until >= 0 &&
           request->step_ms >= 0 IS_ENDED(reason) DASHBOARD_QUERY_TEXTS(IS_ENDED);
}

/* Is called when bytes have come, and when every answer has been written. It takes a request only after that,
 * so a listener that floods the daemon, or reads nothing, makes it hold little and delays no session. */
static void take_request(struct bufferevent *socket, void *context)
{
    struct listener_process *process = context;
    struct dashboard_request request;

    if (evbuffer_get_length(bufferevent_get_input(socket)) < sizeof(request)) {
        bufferevent_enable(socket, EV_READ);
        return;
    }
    bufferevent_disable(socket, EV_READ);
    if (evbuffer_get_length(bufferevent_get_output(socket)))
        return;
    bufferevent_read(socket, &request, sizeof(request));
    if (is_valid(&request))
        process->handlers->request(process->context, &request);
    else
        lose(process);
}

static void on_event(struct bufferevent *socket, short what, void *process)
{
    (void)socket, (void)what;
    lose(process);
}

void listener_process_answer(struct listener_process *process, struct dashboard_answer answer,
                             const char *body)
{
    if (bufferevent_write(process->socket, &answer, sizeof(answer)) < 0 ||
        (answer.length && bufferevent_write(process->socket, body, answer.length) < 0))
        memory_exhausted();
}

/* Takes over `fd`. */
static void watch(struct listener_process *process, int fd)
{
    evutil_make_socket_nonblocking(fd);
    process->socket = bufferevent_socket_new(process->base, fd, BEV_OPT_CLOSE_ON_FREE);
    if (!process->socket)
        memory_exhausted();
    bufferevent_setcb(process->socket, take_request, take_request, on_event, process);
    bufferevent_set_max_single_write(process->socket, MAX_SINGLE_WRITE_BYTES);
    bufferevent_enable(process->socket, EV_READ);
    process->started = clock_monotonic();
    process->fault = (struct error){0};
    evtimer_del(process->timer);
}

static void announce(const struct listener_process *process, const char *listen, bool loopback)
{
    log_notice("the dashboard and /metrics are at %s://%s; `forkfence dashboard` prints a link",
               process->options->tls_cert ? "https" : "http", listen);
    if (!loopback && !process->options->tls_cert)
        log_notice("%s is open to other machines without TLS, so its tokens cross the network in the clear",
                   listen);
}

static int spawn(struct listener_process *process, struct error *error)
{
    const struct dashboard_options *options = process->options;
    bool loopback;
    CLEANUP(closep) int port = host_port_listen(&process->address, &loopback, error);
    int ends[2];

    if (port < 0)
        return port;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(error, -errno, "cannot create a socket for the dashboard's listener: %m");

    CLEANUP(closep) int near = ends[0];
    CLEANUP(closep) int far = ends[1];
    CLEANUP(freep) char *listen = host_port_format(&process->address);
    const char *arguments[] = {
        "forkfence", DASHBOARD_COMMAND, listen, options->tls_cert ? "https" : "http", options->hosts, NULL};
    int fds[] = {far, port, process->tls.cert, process->tls.key};
    int pidfd = unprivileged_spawn(UNPRIVILEGED_DASHBOARD, arguments, fds, options->tls_cert ? 4 : 2, error);

    if (pidfd < 0)
        return pidfd;
    process->pidfd = pidfd;
    watch(process, TAKE_FD(near));
    announce(process, listen, loopback);
    return 0;
}

static void keep_trying(struct listener_process *process, const struct error *error)
{
    set_fault(process, error->text, "the daemon goes on trying");
    start_later(process);
}

static void start_again(struct listener_process *process)
{
    struct error error;

    if (spawn(process, &error) < 0)
        keep_trying(process, &error);
}

DEFINE_CALLBACK(on_timer, start_again)

void listener_process_init(struct listener_process *process, struct event_base *base,
                           const struct dashboard_options *options, const struct host_port *address,
                           const struct listener_handlers *handlers, void *context)
{
    *process = (struct listener_process){
        .options = options,
        .handlers = handlers,
        .context = context,
        .base = base,
        .address = *address,
        .tls = TLS_COPIES_NONE,
        .pidfd = -1,
        .timer = timer_new(base, on_timer, process),
    };
}

int listener_process_start(struct listener_process *process, struct error *error)
{
    const struct dashboard_options *options = process->options;
    int r = options->tls_cert ? tls_copy(options->tls_cert, options->tls_key, &process->tls, error) : 0;

    return r ?: spawn(process, error);
}

void listener_process_fail(struct listener_process *process, int code, const struct error *error)
{
    process->fault = (struct error){0};
    /* The port may be that of the last daemon's listener, which dies a moment after its daemon. At boot, the
     * address may come later than the daemon. */
    if (code == -EADDRINUSE || code == -EADDRNOTAVAIL)
        keep_trying(process, error);
    else
        set_fault(process, error->text, "a reload (SIGHUP) tries again");
}

void listener_process_release(struct listener_process *process)
{
    if (process->socket)
        (void)stop(process);
    tls_copies_release(&process->tls);
    event_free(process->timer);
}
