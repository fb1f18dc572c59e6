#include "daemon/sandboxes/orphan_destroy.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "base/clock.h"
#include "base/io/close_async.h"
#include "base/text.h"
#include "daemon/core/session_end.h"
#include "daemon/sandboxes/session_ledger.h"
#include "mcp/json_lenient.h"
#include "protocol/fields.h"
#include "sandbox/owner.h"
#include "sandbox/parse_reply.h"

enum {
    REPLY_TIMEOUT_MS = 15000,
    LONGEST_REPLY = 1 << 20,
    INPUT = 0,
    OUTPUT = 1,
};

static const char *const pipe_names[] = {[INPUT] = "input", [OUTPUT] = "output"};

struct orphan_destroy {
    struct session *session;
    cJSON *due; /* the gate's last */
    int pipes[2];

    cJSON *orders; /* unanswered, each with the id of its `request` */
    unsigned last_request;
    bool asking; /* for more */
    /* Whoever else holds the server's pipes can make them block. A splice from or to a pipe of the daemon's
     * own heeds only its own flag. */
    int own[2];
    struct buffer unsent;
    struct buffer received;
    struct event *readable;
    struct event *writable;
    struct event *deadline;
};

void orphan_destroy_free(struct orphan_destroy *orphan_destroy)
{
    if (!orphan_destroy)
        return;
    event_release(orphan_destroy->readable);
    event_release(orphan_destroy->writable);
    event_release(orphan_destroy->deadline);
    for (int i = 0; i < 2; i++) {
        closep(&orphan_destroy->pipes[i]);
        closep(&orphan_destroy->own[i]);
    }
    buffer_release(&orphan_destroy->unsent);
    buffer_release(&orphan_destroy->received);
    cJSON_Delete(orphan_destroy->orders);
    cJSON_Delete(orphan_destroy->due);
    free(orphan_destroy);
}

const char *orphan_destroy_update(struct session *session, const cJSON *due, int fd)
{
    struct orphan_destroy **orphan_destroy = &session->session_ledger->orphan_destroy;
    int end = text_equal(fields_text(due, "pipe") ?: "", pipe_names[OUTPUT]) ? OUTPUT : INPUT;

    if (!fields_flag(due, "bequeaths") || session->phase != SESSION_OPEN) {
        close_async(fd);
        orphan_destroy_free(TAKE(*orphan_destroy));
        return NULL;
    }
    if (!*orphan_destroy) {
        *orphan_destroy = memory_new(1, sizeof(**orphan_destroy));
        **orphan_destroy = (struct orphan_destroy){session, .pipes = {-1, -1}, .own = {-1, -1}};
    }
    cJSON_Delete((*orphan_destroy)->due);
    (*orphan_destroy)->due = cJSON_Duplicate(due, true);
    if (fd >= 0 && (*orphan_destroy)->pipes[end] < 0 && fcntl(fd, F_GETPIPE_SZ) >= 0)
        (*orphan_destroy)->pipes[end] = fd;
    else
        close_async(fd);
    return (*orphan_destroy)->pipes[INPUT] < 0    ? pipe_names[INPUT]
           : (*orphan_destroy)->pipes[OUTPUT] < 0 ? pipe_names[OUTPUT]
                                                  : NULL;
}

static const char *text_of(const cJSON *object, const char *name)
{
    return fields_text(object, name) ?: "";
}

/* `failure` is NULL if the sandbox is gone. */
static void settle(struct orphan_destroy *orphan_destroy, cJSON *order, const char *failure)
{
    fields_add_text(order, "what", failure ? "failed" : "gone");
    fields_add_text(order, "error", failure);
    session_ledger_store(orphan_destroy->session, order);
    cJSON_Delete(cJSON_DetachItemViaPointer(orphan_destroy->orders, order));
}

