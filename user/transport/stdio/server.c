#include "transport/stdio/server.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "gate/sandboxes/tracker.h"
#include "gate/session/shared_loop.h"
#include "mcp/reply.h"

enum {
    STREAMED_FROM = 256 << 10, /* bytes of an unfinished line */
};

static void to_server(struct route *route, const char *bytes, size_t length, bool has_call)
{
    server_stdin_write(&((struct stdio_server *)route)->input, bytes, length, has_call);
}

static void server_done(struct route *route)
{
    struct stdio_server *server = (struct stdio_server *)route;

    server->line_in_use = false;
    if (server->wake)
        event_active(server->wake, EV_TIMEOUT, 0);
}

void stdio_server_init(struct stdio_server *server, struct gate_session *session,
                       const struct stdio_server_handlers *handlers, void *owner)
{
    *server = (struct stdio_server){
        .route = {to_server, handlers->to_client, handlers->client_done, .server_done = server_done,
                  .has_written = handlers->has_written, .cut_long_line = handlers->cut_long_line},
        .handlers = handlers,
        .owner = owner,
        .session = session,
        .input.writer.fd = -1,
    };
}

/* Keeps the gate's ends, and stores the command's stdin and stdout in `command_ends`. */
static int open_pipes(struct stdio_server *server, int command_ends[2])
{
    CLEANUP(close_pair) int input[2] = {-1, -1};
    CLEANUP(close_pair) int output[2] = {-1, -1};

    assert(!server->connected);
    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        return -errno;

    int result = server_stdin_init(&server->input, server->session, input[1]);

    if (result < 0)
        return result;
    line_reader_init(&server->output, server->session->base, TAKE_FD(output[0]));
    command_ends[STDIN_FILENO] = TAKE_FD(input[0]);
    command_ends[STDOUT_FILENO] = TAKE_FD(output[1]);
    return 0;
}

bool stdio_server_is_drained(const struct stdio_server *server)
{
    return !server->connected || (!server->line_in_use && line_reader_is_done(&server->output));
}

bool stdio_server_has_ended(const struct stdio_server *server)
{
    return server->session->child.exited && stdio_server_is_drained(server);
}

bool stdio_server_ready_to_close(struct stdio_server *server)
{
    return server->session->child.exited || stdio_server_is_drained(server) || server->input.writer.fd < 0 ||
           sandbox_tracker_ready_to_close(server->gate.tracker);
}

static bool ready_to_close(void *server)
{
    return stdio_server_ready_to_close(server);
}

static void connect_gate(struct stdio_server *server)
{
    struct gate_session *session = server->session;

    gate_init(&server->gate, &session->calls.own);
    server->gate.tracker = sandbox_tracker_new(&server->gate, &server->route,
                                               (const int *[]){&server->input.writer.fd, &server->output.fd});
    server->connected = true;
    session->ready_to_close = ready_to_close;
    session->leave_context = server;
}

int stdio_server_start(struct stdio_server *server)
{
    int command_ends[2] = {-1, -1};
    int result = open_pipes(server, command_ends);

    if (result < 0)
        return result;
    gate_session_start(server->session, 0, command_ends[STDIN_FILENO], command_ends[STDOUT_FILENO]);
    close_pair(&command_ends);
    connect_gate(server);
    return 0;
}

int stdio_server_start_shared(struct stdio_server *server, struct event *wake)
{
    CLEANUP(close_pair) int command_ends[2] = {-1, -1};
    int result = open_pipes(server, command_ends);

    if (result < 0)
        return result;
    server->wake = server->input.writer.wake = server->output.wake = wake;
    connect_gate(server);
    shared_session_start(server->session, command_ends[STDIN_FILENO], command_ends[STDOUT_FILENO]);
    return 0;
}

void stdio_server_fail_start(struct stdio_server *server, int error)
{
    gate_session_fail(server->session, "cannot connect the server's stdin and stdout: %s", strerror(-error));
}

void stdio_server_release(struct stdio_server *server)
{
    if (server->connected) {
        server->session->ready_to_close = NULL;
        sandbox_tracker_free(server->gate.tracker);
        line_reader_release(&server->output);
        close(server->output.fd);
    }
    server_stdin_release(&server->input);
    partial_message_release(&server->long_line);
}

static void take_long_line(struct stdio_server *server, const struct frame *piece)
{
    partial_message_add(&server->long_line, piece->bytes, piece->length);
    server->handlers->take_long_line(server->owner, piece, &server->long_line);
    if (piece->last)
        partial_message_release(&server->long_line);
}

static void take_line(struct stdio_server *server, const struct frame *line)
{
    log_debug("read a line of %zu bytes from the server", line->length);
    if (server_stdin_is_starting(&server->input) && reply_is_rpc(lenient_trim(line->bytes, line->length)))
        server_stdin_set_ready(&server->input);
    server->line_in_use = true;
    gate_from_server(&server->gate, &server->route, line->bytes, line->length);
}

/* Looks once at each line that grows long. Returns whether it is to pass as it arrives. */
static bool begin_streaming(struct stdio_server *server)
{
    CLEANUP(partial_message_release) struct partial_message partial = {0};
    struct frame start = framer_unfinished(&server->output.framer);

    if (!server->handlers->cut_long_line || server->is_line_judged || start.length < STREAMED_FROM)
        return false;
    server->is_line_judged = true;
    partial_message_add(&partial, start.bytes, start.length);
    if (server_stdin_is_starting(&server->input) || !gate_may_stream(&server->gate, &partial))
        return false;
    framer_cut(&server->output.framer);
    return true;
}

static bool read_frame(struct stdio_server *server, struct frame *frame)
{
    return line_reader_next(&server->output, frame) ||
           (begin_streaming(server) && line_reader_next(&server->output, frame));
}

/* Once the output has ended, the rest of it is in memory already, so waiting for a client would save nothing.
 */
static void take_lines(struct stdio_server *server)
{
    struct frame frame;

    while (!server->line_in_use &&
           (server->output.framer.ended || server->handlers->clients_keep_up(server->owner)) &&
           read_frame(server, &frame)) {
        server->is_line_judged = !frame.last;
        if (frame.oversized)
            take_long_line(server, &frame);
        else
            take_line(server, &frame);
    }
}

void stdio_server_pump(struct stdio_server *server)
{
    const struct gate_session *session = server->session;

    if (!server->connected)
        return;
    take_lines(server);
    /* Jobs may have inherited the pipe, so its end of file may never come. */
    if (!server->line_in_use && (session->child.exited || session->state == GATE_SESSION_CLOSED)) {
        line_reader_drain(&server->output);
        take_lines(server);
    }
}

void stdio_server_warn_of_launcher(const struct stdio_server *server)
{
    assert(server->connected && server->session->child.exited);

    bool output_is_held = poll(&(struct pollfd){.fd = server->output.fd}, 1, 0) == 0;

    if (server->session->child.status || !(output_is_held || server_stdin_is_starting(&server->input)))
        return;
    log_notice("%s exited with 0 %s, and that ends the session. If it is a launcher, have it exec the server "
               "or wait for it",
               server->session->options->command[0],
               output_is_held ? "while a process that it started still had its stdout"
                              : "before it sent any message");
}
