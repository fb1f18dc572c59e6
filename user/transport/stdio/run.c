#include "transport/stdio/run.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>

#include "base/callback.h"
#include "base/clock.h"
#include "policy/stack.h"
#include "transport/stdio/client.h"
#include "transport/stdio/server.h"

enum {
    STALL_INTERVAL_MS = 250,
    MAX_OWN_BACKLOG_BYTES = 1 << 20,
    MMAP_THRESHOLD_BYTES = 1 << 20,
};

struct relay {
    struct gate_session *session;
    struct stdio_client client;
    struct stdio_server server;

    /* What happens to the server's current line, if that is not held whole. */
    enum {
        LONG_LINE_NONE,
        LONG_LINE_PASSING,
        LONG_LINE_DROPPING,
        LONG_LINE_CUT, /* its start has passed, and its rest is dropped */
    } long_line;
    struct buffer deferred; /* the gate's own answers, which wait while such a line is passing */
    size_t own_backlog;     /* bytes of the gate's own answers since the client last took all output */
    bool output_is_torn;    /* the server's output ended in the middle of a line */

    bool client_progressed; /* some of the client's input was taken since the stall timer was set */
    struct event *stall_timer;
    bool saw_server_exit;
};

/* A long line is handed from the reader to the writer without a copy, if the writer has nothing queued. */
static void write_output(struct relay *relay, const char *bytes, size_t length)
{
    struct writer *output = &relay->client.output;
    struct buffer line;

    if (output->fd >= 0 && writer_is_idle(output) &&
        framer_take_long(&relay->server.output.framer, bytes, length, &line))
        writer_adopt(output, line, length);
    else
        writer_write(output, bytes, length);
}

static void to_client(struct route *route, const char *bytes, size_t length, bool own)
{
    struct relay *relay = stdio_server_owner(route);

    if (own)
        relay->own_backlog += length;
    if (own && relay->output_is_torn) {
        relay->output_is_torn = false;
        writer_write(&relay->client.output, "\n", 1);
    }
    if (relay->long_line == LONG_LINE_PASSING)
        buffer_add(&relay->deferred, bytes, length);
    else
        write_output(relay, bytes, length);
    if (!own)
        relay->output_is_torn = bytes[length - 1] != '\n';
}

static bool has_written(struct route *route)
{
    const struct relay *relay = stdio_server_owner(route);

    return relay->client.output.fd >= 0 && writer_is_idle(&relay->client.output) && !relay->deferred.length;
}

static void client_done(struct route *route)
{
    struct relay *relay = stdio_server_owner(route);

    stdio_client_finish_line(&relay->client);
}

static bool client_keeps_up(void *owner)
{
    return writer_is_idle(&((struct relay *)owner)->client.output);
}

static void write_deferred(struct relay *relay, bool is_torn)
{
    if (is_torn)
        writer_write(&relay->client.output, "\n", 1);
    if (relay->deferred.length)
        writer_write(&relay->client.output, relay->deferred.data, relay->deferred.length);
    buffer_release(&relay->deferred);
}

static void cut(struct relay *relay)
{
    relay->long_line = LONG_LINE_CUT;
    write_deferred(relay, true);
}

static bool cut_long_line(struct route *route)
{
    struct relay *relay = stdio_server_owner(route);

    if (relay->long_line != LONG_LINE_PASSING || !client_keeps_up(relay))
        return false;
    cut(relay);
    return true;
}

static void pass_long_line(void *owner, const struct frame *piece, const struct partial_message *partial)
{
    struct relay *relay = owner;
    struct gate *gate = &relay->server.gate;

    if (piece->first)
        relay->long_line = gate_begin_oversized(gate, partial) ? LONG_LINE_PASSING : LONG_LINE_DROPPING;
    if (relay->long_line == LONG_LINE_PASSING && !gate_check_oversized(gate, partial))
        cut(relay);
    if (relay->long_line == LONG_LINE_PASSING)
        writer_write(&relay->client.output, piece->bytes, piece->length);
    if (!piece->last)
        return;

    bool passed = relay->long_line == LONG_LINE_PASSING;
    bool was_cut = relay->long_line == LONG_LINE_CUT;

    relay->long_line = LONG_LINE_NONE;
    write_deferred(relay, passed && !(piece->length && piece->bytes[piece->length - 1] == '\n'));
    if (!was_cut)
        gate_end_oversized(gate, partial, lenient_trim(piece->bytes, piece->length), passed);
}

/* Unread output of the server never makes the client wait, because a client may read nothing until it has
 * finished writing. Only the gate's own answers do. */
static bool client_must_wait(struct relay *relay)
{
    if (writer_is_idle(&relay->client.output) && !relay->deferred.length)
        relay->own_backlog = 0;
    return !server_stdin_is_idle(&relay->server.input) || relay->own_backlog > MAX_OWN_BACKLOG_BYTES;
}

static bool client_is_stalled(struct relay *relay)
{
    return relay->client.line_in_use || client_must_wait(relay);
}