static void add_request(struct orphan_destroy *orphan_destroy, cJSON *order)
{
    for (const cJSON *other = orphan_destroy->orders->child; other != order; other = other->next) {
        if (text_equal(text_of(other, "params"), text_of(order, "params"))) {
            fields_add_text(order, "request", text_of(other, "request"));
            return;
        }
    }

    CLEANUP(freep)
    char *id = memory_format("forkfence-%s-%u", orphan_destroy->session->id, ++orphan_destroy->last_request);

    fields_add_text(order, "request", id);
    buffer_add_format(&orphan_destroy->unsent,
                      "{\"jsonrpc\":\"2.0\",\"id\":\"%s\",\"method\":\"tools/call\",\"params\":{%s%s}}\n", id,
                      text_of(orphan_destroy->due, "meta"), text_of(order, "params"));
}

/* Frees the orphan destroy. */
static void finish(struct orphan_destroy *orphan_destroy)
{
    while (orphan_destroy->orders->child)
        settle(orphan_destroy, orphan_destroy->orders->child,
               "the gate was killed, and the server did not answer the daemon");
    session_end_lose_gate(orphan_destroy->session);
}

static void take_orders(struct store_task *task)
{
    struct orphan_destroy *orphan_destroy =
        task->session ? task->session->session_ledger->orphan_destroy : NULL;

    if (!orphan_destroy)
        return;
    orphan_destroy->asking = false;
    cJSON_Delete(orphan_destroy->orders);
    orphan_destroy->orders = cJSON_DetachItemFromObjectCaseSensitive(task->answer, "orders");
    for (cJSON *order = orphan_destroy->orders->child; order; order = order->next)
        add_request(orphan_destroy, order);
    if (!orphan_destroy->orders->child || event_add(orphan_destroy->writable, NULL) < 0)
        finish(orphan_destroy);
}

/* May free the orphan destroy. What has failed is tried again only at the first time. */
static void ask_orders(struct orphan_destroy *orphan_destroy, bool eager)
{
    cJSON_DeleteItemFromObjectCaseSensitive(orphan_destroy->due, "eager");
    fields_add_flag(orphan_destroy->due, "eager", eager);
    orphan_destroy->asking = true;
    session_ledger_order(orphan_destroy->session, orphan_destroy->due, take_orders);
}

static struct regex *compile_gone_if(const struct orphan_destroy *orphan_destroy, const cJSON *order)
{
    const cJSON *kinds = fields_get(orphan_destroy->due, "sandboxes");
    const cJSON *kind;
    struct regex *regex = NULL;
    struct error ignored;

    cJSON_ArrayForEach(kind, kinds) {
        if (!regex && fields_text(kind, "gone_if") &&
            text_equal(text_of(kind, "kind"), text_of(order, "kind")) &&
            fields_flag(kind, "ceiling") == fields_flag(order, "ceiling"))
            (void)regex_compile(text_of(kind, "gone_if"), &regex, &ignored);
    }
    return regex;
}

static void take_line(struct orphan_destroy *orphan_destroy, struct json line)
{
    struct reply reply;

    if (!reply_read(line, &reply))
        return;
    reply_read_result(&reply);
    for (cJSON *order = orphan_destroy->orders->child, *next; order; order = next) {
        next = order->next;
        if (!lenient_string_is(reply.id, text_of(order, "request")))
            continue;

        CLEANUP(sandbox_reply_release) struct sandbox_reply report;
        struct regex *gone_if = compile_gone_if(orphan_destroy, order);

        sandbox_reply_read(&reply, NULL, &report);
        settle(orphan_destroy, order,
               sandbox_reply_shows_gone(&report, gone_if) ? NULL : sandbox_reply_excerpt(&report));
        regex_free(gone_if);
    }
}

