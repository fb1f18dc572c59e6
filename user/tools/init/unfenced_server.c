#include "tools/init/unfenced_server.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/proc/exec.h"
#include "base/proc/pidfd.h"
#include "mcp/envelope.h"
#include "mcp/id.h"
#include "mcp/json_lenient.h"
#include "mcp/message.h"

enum {
    STEP_MS = 20,
    EXIT_TIMEOUT_MS = 2000,
    MAX_BACKLOG_BYTES = 1 << 20, /* of answers to a server that does not read them */
};

static void on_signal(evutil_socket_t number, short what, void *context)
{
    (void)what;
    ((struct unfenced_server *)context)->signal_number = number;
}

static void watch_signals(struct unfenced_server *server)
{
    static const int numbers[ARRAY_SIZE(server->signals)] = {SIGINT, SIGTERM, SIGHUP};

    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        server->signals[i] = evsignal_new(server->base, numbers[i], on_signal, server);
        evsignal_add(server->signals[i], NULL);
    }
}

int unfenced_server_open(struct unfenced_server *server, char *const *command, int64_t timeout_ms,
                         struct error *error)
{
    CLEANUP(close_pair) int input[2] = {-1, -1};
    CLEANUP(close_pair) int output[2] = {-1, -1};

    *server = (struct unfenced_server){.base = event_base_new(), .writer.fd = -1, .timeout_ms = timeout_ms};
    if (!server->base)
        memory_exhausted();
    watch_signals(server);
    excluded_pids_add_children(&server->excluded_pids);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        return error_set(error, -errno, "cannot start %s: %m", command[0]);

    int result = writer_init(&server->writer, server->base, input[1]);

    if (result < 0)
        return error_set(error, result, "cannot connect the server's stdin: %s", strerror(-result));

    pid_t pid = fork();

    if (pid < 0)
        return error_set(error, -errno, "cannot start %s: %m", command[0]);
    if (pid == 0)
        exec_command(command, input[0], output[1], false);
    server->pid = pid;
    line_reader_init(&server->reader, server->base, TAKE_FD(output[0]));
    return 0;
}

/* Waits a moment for input, and reaps the children that have exited. */
static void step(struct unfenced_server *server)
{
    int status;
    pid_t pid;

    event_base_loopexit(server->base, CLOCK_DELAY(STEP_MS));
    event_base_loop(server->base, EVLOOP_ONCE);
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        excluded_pids_remove(&server->excluded_pids, pid);
        if (pid == server->pid && !server->exited) {
            server->exited = true;
            server->status = status;
        }
    }
}

static void send_line(struct unfenced_server *server, struct buffer *line)
{
    buffer_add_text(line, "\n");
    if (server->writer.queue.length < MAX_BACKLOG_BYTES)
        writer_write(&server->writer, line->data, line->length);
}

void unfenced_server_notify(struct unfenced_server *server, const char *method)
{
    CLEANUP(buffer_release) struct buffer line = {0};

    envelope_add_notification(&line, method, NULL);
    send_line(server, &line);
}

/* A server may wait for the answer before it goes on. */
static void answer_if_request(struct unfenced_server *server, struct json text)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    struct json method = lenient_member(text, "method");
    struct json id = lenient_member(text, "id");

    if (!method.length || !id_is_valid(id))
        return;
    if (lenient_string_is(method, "ping"))
        envelope_add_result(&line, id, "{}");
    else
        envelope_add_error(&line, id, RPC_METHOD_NOT_FOUND, "Method not found", NULL);
    send_line(server, &line);
}

static bool is_awaited(const struct unfenced_server *server, struct json text, struct reply *reply)
{
    double id;

    return reply_read(text, reply) && id_is_valid(reply->id) && json_number(reply->id, &id) == 0 &&
           id == server->last_id;
}

static int explain_exit(const struct unfenced_server *server, const char *method, struct error *error)
{
    if (WIFSIGNALED(server->status))
        return error_set(error, -EPIPE, "the server died of signal %d before it answered %s",
                         WTERMSIG(server->status), method);
    return error_set(error, -EPIPE, "the server exited with %d before it answered %s%s",
                     WEXITSTATUS(server->status), method,
                     server->status ? "" : ". If it is a launcher, have it exec the server or wait for it");
}

int unfenced_server_ask(struct unfenced_server *server, const char *method, const char *params,
                        struct reply *reply, struct error *error)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    int64_t deadline = clock_monotonic() + server->timeout_ms;
    CLEANUP(freep) char *id = memory_format("%d", ++server->last_id);

    envelope_add_request(&line, (struct json){id, strlen(id)}, method, params);
    send_line(server, &line);
    while (!server->signal_number && clock_monotonic() < deadline) {
        if (server->exited)
            line_reader_drain(&server->reader);
        for (struct frame frame; line_reader_next(&server->reader, &frame);) {
            struct json text = lenient_trim(frame.bytes, frame.length);

            if (frame.oversized)
                return error_set(error, -EMSGSIZE, "the server wrote a line of over %d MiB",
                                 FRAMER_MAX_LINE >> 20);
            if (is_awaited(server, text, reply))
                return 0;
            if (message_is_length_header(text.start, text.length) && !server->told_of_framing) {
                server->told_of_framing = true;
                log_notice("the server " MESSAGE_FRAMING_CAUSE);
            }
            answer_if_request(server, text);
        }
        if (server->exited)
            return explain_exit(server, method, error);
        step(server);
    }
    if (server->signal_number)
        return error_set(error, -EINTR, "interrupted");
    return error_set(
        error, -ETIMEDOUT,
        "the server did not answer %s in %g s; check that it speaks MCP on stdio, or raise --timeout", method,
        (double)server->timeout_ms / 1000);
}

/* Returns whether any process is left. */
static bool signal_all(struct unfenced_server *server, int number)
{
    int count = descendants_signal(&server->excluded_pids, number);

    if (count >= 0)
        return count;

    /* /proc cannot be read. The pid is not reused before step() has waited for it. */
    CLEANUP(closep) int pidfd = server->exited ? -ESRCH : pidfd_from_pid(server->pid);

    return pidfd >= 0 && pidfd_signal(pidfd, number) == 0;
}

/* Gives the server time to exit at the end of its input. Then sends SIGTERM to what is left, and later
 * SIGKILL. */
static void end_processes(struct unfenced_server *server)
{
    int64_t deadline = clock_monotonic() + EXIT_TIMEOUT_MS;

    while (!server->exited && !server->signal_number && clock_monotonic() < deadline)
        step(server);
    deadline = clock_monotonic() + EXIT_TIMEOUT_MS;
    for (int number = SIGTERM; signal_all(server, number);
         number = clock_monotonic() < deadline ? 0 : SIGKILL) {
        if (clock_monotonic() > deadline + EXIT_TIMEOUT_MS) {
            log_notice("some of the server's processes could not be killed");
            return;
        }
        step(server);
    }
}

void unfenced_server_close(struct unfenced_server *server)
{
    writer_close(&server->writer);
    if (server->pid) {
        end_processes(server);
        line_reader_release(&server->reader);
        close(server->reader.fd);
    }
    for (size_t i = 0; i < ARRAY_SIZE(server->signals); i++)
        event_free(server->signals[i]);
    free(server->excluded_pids.pids);
    event_base_free(server->base);
}
