#include "transport/stdio/run.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>

#include "base/clock.h"
#include "base/io/line_reader.h"
#include "gate/rpc/gate.h"
#include "gate/sandboxes/tracker.h"
#include "mcp/reply.h"
#include "transport/stdio/client_process.h"
#include "transport/stdio/server_stdin.h"

enum {
    STALL_INTERVAL = 250,
    MAX_OWN_BACKLOG = 1 << 20,
    RETURNED_SIZE = 1 << 20,
};

/* What one side sends. */
struct source {
    struct line_reader reader;
    bool with_gate;                 /* its last frame is still in use */
    struct partial_message partial; /* of a line that is too long */
};

struct relay {
    struct route route; /* first, so that it converts to the whole */
    struct gate_session *session;
    struct gate gate;
    struct source client;
    struct source server;
    struct writer output;
    struct server_stdin server_stdin;

    enum {
        LONG_LINE_NONE,
        LONG_LINE_PASSING,
        LONG_LINE_DROPPING,
    } long_line;            /* of the server's */
    struct buffer deferred; /* the gate's answers, while such a line is passing */
    size_t own_backlog;     /* bytes of its answers since the output was last idle */
    bool torn;              /* the server's output ended in the middle of a line */

    bool progressed; /* the client has had a line taken since the stall timer was set */
    struct event *stall_timer;
    struct client_process client_process;
    bool saw_exit; /* of the server */
};

static void to_server(struct route *route, const char *bytes, size_t length, bool has_call)
{
    server_stdin_write(&((struct relay *)route)->server_stdin, bytes, length, has_call);
}

static void write_output(struct relay *relay, const char *bytes, size_t length)
{
    struct buffer line;

    if (relay->output.fd >= 0 && writer_is_idle(&relay->output) &&
        framer_take_long(&relay->server.reader.framer, bytes, length, &line))
        writer_adopt(&relay->output, line, length);
    else
        writer_write(&relay->output, bytes, length);
}

static void to_client(struct route *route, const char *bytes, size_t length, bool own)
{
    struct relay *relay = (struct relay *)route;

    if (own)
        relay->own_backlog += length;
    if (own && relay->torn) {
        relay->torn = false;
        writer_write(&relay->output, "\n", 1);
    }
    if (relay->long_line == LONG_LINE_PASSING)
        buffer_add(&relay->deferred, bytes, length);
    else
        write_output(relay, bytes, length);
    if (!own)
        relay->torn = bytes[length - 1] != '\n';
}

static void client_done(struct route *route)
{
    ((struct relay *)route)->client.with_gate = false;
}

static void server_done(struct route *route)
{
    ((struct relay *)route)->server.with_gate = false;
}

static void take_from_client(struct relay *relay, const struct frame *frame)
{
    struct source *client = &relay->client;

    relay->progressed = true;
    if (frame->oversized) {
        partial_message_add(&client->partial, frame->bytes, frame->length);
        if (frame->last) {
            gate_refuse_oversized(&relay->route, &client->partial);
            partial_message_release(&client->partial);
        }
    } else if (lenient_trim(frame->bytes, frame->length).length) {
        client->with_gate = true;
        gate_from_client(&relay->gate, &relay->route, frame->bytes, frame->length);
    }
}

static void pass_long_line(struct relay *relay, const struct frame *frame)
{
    struct partial_message *partial = &relay->server.partial;

    partial_message_add(partial, frame->bytes, frame->length);
    if (frame->first)
        relay->long_line =
            gate_begin_oversized(&relay->gate, partial) ? LONG_LINE_PASSING : LONG_LINE_DROPPING;
    if (relay->long_line == LONG_LINE_PASSING)
        writer_write(&relay->output, frame->bytes, frame->length);
    if (!frame->last)
        return;

    bool passed = relay->long_line == LONG_LINE_PASSING;

    relay->long_line = LONG_LINE_NONE;
    if (relay->deferred.length)
        writer_write(&relay->output, relay->deferred.data, relay->deferred.length);
    buffer_release(&relay->deferred);
    gate_end_oversized(&relay->gate, partial, passed);
    partial_message_release(partial);
}

