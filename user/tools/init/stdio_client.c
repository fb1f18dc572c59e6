#include "tools/init/stdio_client.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/proc/pidfd.h"
#include "mcp/id.h"
#include "mcp/message.h"
#include "mcp/own_reply.h"

enum {
    TICK = 20,
    EXIT_TIMEOUT_MS = 2000,
    MAX_BACKLOG = 1 << 20, /* of answers to a server that does not read them */
};

static void on_signal(evutil_socket_t number, short what, void *context)
{
    (void)what;
    ((struct stdio_client *)context)->signal_number = number;
}

static void watch_signals(struct stdio_client *client)
{
    static const int numbers[ARRAY_SIZE(client->signals)] = {SIGINT, SIGTERM, SIGHUP};

    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        client->signals[i] = evsignal_new(client->base, numbers[i], on_signal, client);
        evsignal_add(client->signals[i], NULL);
    }
}

int stdio_client_open(struct stdio_client *client, char *const *command, int64_t timeout_ms,
                      struct error *error)
{
    CLEANUP(close_pair) int input[2] = {-1, -1};
    CLEANUP(close_pair) int output[2] = {-1, -1};

    *client = (struct stdio_client){
        .base = event_base_new(), .child = CHILD_NONE, .writer.fd = -1, .timeout_ms = timeout_ms};
    if (!client->base)
        memory_exhausted();
    watch_signals(client);
    excluded_pids_add_children(&client->excluded_pids);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        return error_set(error, -errno, "cannot start %s: %m", command[0]);

    int result = writer_init(&client->writer, client->base, input[1]);

    if (result < 0)
        return error_set(error, result, "cannot connect the server's stdin: %s", strerror(-result));
    result = child_fork(&client->child, command, input[0], output[1], error);
    if (result < 0)
        return result;
    line_reader_init(&client->reader, client->base, TAKE_FD(output[0]));
    child_release(&client->child, true);
    return 0;
}

/* Waits a moment for input, and reaps. */
static void stdio_client_step(struct stdio_client *client)
{
    int status;
    pid_t pid;

    event_base_loopexit(client->base, CLOCK_DELAY(TICK));
    event_base_loop(client->base, EVLOOP_ONCE);
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        excluded_pids_remove(&client->excluded_pids, pid);
        if (pid == client->child.pid && !client->child.exited) {
            client->child.exited = true;
            client->child.status = status;
        }
    }
}

static void send_line(struct stdio_client *client, struct buffer *line)
{
    buffer_add_text(line, "\n");
    if (client->writer.queue.length < MAX_BACKLOG)
        writer_write(&client->writer, line->data, line->length);
}

void stdio_client_notify(struct stdio_client *client, const char *method)
{
    CLEANUP(buffer_release) struct buffer line = {0};

    buffer_add_format(&line, "{\"jsonrpc\":\"2.0\",\"method\":\"%s\"}", method);
    send_line(client, &line);
}

/* A server may wait for the answer before it goes on. */
static void answer_if_request(struct stdio_client *client, struct json text)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    struct json method = lenient_member(text, "method");
    struct json id = lenient_member(text, "id");

    if (!method.length || !id_is_valid(id))
        return;
    if (lenient_string_is(method, "ping"))
        buffer_add_format(&line, "{\"jsonrpc\":\"2.0\",\"id\":%.*s,\"result\":{}}", (int)id.length, id.start);
    else
        own_reply_add_error(&line, id, RPC_METHOD_NOT_FOUND, "Method not found");
    send_line(client, &line);
}

static bool is_awaited(const struct stdio_client *client, struct json text, struct reply *reply)
{
    double id;

    return reply_read(text, reply) && id_is_valid(reply->id) && json_number(reply->id, &id) == 0 &&
           id == client->last_id;
}

static int explain_exit(const struct child *child, const char *method, struct error *error)
{
    if (WIFSIGNALED(child->status))
        return error_set(error, -EPIPE, "the server died of signal %d before it answered %s",
                         WTERMSIG(child->status), method);
    return error_set(error, -EPIPE, "the server exited with %d before it answered %s%s",
                     WEXITSTATUS(child->status), method,
                     child->status ? "" : ". If it is a launcher, have it exec the server or wait for it");
}

int stdio_client_ask(struct stdio_client *client, const char *method, const char *params, struct reply *reply,
                     struct error *error)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    int64_t deadline = clock_monotonic() + client->timeout_ms;

    buffer_add_format(&line, "{\"jsonrpc\":\"2.0\",\"id\":%d,\"method\":\"%s\",\"params\":%s}",
                      ++client->last_id, method, params);
    send_line(client, &line);
    while (!client->signal_number && clock_monotonic() < deadline) {
        if (client->child.exited)
            line_reader_drain(&client->reader);
        for (struct frame frame; line_reader_next(&client->reader, &frame);) {
            struct json text = lenient_trim(frame.bytes, frame.length);

            if (frame.oversized)
                return error_set(error, -EMSGSIZE, "the server wrote a line of over %d MiB",
                                 FRAMER_MAX_LINE >> 20);
            if (is_awaited(client, text, reply))
                return 0;
            if (message_is_length_header(text.start, text.length) && !client->told_of_framing) {
                client->told_of_framing = true;
                log_notice("the server " MESSAGE_FRAMING_CAUSE);
            }
            answer_if_request(client, text);
        }
        if (client->child.exited)
            return explain_exit(&client->child, method, error);
        stdio_client_step(client);
    }
    if (client->signal_number)
        return error_set(error, -EINTR, "interrupted");
    return error_set(
        error, -ETIMEDOUT,
        "the server did not answer %s in %g s; check that it speaks MCP on stdio, or raise --timeout", method,
        (double)client->timeout_ms / 1000);
}

/* Returns whether any process is left. */
static bool signal_all(struct stdio_client *client, int number)
{
    int count = descendants_signal(&client->excluded_pids, number);

    if (count >= 0)
        return count;
    return child_is_alive(&client->child) && pidfd_signal(client->child.pidfd, number) == 0;
}

static void end_processes(struct stdio_client *client)
{
    int64_t deadline = clock_monotonic() + EXIT_TIMEOUT_MS;

    while (child_is_alive(&client->child) && !client->signal_number && clock_monotonic() < deadline)
        stdio_client_step(client);
    deadline = clock_monotonic() + EXIT_TIMEOUT_MS;
    for (int number = SIGTERM; signal_all(client, number);
         number = clock_monotonic() < deadline ? 0 : SIGKILL) {
        if (clock_monotonic() > deadline + EXIT_TIMEOUT_MS) {
            log_notice("some of the server's processes could not be killed");
            return;
        }
        stdio_client_step(client);
    }
}

void stdio_client_close(struct stdio_client *client)
{
    writer_close(&client->writer);
    if (client->child.pid) {
        end_processes(client);
        line_reader_release(&client->reader);
        close(client->reader.fd);
        close(client->child.pidfd);
    }
    for (size_t i = 0; i < ARRAY_SIZE(client->signals); i++)
        event_free(client->signals[i]);
    free(client->excluded_pids.pids);
    event_base_free(client->base);
}
