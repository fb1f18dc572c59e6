#include "gate/link/link.h"

#include "base/clock.h"
#include "base/text.h"
#include "protocol/connect.h"

enum {
    FIRST_RETRY = 10,
    SLOWEST_RETRY = 1000,
    MAX_KEPT = 4096, /* requests, past which a denial is not kept for the next daemon's log */
};

enum link_state {
    LINK_CONNECTED,
    LINK_DOWN,
    LINK_RESUMING, /* requests wait for `opened` */
    LINK_LOST,
};

struct link {
    struct event_base *base;
    enum link_state state;
    struct channel *channel; /* NULL while down or lost */
    const struct link_handlers *handlers;
    void *context;
    TAILQ_HEAD(, pending_request) requests;
    size_t pending_request_count;
    int64_t wait_ms;
    struct event *timer;
    int64_t timer_deadline; /* INT64_MAX while the timer is off */
    void (*listen)(void *context, const cJSON *message);
    void *listener;
    bool silent;
    bool hopeful; /* silent, but nothing has timed out on this connection */
    bool closing;
    bool watched;
    bool ready; /* a daemon has answered `ready` */
    struct fast_reply fast_reply;

    const char *address; /* NULL: a dropped connection is the end */
    struct event *retry;
    int64_t retry_delay;
};

/* The timer is left running when a request is answered, which saves setting it for every call. */
static void wake_by(struct link *link, int64_t deadline)
{
    if (deadline >= link->timer_deadline)
        return;

    int64_t now = clock_monotonic();
    int64_t delay = deadline > now ? deadline - now : 0;

    link->timer_deadline = deadline;
    evtimer_add(link->timer, CLOCK_DELAY(delay));
}

static void keep(struct link *link, struct pending_request *request)
{
    TAILQ_INSERT_TAIL(&link->requests, request, entry);
    link->pending_request_count++;
}

static void forget(struct link *link, struct pending_request *request)
{
    TAILQ_REMOVE(&link->requests, request, entry);
    link->pending_request_count--;
    pending_request_free(request);
}

static void expire(struct link *link, struct pending_request *request)
{
    if (link_is_up(link)) {
        if (!link->silent)
            log_notice("the daemon does not answer; calls are refused until it does");
        link->silent = true;
        link->hopeful = false;
    }
    request->expired = true;
    request->callback(request->context, request->number, NULL);
    if (request->sent)
        return;
    if (link->state == LINK_LOST || link->state == LINK_CONNECTED)
        forget(link, request);
    else if (pending_request_is(request, "admit"))
        pending_request_withdraw(request);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct link *link = context;
    int64_t now = clock_monotonic();

    (void)fd, (void)what;
    link->timer_deadline = INT64_MAX;
    TAILQ_FOREACH_SAFE(request, &link->requests, entry) {
        if (request->expired || !request->answer)
            continue;
        if (link->state != LINK_LOST && request->deadline > now)
            wake_by(link, request->deadline);
        else
            expire(link, request);
    }
}

void link_hang_up(struct link *link)
{
    channel_free(TAKE(link->channel));
    link->state = LINK_LOST;
    evtimer_del(link->retry);
    wake_by(link, 0);
}

static void lose(struct link *link, const char *message)
{
    link_hang_up(link);
    link->handlers->lost(link->context, message);
}

/* A call that was refused meanwhile is not asked about again: `resume` has left it out, which ends it. */
static bool is_moot(const struct pending_request *request)
{
    return request->expired && pending_request_is(request, "admit");
}

static void repeat_requests(struct link *link)
{
    log_notice("the daemon is back");
    link->state = LINK_CONNECTED;
    link->retry_delay = FIRST_RETRY;
    if (link->ready)
        channel_send(link->channel, fields_new("ready"));
    TAILQ_FOREACH_SAFE(request, &link->requests, entry) {
        if (!is_moot(request))
            pending_request_send(request, link->channel, -1);
        if (is_moot(request) || !request->answer)
            forget(link, request);
    }
    link->handlers->resumed(link->context);
}

static void take_answer(struct link *link, const char *op, const cJSON *message)
{
    int64_t number = fields_integer(message, "n", 0);
    struct pending_request *request;

    TAILQ_FOREACH(request, &link->requests, entry) {
        if (request->sent && (!number || request->number == number) && text_equal(request->answer, op))
            break;
    }
    if (!request)
        return;
    link->ready |= pending_request_is(request, "ready");
    request->callback(request->context, request->number, message);
    forget(link, request);
}

static void on_message(void *context, const cJSON *message)
{
    struct link *link = context;
    const char *op = fields_text(message, "op") ?: "";
    const char *text = fields_text(message, "text");

    link->silent = false;
    if (text_equal(op, "opened"))
        link->watched = fields_flag(message, "watched");
    if (text_equal(op, "opened") || text_equal(op, "ceiling")) {
        CLEANUP(closep) int fd = channel_take_fd(link->channel);

        link->handlers->ceiling(link->context, fields_flag(message, "ceiling"), fd);
    } else if (text_equal(op, "ready")) {
        CLEANUP(closep) int fd = channel_take_fd(link->channel);

        fast_reply_watch(&link->fast_reply, message, fd);
    }
    if (text_equal(op, "error"))
        lose(link, fields_text(message, "message") ?: "the daemon gave no reason for ending the session");
    else if (text && text_equal(op, "stopped"))
        link->handlers->stopped(link->context, fields_integer(message, "n", 0), text);
    else if (text_equal(op, "ruling"))
        link->handlers->decision(link->context, message);
    else if (text_equal(op, "habit") && fields_text(message, "tool"))
        link->handlers->spawns(link->context, fields_text(message, "tool"), fields_flag(message, "spawns"));
    else if (text && text_equal(op, "notice"))
        log_notice("%s", text);
    else if (link->listen && (text_equal(op, "record") || text_equal(op, "note") || text_equal(op, "sync")))
        link->listen(link->listener, message);
    else if (link->state != LINK_RESUMING)
        take_answer(link, op, message);
    else if (text_equal(op, "opened"))
        repeat_requests(link);
}