static void take_from_server(struct relay *relay, const struct frame *frame)
{
    if (frame->oversized) {
        pass_long_line(relay, frame);
        return;
    }
    if (server_stdin_is_starting(&relay->server_stdin) &&
        reply_is_rpc(lenient_trim(frame->bytes, frame->length)))
        server_stdin_set_ready(&relay->server_stdin);
    relay->server.with_gate = true;
    gate_from_server(&relay->gate, &relay->route, frame->bytes, frame->length);
}

/* The server's output does not count: a client may read nothing until it has finished writing. */
static bool client_must_wait(struct relay *relay)
{
    if (writer_is_idle(&relay->output) && !relay->deferred.length)
        relay->own_backlog = 0;
    return !server_stdin_is_idle(&relay->server_stdin) || relay->own_backlog > MAX_OWN_BACKLOG;
}

static void pump_client(struct relay *relay)
{
    struct frame frame;

    while (!relay->client.with_gate && !client_must_wait(relay) &&
           line_reader_next(&relay->client.reader, &frame))
        take_from_client(relay, &frame);
    if ((relay->client.with_gate || client_must_wait(relay)) && !evtimer_pending(relay->stall_timer, NULL)) {
        relay->progressed = false;
        evtimer_add(relay->stall_timer, CLOCK_DELAY(STALL_INTERVAL));
    }
}

/* What is left after the end is in memory already, so it need not wait for the client. */
static void pump_server(struct relay *relay)
{
    struct source *server = &relay->server;
    struct frame frame;

    while (!server->with_gate && (writer_is_idle(&relay->output) || server->reader.framer.ended) &&
           line_reader_next(&server->reader, &frame))
        take_from_server(relay, &frame);
}

static bool source_is_done(const struct source *source)
{
    return !source->with_gate && line_reader_is_done(&source->reader);
}

/* The end of the input cannot be read while the server takes none, and the session must still end. */
static void on_stall(evutil_socket_t fd, short what, void *context)
{
    struct relay *relay = context;

    (void)fd;
    (void)what;
    if (!relay->progressed && line_reader_is_hung_up(&relay->client.reader))
        grace_begin(relay->session);
}

/* Whether nothing is left to ask of the server. */
static bool ready_to_close(void *context)
{
    struct relay *relay = context;

    return relay->session->child.exited || source_is_done(&relay->server) ||
           relay->server_stdin.writer.fd < 0 || sandbox_tracker_ready_to_close(relay->gate.tracker);
}

static void relay_check_ends(struct relay *relay)
{
    bool drained = source_is_done(&relay->server);

    if (drained || (source_is_done(&relay->client) && server_stdin_is_idle(&relay->server_stdin))) {
        /* Queued calls have as long as the server has to exit. */
        call_queue_refuse_waiting(&relay->session->calls.queue, NULL, drained);
        if (drained || (!relay->gate.queued_count && ready_to_close(relay)))
            writer_close(&relay->server_stdin.writer);
        if (relay->server_stdin.writer.fd < 0 || relay->gate.queued_count)
            grace_begin(relay->session);
    }
    /* A client that dies closes both pipes, and the gate may learn of either first. */
    if (relay->output.fd < 0)
        relay->session->grace.is_due = true;
    if (relay->session->leaving || relay->output.fd < 0 || (drained && relay->session->child.exited))
        gate_session_close(relay->session);
}

static void relay_check_processes(struct relay *relay)
{
    struct gate_session *session = relay->session;
    const struct line_reader *input = &relay->client.reader;

    if (session->child.exited && !relay->saw_exit && !session->leaving && !client_process_has_closed(input))
        server_stdin_warn_of_launcher(&relay->server_stdin, relay->server.reader.fd);
    relay->saw_exit = session->child.exited;
    client_process_check_death(&relay->client_process, session, input, &relay->output);
}

static void relay_pump(struct relay *relay)
{
    struct gate_session *session = relay->session;

    pump_server(relay);
    /* Jobs may have inherited the pipe, so its end of file may never come. */
    if (!relay->server.with_gate && (session->child.exited || session->state == GATE_SESSION_CLOSED)) {
        line_reader_drain(&relay->server.reader);
        pump_server(relay);
    }
    relay_check_processes(relay);
    if (!session->leaving && !session->child.exited)
        pump_client(relay);
    relay_check_ends(relay);
}

