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

struct estate {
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

void estate_free(struct estate *estate)
{
    if (!estate)
        return;
    daemon_event_free(estate->readable);
    daemon_event_free(estate->writable);
    daemon_event_free(estate->deadline);
    for (int i = 0; i < 2; i++) {
        closep(&estate->pipes[i]);
        closep(&estate->own[i]);
    }
    buffer_release(&estate->unsent);
    buffer_release(&estate->received);
    cJSON_Delete(estate->orders);
    cJSON_Delete(estate->due);
    free(estate);
}

const char *estate_update(struct session *session, const cJSON *due, int fd)
{
    struct estate **estate = &session->custody->estate;
    int end = text_equal(fields_text(due, "pipe") ?: "", pipe_names[OUTPUT]) ? OUTPUT : INPUT;

    if (!fields_flag(due, "bequeaths") || session->phase != SESSION_OPEN) {
        close_async(fd);
        estate_free(TAKE(*estate));
        return NULL;
    }
    if (!*estate) {
        *estate = memory_new(1, sizeof(**estate));
        **estate = (struct estate){session, .pipes = {-1, -1}, .own = {-1, -1}};
    }
    cJSON_Delete((*estate)->due);
    (*estate)->due = cJSON_Duplicate(due, true);
    if (fd >= 0 && (*estate)->pipes[end] < 0 && fcntl(fd, F_GETPIPE_SZ) >= 0)
        (*estate)->pipes[end] = fd;
    else
        close_async(fd);
    return (*estate)->pipes[INPUT] < 0    ? pipe_names[INPUT]
           : (*estate)->pipes[OUTPUT] < 0 ? pipe_names[OUTPUT]
                                          : NULL;
}

static const char *text_of(const cJSON *object, const char *name)
{
    return fields_text(object, name) ?: "";
}

/* `failure` is NULL if the sandbox is gone. */
static void settle(struct estate *estate, cJSON *order, const char *failure)
{
    fields_add_text(order, "what", failure ? "failed" : "gone");
    fields_add_text(order, "error", failure);
    custody_store(estate->session, order);
    cJSON_Delete(cJSON_DetachItemViaPointer(estate->orders, order));
}

static void add_request(struct estate *estate, cJSON *order)
{
    for (const cJSON *other = estate->orders->child; other != order; other = other->next) {
        if (text_equal(text_of(other, "params"), text_of(order, "params"))) {
            fields_add_text(order, "request", text_of(other, "request"));
            return;
        }
    }

    CLEANUP(freep) char *id = memory_format("forkfence-%s-%u", estate->session->id, ++estate->last_request);

    fields_add_text(order, "request", id);
    buffer_add_format(&estate->unsent,
                      "{\"jsonrpc\":\"2.0\",\"id\":\"%s\",\"method\":\"tools/call\",\"params\":{%s%s}}\n", id,
                      text_of(estate->due, "meta"), text_of(order, "params"));
}

/* Frees the estate. */
static void finish(struct estate *estate)
{
    while (estate->orders->child)
        settle(estate, estate->orders->child,
               "the gate was killed, and the server did not answer the daemon");
    closing_lose_gate(estate->session);
}

static void take_orders(struct chore *chore)
{
    struct estate *estate = chore->session ? chore->session->custody->estate : NULL;

    if (!estate)
        return;
    estate->asking = false;
    cJSON_Delete(estate->orders);
    estate->orders = cJSON_DetachItemFromObjectCaseSensitive(chore->answer, "orders");
    for (cJSON *order = estate->orders->child; order; order = order->next)
        add_request(estate, order);
    if (!estate->orders->child || event_add(estate->writable, NULL) < 0)
        finish(estate);
}

/* May free the estate. What has failed is tried again only at the first time. */
static void ask_orders(struct estate *estate, bool eager)
{
    cJSON_DeleteItemFromObjectCaseSensitive(estate->due, "eager");
    fields_add_flag(estate->due, "eager", eager);
    estate->asking = true;
    custody_order(estate->session, estate->due, take_orders);
}

static struct regex *compile_gone_if(const struct estate *estate, const cJSON *order)
{
    const cJSON *kinds = fields_get(estate->due, "sandboxes");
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

static void take_line(struct estate *estate, struct json line)
{
    struct reply reply;

    if (!reply_read(line, &reply))
        return;
    reply_read_result(&reply);
    for (cJSON *order = estate->orders->child, *next; order; order = next) {
        next = order->next;
        if (!lenient_string_is(reply.id, text_of(order, "request")))
            continue;

        CLEANUP(sandbox_reply_release) struct sandbox_reply report;
        struct regex *gone_if = compile_gone_if(estate, order);

        sandbox_reply_read(&reply, NULL, &report);
        settle(estate, order, sandbox_reply_shows_gone(&report, gone_if) ? NULL : sandbox_reply_excerpt(&report));
        regex_free(gone_if);
    }
}

static void receive(struct estate *estate)
{
    struct buffer *received = &estate->received;
    ssize_t count =
        splice(estate->pipes[OUTPUT], NULL, estate->own[1], NULL, LONGEST_REPLY, SPLICE_F_NONBLOCK);

    if (count < 0 && errno == EAGAIN)
        return;
    if (count <= 0 || read(estate->own[0], buffer_reserve(received, (size_t)count), (size_t)count) != count) {
        finish(estate);
        return;
    }
    buffer_resize(received, received->length + (size_t)count);

    size_t at = 0;

    for (const char *end; (end = memchr(received->data + at, '\n', received->length - at));) {
        take_line(estate, lenient_trim(received->data + at, (size_t)(end - received->data) - at));
        at = (size_t)(end - received->data) + 1;
    }
    buffer_drop(received, received->length - at > LONGEST_REPLY ? received->length : at);
    if (!estate->orders->child && !estate->asking)
        ask_orders(estate, false);
}

static void transmit(struct estate *estate)
{
    char left[PIPE_BUF];
    size_t length = estate->unsent.length < sizeof(left) ? estate->unsent.length : sizeof(left);
    ssize_t count = write(estate->own[1], estate->unsent.data, length);

    if (count > 0)
        count = splice(estate->own[0], NULL, estate->pipes[INPUT], NULL, length, SPLICE_F_NONBLOCK);
    if (count < 0 && errno != EAGAIN) {
        finish(estate);
        return;
    }
    if (count > 0)
        buffer_drop(&estate->unsent, (size_t)count);
    while (read(estate->own[0], left, sizeof(left)) > 0)
        ;
    if (estate->unsent.length)
        event_add(estate->writable, NULL);
}

DEFINE_CALLBACK(on_readable, receive)
DEFINE_CALLBACK(on_writable, transmit)
DEFINE_CALLBACK(on_deadline, finish)

/* The gate is dead to the ledger, so the daemon takes the orders under its own name. */
static void succeed_gate(struct chore *chore)
{
    struct credentials self;

    (void)ledger_leave(chore->daemon->ledger, chore->custody->owner_name, &chore->error);
    credentials_from_pid(&self, 0, getpid(), 0);
    free(chore->custody->owner_name);
    chore->custody->owner_name = ledger_owner_name(self.pid, self.start_time, chore->party.session);
    credentials_release(&self);
}

bool estate_begin(struct session *session)
{
    struct estate *estate = session->custody ? session->custody->estate : NULL;
    struct event_base *base = session->daemon->base;

    if (!estate || estate->pipes[INPUT] < 0 || estate->pipes[OUTPUT] < 0 ||
        pipe2(estate->own, O_CLOEXEC | O_NONBLOCK) < 0)
        return false;

    struct chore chore = chore_of(session, NULL, succeed_gate, NULL);

    clerk_submit(&chore);
    estate->orders = cJSON_CreateArray();
    estate->readable = event_new(base, estate->pipes[OUTPUT], EV_READ | EV_PERSIST, on_readable, estate);
    estate->writable = event_new(base, estate->pipes[INPUT], EV_WRITE, on_writable, estate);
    estate->deadline = daemon_timer(session->daemon, on_deadline, estate);
    event_add(estate->readable, NULL);
    evtimer_add(estate->deadline, CLOCK_DELAY(REPLY_TIMEOUT_MS));
    /* The gate may have died in the middle of a line, which would spoil the first destroy. This message ends
     * such a line. By itself it is valid and does nothing, whereas an empty line kills some servers. */
    buffer_add_format(&estate->unsent,
                      "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\",\"params\":{%s"
                      "\"requestId\":\"forkfence-%s-0\"}}\n",
                      text_of(estate->due, "meta"), session->id);
    ask_orders(estate, true);
    return true;
}