static void receive(struct orphan_destroy *orphan_destroy)
{
    struct buffer *received = &orphan_destroy->received;
    ssize_t count = splice(orphan_destroy->pipes[OUTPUT], NULL, orphan_destroy->own[1], NULL, LONGEST_REPLY,
                           SPLICE_F_NONBLOCK);

    if (count < 0 && errno == EAGAIN)
        return;
    if (count <= 0 ||
        read(orphan_destroy->own[0], buffer_reserve(received, (size_t)count), (size_t)count) != count) {
        finish(orphan_destroy);
        return;
    }
    buffer_resize(received, received->length + (size_t)count);

    size_t at = 0;

    for (const char *end; (end = memchr(received->data + at, '\n', received->length - at));) {
        take_line(orphan_destroy, lenient_trim(received->data + at, (size_t)(end - received->data) - at));
        at = (size_t)(end - received->data) + 1;
    }
    buffer_drop(received, received->length - at > LONGEST_REPLY ? received->length : at);
    if (!orphan_destroy->orders->child && !orphan_destroy->asking)
        ask_orders(orphan_destroy, false);
}

static void transmit(struct orphan_destroy *orphan_destroy)
{
    char left[PIPE_BUF];
    size_t length =
        orphan_destroy->unsent.length < sizeof(left) ? orphan_destroy->unsent.length : sizeof(left);
    ssize_t count = write(orphan_destroy->own[1], orphan_destroy->unsent.data, length);

    if (count > 0)
        count = splice(orphan_destroy->own[0], NULL, orphan_destroy->pipes[INPUT], NULL, length,
                       SPLICE_F_NONBLOCK);
    if (count < 0 && errno != EAGAIN) {
        finish(orphan_destroy);
        return;
    }
    if (count > 0)
        buffer_drop(&orphan_destroy->unsent, (size_t)count);
    while (read(orphan_destroy->own[0], left, sizeof(left)) > 0)
        ;
    if (orphan_destroy->unsent.length)
        event_add(orphan_destroy->writable, NULL);
}

DEFINE_CALLBACK(on_readable, receive)
DEFINE_CALLBACK(on_writable, transmit)
DEFINE_CALLBACK(on_deadline, finish)

/* The gate is dead to the ledger, so the daemon takes the orders under its own name. */
static void succeed_gate(struct store_task *task)
{
    struct credentials self;

    (void)ledger_leave(task->daemon->ledger, task->session_ledger->owner_name, &task->error);
    credentials_from_pid(&self, 0, getpid(), 0);
    free(task->session_ledger->owner_name);
    task->session_ledger->owner_name = ledger_owner_name(self.pid, self.start_time, task->client.session);
    credentials_release(&self);
}

bool orphan_destroy_begin(struct session *session)
{
    struct orphan_destroy *orphan_destroy =
        session->session_ledger ? session->session_ledger->orphan_destroy : NULL;
    struct event_base *base = session->daemon->base;

    if (!orphan_destroy || orphan_destroy->pipes[INPUT] < 0 || orphan_destroy->pipes[OUTPUT] < 0 ||
        pipe2(orphan_destroy->own, O_CLOEXEC | O_NONBLOCK) < 0)
        return false;

    struct store_task task = store_task_of(session, NULL, succeed_gate, NULL);

    store_queue_submit(&task);
    orphan_destroy->orders = cJSON_CreateArray();
    orphan_destroy->readable =
        event_new(base, orphan_destroy->pipes[OUTPUT], EV_READ | EV_PERSIST, on_readable, orphan_destroy);
    orphan_destroy->writable =
        event_new(base, orphan_destroy->pipes[INPUT], EV_WRITE, on_writable, orphan_destroy);
    orphan_destroy->deadline = daemon_timer(session->daemon, on_deadline, orphan_destroy);
    event_add(orphan_destroy->readable, NULL);
    evtimer_add(orphan_destroy->deadline, CLOCK_DELAY(REPLY_TIMEOUT_MS));
    /* The gate may have died in the middle of a line, which would spoil the first destroy. This message ends
     * such a line. By itself it is valid and does nothing, whereas an empty line kills some servers. */
    buffer_add_format(&orphan_destroy->unsent,
                      "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\",\"params\":{%s"
                      "\"requestId\":\"forkfence-%s-0\"}}\n",
                      text_of(orphan_destroy->due, "meta"), session->id);
    ask_orders(orphan_destroy, true);
    return true;
}