static void relay_loop(struct relay *relay)
{
    struct gate_session *session = relay->session;

    for (relay_pump(relay); session->state != GATE_SESSION_CLOSED || !source_is_done(&relay->server) ||
                            relay->client.with_gate || relay->gate.queued_count;
         relay_pump(relay))
        gate_session_step(session);
    gate_finish(&relay->gate);
    while (!writer_is_idle(&relay->output) && !session->signal_number && !relay->client_process.has_died)
        gate_session_step(session);
    if (relay->output.error && relay->output.error != EPIPE && relay->output.error != ECONNRESET)
        gate_session_fail(session, "cannot write to stdout: %s", strerror(relay->output.error));
}

static bool keeps_processes(const struct resources *resources)
{
    return resources_has(resources, RESOURCE_ON_SESSION_END) &&
           resources->value[RESOURCE_ON_SESSION_END] == ACTION_KEEP;
}

/* Whether the user has asked for something that a client's signal to the gate's process group would undo. */
static bool states_grace_or_keep(const struct gate_session *session)
{
    const struct policy *policy = session->options->policy;
    struct resources calls = policy_call_resources(policy, "");

    policy_loosen_by_tools(policy, &calls);
    resources_overlay(&calls, &session->options->limits);
    return resources_has(&session->resources, RESOURCE_SHUTDOWN_GRACE) ||
           keeps_processes(&session->resources) || keeps_processes(&calls);
}

static int relay_start_server(struct relay *relay, int *server_output)
{
    CLEANUP(close_pair) int input[2] = {-1, -1};
    CLEANUP(close_pair) int output[2] = {-1, -1};
    struct gate_session *session = relay->session;

    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        return -errno;

    int result = writer_init(&relay->output, session->base, STDOUT_FILENO);

    if (result == 0)
        result = server_stdin_init(&relay->server_stdin, session, input[1]);
    if (result < 0)
        return result;
    close(TAKE_FD(input[1]));
    /* With no probe, nothing would end the server after a SIGKILL that reached only the gate. */
    session->child.leads_group =
        !session->options->no_probe && states_grace_or_keep(session) && client_made_process_group();
    gate_session_start(session, 0, input[0], output[1]);
    *server_output = TAKE_FD(output[0]);
    return 0;
}

void stdio_run(struct gate_session *session)
{
    CLEANUP(closep) int server_output = -1;
    struct relay relay = {
        .route = {to_server, to_client, client_done, .server_done = server_done},
        .session = session,
        .output.fd = -1,
        .server_stdin.writer.fd = -1,
    };
    int result = relay_start_server(&relay, &server_output);

    if (result < 0) {
        gate_session_fail(session, "cannot connect the server's stdin and stdout: %s", strerror(-result));
        gate_session_finish(session);
    } else {
        /* Left to itself, glibc raises this after one long line, and keeps the memory of the next. */
        mallopt(M_MMAP_THRESHOLD, RETURNED_SIZE);
        gate_init(&relay.gate, &session->calls.own);
        relay.stall_timer = evtimer_new(session->base, on_stall, &relay);
        client_process_watch(&relay.client_process, session);
        line_reader_init(&relay.client.reader, session->base, STDIN_FILENO);
        line_reader_init(&relay.server.reader, session->base, server_output);
        relay.gate.tracker = sandbox_tracker_new(
            &relay.gate, &relay.route, (const int *[]){&relay.server_stdin.writer.fd, &server_output});
        session->ready_to_close = ready_to_close;
        session->leave_context = &relay;
        relay_loop(&relay);
        session->ready_to_close = NULL;
        sandbox_tracker_free(relay.gate.tracker);
        line_reader_release(&relay.client.reader);
        line_reader_release(&relay.server.reader);
        partial_message_release(&relay.client.partial);
        event_free(relay.stall_timer);
        client_process_release(&relay.client_process);
    }
    server_stdin_release(&relay.server_stdin);
    writer_close(&relay.output);
}
