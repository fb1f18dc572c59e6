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
    EXIT_PATIENCE = 2000,
    MAX_BACKLOG = 1 << 20, /* of answers to a server that does not read them */
};

static void on_signal(evutil_socket_t number, short what, void *context)
{
    (void)what;
    ((struct dialogue *)context)->signal_number = number;
}

static void watch_signals(struct dialogue *dialogue)
{
    static const int numbers[ARRAY_SIZE(dialogue->signals)] = {SIGINT, SIGTERM, SIGHUP};

    (void)signal(SIGCHLD, SIG_DFL);
    (void)signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        dialogue->signals[i] = evsignal_new(dialogue->base, numbers[i], on_signal, dialogue);
        evsignal_add(dialogue->signals[i], NULL);
    }
}

int dialogue_open(struct dialogue *dialogue, char *const *command, int64_t patience, struct error *error)
{
    CLEANUP(close_pair) int input[2] = {-1, -1};
    CLEANUP(close_pair) int output[2] = {-1, -1};

    *dialogue = (struct dialogue){
        .base = event_base_new(), .child = CHILD_NONE, .writer.fd = -1, .patience = patience};
    if (!dialogue->base)
        memory_exhausted();
    watch_signals(dialogue);
    spared_add_children(&dialogue->spared);
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0)
        return error_set(error, -errno, "cannot start %s: %m", command[0]);

    int result = writer_init(&dialogue->writer, dialogue->base, input[1]);

    if (result < 0)
        return error_set(error, result, "cannot connect the server's stdin: %s", strerror(-result));
    result = child_fork(&dialogue->child, command, input[0], output[1], error);
    if (result < 0)
        return result;
    reader_init(&dialogue->reader, dialogue->base, TAKE_FD(output[0]));
    child_release(&dialogue->child, true);
    return 0;
}

/* Waits a moment for input, and reaps. */
static void dialogue_step(struct dialogue *dialogue)
{
    int status;
    pid_t pid;

    event_base_loopexit(dialogue->base, CLOCK_DELAY(TICK));
    event_base_loop(dialogue->base, EVLOOP_ONCE);
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        spared_remove(&dialogue->spared, pid);
        if (pid == dialogue->child.pid && !dialogue->child.exited) {
            dialogue->child.exited = true;
            dialogue->child.status = status;
        }
    }
}

static void send_line(struct dialogue *dialogue, struct buffer *line)
{
    buffer_add_text(line, "\n");
    if (dialogue->writer.queue.length < MAX_BACKLOG)
        writer_write(&dialogue->writer, line->data, line->length);
}

void dialogue_notify(struct dialogue *dialogue, const char *method)
{
    CLEANUP(buffer_release) struct buffer line = {0};

    buffer_add_format(&line, "{\"jsonrpc\":\"2.0\",\"method\":\"%s\"}", method);
    send_line(dialogue, &line);
}

/* A server may wait for the answer before it goes on. */
static void answer_if_request(struct dialogue *dialogue, struct json text)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    struct json method = skim_member(text, "method");
    struct json id = skim_member(text, "id");

    if (!method.length || !id_is_valid(id))
        return;
    if (skim_string_is(method, "ping"))
        buffer_add_format(&line, "{\"jsonrpc\":\"2.0\",\"id\":%.*s,\"result\":{}}", (int)id.length, id.start);
    else
        answer_add_error(&line, id, RPC_METHOD_NOT_FOUND, "Method not found");
    send_line(dialogue, &line);
}

static bool is_awaited(const struct dialogue *dialogue, struct json text, struct reply *reply)
{
    double id;

    return reply_read(text, reply) && id_is_valid(reply->id) && json_number(reply->id, &id) == 0 &&
           id == dialogue->last_id;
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

int dialogue_ask(struct dialogue *dialogue, const char *method, const char *params, struct reply *reply,
                 struct error *error)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    int64_t deadline = clock_monotonic() + dialogue->patience;

    buffer_add_format(&line, "{\"jsonrpc\":\"2.0\",\"id\":%d,\"method\":\"%s\",\"params\":%s}",
                      ++dialogue->last_id, method, params);
    send_line(dialogue, &line);
    while (!dialogue->signal_number && clock_monotonic() < deadline) {
        if (dialogue->child.exited)
            reader_drain(&dialogue->reader);
        for (struct frame frame; reader_next(&dialogue->reader, &frame);) {
            struct json text = skim_trim(frame.bytes, frame.length);

            if (frame.oversized)
                return error_set(error, -EMSGSIZE, "the server wrote a line of over %d MiB",
                                 FRAMER_MAX_LINE >> 20);
            if (is_awaited(dialogue, text, reply))
                return 0;
            if (message_is_length_header(text.start, text.length) && !dialogue->told_of_framing) {
                dialogue->told_of_framing = true;
                log_notice("the server " MESSAGE_FRAMING_CAUSE);
            }
            answer_if_request(dialogue, text);
        }
        if (dialogue->child.exited)
            return explain_exit(&dialogue->child, method, error);
        dialogue_step(dialogue);
    }
    if (dialogue->signal_number)
        return error_set(error, -EINTR, "interrupted");
    return error_set(
        error, -ETIMEDOUT,
        "the server did not answer %s in %g s; check that it speaks MCP on stdio, or raise --timeout", method,
        (double)dialogue->patience / 1000);
}

/* Returns whether any process is left. */
static bool signal_all(struct dialogue *dialogue, int number)
{
    int count = descendants_signal(&dialogue->spared, number);

    if (count >= 0)
        return count;
    return child_is_alive(&dialogue->child) && pidfd_signal(dialogue->child.pidfd, number) == 0;
}

static void end_processes(struct dialogue *dialogue)
{
    int64_t deadline = clock_monotonic() + EXIT_PATIENCE;

    while (child_is_alive(&dialogue->child) && !dialogue->signal_number && clock_monotonic() < deadline)
        dialogue_step(dialogue);
    deadline = clock_monotonic() + EXIT_PATIENCE;
    for (int number = SIGTERM; signal_all(dialogue, number);
         number = clock_monotonic() < deadline ? 0 : SIGKILL) {
        if (clock_monotonic() > deadline + EXIT_PATIENCE) {
            log_notice("some of the server's processes could not be killed");
            return;
        }
        dialogue_step(dialogue);
    }
}

void dialogue_close(struct dialogue *dialogue)
{
    writer_close(&dialogue->writer);
    if (dialogue->child.pid) {
        end_processes(dialogue);
        reader_release(&dialogue->reader);
        close(dialogue->reader.fd);
        close(dialogue->child.pidfd);
    }
    for (size_t i = 0; i < ARRAY_SIZE(dialogue->signals); i++)
        event_free(dialogue->signals[i]);
    free(dialogue->spared.pids);
    event_base_free(dialogue->base);
}