static void retry_later(struct link *link)
{
    evtimer_add(link->retry, CLOCK_DELAY(link->retry_delay));
    link->retry_delay = link->retry_delay < SLOWEST_RETRY / 2 ? link->retry_delay * 2 : SLOWEST_RETRY;
}

static void on_closed(void *context, int error)
{
    struct link *link = context;

    (void)error;
    if (!link->address || link->closing) {
        lose(link, NULL);
        return;
    }
    if (link->state == LINK_CONNECTED)
        log_notice("the daemon has gone; new calls wait for it, and are refused after %g s",
                   (double)link->wait_ms / 1000);
    channel_free(TAKE(link->channel));
    fast_reply_release(&link->fast_reply);
    link->state = LINK_DOWN;
    link->hopeful = false;
    retry_later(link);
}

static const struct channel_handlers channel_handlers = {.message = on_message, .closed = on_closed};

static cJSON *shutdown_calls(const struct link *link)
{
    cJSON *numbers = cJSON_CreateArray();
    const struct pending_request *request;

    TAILQ_FOREACH(request, &link->requests, entry) {
        if (pending_request_is(request, "end"))
            cJSON_AddItemToArray(numbers, cJSON_CreateNumber((double)request->number));
    }
    return numbers;
}

bool link_connect(struct link *link)
{
    struct error ignored;
    int fd = link->state == LINK_DOWN ? connect_to_daemon(link->address, &ignored) : -1;

    if (fd < 0)
        return link->channel;
    evtimer_del(link->retry);
    link->state = LINK_RESUMING;
    link->hopeful = true;
    link->channel = channel_new(link->base, fd, &channel_handlers, link);
    channel_send(link->channel, link->handlers->resume(link->context, shutdown_calls(link)));
    return true;
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    if (!link_connect(context))
        retry_later(context);
}

struct link *link_new(struct event_base *base, int fd, int64_t wait_ms, const struct link_handlers *handlers,
                      void *context)
{
    struct link *link = memory_new(1, sizeof(*link));

    link->base = base;
    link->wait_ms = wait_ms;
    link->handlers = handlers;
    link->context = context;
    TAILQ_INIT(&link->requests);
    link->timer = evtimer_new(base, on_timer, link);
    link->timer_deadline = INT64_MAX;
    link->retry = evtimer_new(base, on_retry, link);
    link->retry_delay = FIRST_RETRY;
    link->channel = channel_new(base, fd, &channel_handlers, link);
    return link;
}

void link_free(struct link *link)
{
    if (!link)
        return;
    TAILQ_FOREACH_SAFE(request, &link->requests, entry)
        pending_request_free(request);
    channel_free(link->channel);
    fast_reply_release(&link->fast_reply);
    event_free(link->timer);
    event_free(link->retry);
    free(link);
}

void link_forget(struct link *link, const void *context)
{
    struct pending_request *request;

    TAILQ_FOREACH(request, &link->requests, entry) {
        if (request->context == context)
            request->callback = answer_ignore;
    }
}

void link_persist(struct link *link, const char *address)
{
    link->address = address;
}

void link_listen(struct link *link, void (*listen)(void *context, const cJSON *message), void *context)
{
    link->listen = listen;
    link->listener = context;
}

int link_take_fd(struct link *link)
{
    return link->channel ? channel_take_fd(link->channel) : -1;
}

bool link_is_watched(const struct link *link)
{
    return link->watched;
}

bool link_is_up(const struct link *link)
{
    return link->state != LINK_LOST && (!link->silent || link->hopeful) && !link->closing;
}

/* Nothing else bounds what would pile up for a daemon that does not read. */
void link_tell(struct link *link, cJSON *message)
{
    bool away = link->state == LINK_DOWN || link->state == LINK_RESUMING;

    if (away && !link->closing && link->pending_request_count < MAX_KEPT)
        keep(link, pending_request_new(message, link->wait_ms, NULL, NULL));
    else if (!away && link_is_up(link))
        channel_send(link->channel, message);
    else
        cJSON_Delete(message);
}

bool link_allows_fast_reply(const struct link *link, struct activity_mark mark)
{
    return link->state == LINK_CONNECTED && link_is_up(link) && fast_reply_is_safe(&link->fast_reply, mark);
}

void link_tell_soon(struct link *link, cJSON *message)
{
    channel_send_soon(link->channel, message);
}

void link_ask_fd(struct link *link, cJSON *message, int fd, answer_callback *callback, void *context)
{
    struct pending_request *request = pending_request_new(message, link->wait_ms, callback, context);

    if (!link_is_up(link))
        request->deadline = 0;
    keep(link, request);
    wake_by(link, request->deadline);
    if (link->state == LINK_CONNECTED && !link->closing)
        pending_request_send(request, link->channel, fd);
    link->closing |= pending_request_is(request, "close");
}

void link_ask(struct link *link, cJSON *message, answer_callback *callback, void *context)
{
    link_ask_fd(link, message, -1, callback, context);
}