static void pump_client(struct relay *relay)
{
    struct stdio_server *server = &relay->server;
    struct frame line;

    while (!client_is_stalled(relay) && stdio_client_read(&relay->client, &server->route, &line)) {
        relay->client_progressed = true;
        if (line.length)
            gate_from_client(&server->gate, &server->route, line.bytes, line.length);
    }
    if (client_is_stalled(relay) && !evtimer_pending(relay->stall_timer, NULL)) {
        relay->client_progressed = false;
        evtimer_add(relay->stall_timer, CLOCK_DELAY(STALL_INTERVAL_MS));
    }
}

/* While the server takes no input, the gate reads none, and so would never reach the end of it. The session
 * must still end when the client hangs up. */
static void check_stall(struct relay *relay)
{
    if (!relay->client_progressed && line_reader_is_hung_up(&relay->client.input))
        grace_begin(relay->session);
}

DEFINE_CALLBACK(on_stall_timer, check_stall)

static void check_ends(struct relay *relay)
{
    struct gate_session *session = relay->session;
    struct stdio_server *server = &relay->server;
    bool drained = stdio_server_is_drained(server);

    if (drained || (stdio_client_is_done(&relay->client) && server_stdin_is_idle(&server->input))) {
        /* Queued calls may still run, for as long as the server is given to exit. */
        call_queue_refuse_waiting(&session->calls.queue, NULL, drained);
        if (drained || (!server->gate.queued_count && stdio_server_ready_to_close(server)))
            writer_close(&server->input.writer);
        if (server->input.writer.fd < 0 || server->gate.queued_count)
            grace_begin(session);
    }
    /* A client that dies closes both pipes, and the gate may learn of either first. */
    if (relay->client.output.fd < 0)
        session->grace.is_due = true;
    if (session->leaving || relay->client.output.fd < 0 || (drained && session->child.exited))
        gate_session_close(session);
}

static void check_processes(struct relay *relay)
{
    const struct gate_session *session = relay->session;

    if (session->child.exited && !relay->saw_server_exit && !session->leaving &&
        !stdio_client_has_closed(&relay->client))
        stdio_server_warn_of_launcher(&relay->server);
    relay->saw_server_exit = session->child.exited;
    stdio_client_check_death(&relay->client);
}

static void pump(struct relay *relay)
{
    stdio_server_pump(&relay->server);
    check_processes(relay);
    if (!relay->session->leaving && !relay->session->child.exited)
        pump_client(relay);
    check_ends(relay);
}

static bool is_finished(const struct relay *relay)
{
    return relay->session->state == GATE_SESSION_CLOSED && stdio_server_is_drained(&relay->server) &&
           !relay->client.line_in_use && !relay->server.gate.queued_count;
}

static void relay_until_end(struct relay *relay)
{
    const struct writer *output = &relay->client.output;

    /* By default glibc raises this threshold after one long line, and then keeps the memory of the next. */
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
    relay->stall_timer = timer_new(relay->session->base, on_stall_timer, relay);
    stdio_client_watch(&relay->client);
    for (pump(relay); !is_finished(relay); pump(relay))
        gate_session_step(relay->session);
    gate_finish(&relay->server.gate);
    stdio_client_flush(&relay->client);
    if (output->error && output->error != EPIPE && output->error != ECONNRESET)
        gate_session_fail(relay->session, "cannot write to stdout: %s", strerror(output->error));
    event_free(relay->stall_timer);
}

static bool keeps_processes(const struct resources *resources)
{
    return resources_has(resources, RESOURCE_ON_SESSION_END) &&
           resources->value[RESOURCE_ON_SESSION_END] == ACTION_KEEP;
}

/* Whether the user has asked for something that a client's signal to the gate's process group would undo. */
static bool states_grace_or_keep(const struct gate_session *session)
{
    struct resources calls = policy_loosest_call_limits(session->options->policy, &session->options->limits);

    return resources_has(&session->resources, RESOURCE_SHUTDOWN_GRACE) ||
           keeps_processes(&session->resources) || keeps_processes(&calls);
}

void stdio_run(struct gate_session *session)
{
    static const struct stdio_server_handlers handlers = {to_client,      client_done, client_keeps_up,
                                                          pass_long_line, has_written, cut_long_line};
    struct relay relay = {.session = session};

    stdio_server_init(&relay.server, session, &handlers, &relay);
    /* With no probe, nothing would end the server after a SIGKILL that reached only the gate. */
    session->child.leads_group =
        !session->options->no_probe && states_grace_or_keep(session) && client_made_process_group();

    int result = stdio_client_init(&relay.client, session) ?: stdio_server_start(&relay.server);

    if (result < 0) {
        stdio_server_fail_start(&relay.server, result);
        gate_session_finish(session);
    } else {
        relay_until_end(&relay);
    }
    stdio_server_release(&relay.server);
    stdio_client_release(&relay.client);
}
