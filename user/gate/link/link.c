#include "gate/link/link.h"

#include <assert.h>
#include <sys/param.h>

#include "base/callback.h"
#include "base/clock.h"
#include "gate/link/gate_loan.h"
#include "gate/link/pending.h"
#include "protocol/connect.h"

enum {
    FIRST_RETRY_MS = 10,
    SLOWEST_RETRY_MS = 1000,
    WAITING_RETRY_MS = 25, /* the slowest retry while a request may be waiting for the daemon */
    MAX_KEPT = 4096, /* with this many requests pending, denials are not kept for the next daemon's log */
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
    size_t request_count;
    int64_t wait_ms;
    struct event *timer;
    int64_t timer_deadline; /* INT64_MAX while the timer is off */
    void (*listen)(void *context, const struct control_message *message);
    void *listener;
    bool silent;     /* a request has timed out, and no message has come since */
    bool is_untried; /* nothing has timed out on this connection, which was made anew */
    bool closing;
    bool watched;
    bool takes_reports;
    bool has_old_ledger;
    bool ready; /* a daemon has answered `ready` */
    struct fast_reply fast_reply;
    struct gate_loan loan;

    const char *address; /* NULL if a dropped connection is not made again */
    struct event *retry;
    int64_t retry_delay_ms;
};

void answer_ignore(void *context, int64_t number, const struct control_message *answer)
{
    (void)context, (void)number, (void)answer;
}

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
    link->request_count++;
}

static void forget(struct link *link, struct pending_request *request)
{
    TAILQ_REMOVE(&link->requests, request, entry);
    link->request_count--;
    pending_request_free(request);
}

static void expire(struct link *link, struct pending_request *request)
{
    if (link_is_up(link)) {
        if (!link->silent)
            log_notice("the daemon does not answer; calls are refused until it does");
        link->silent = true;
        link->is_untried = false;
    }
    request->expired = true;
    request->callback(request->context, request->number, NULL);
    if (request->sent)
        return;
    if (link->state == LINK_LOST || link->state == LINK_CONNECTED)
        forget(link, request);
    else if (pending_request_is(request, OP_ADMIT))
        pending_request_withdraw(request);
}

static void expire_requests(struct link *link)
{
    int64_t now = clock_monotonic();

    link->timer_deadline = INT64_MAX;
    TAILQ_FOREACH_SAFE(request, &link->requests, entry) {
        if (request->expired || !pending_request_answer(request))
            continue;
        if (link->state != LINK_LOST && request->deadline > now)
            wake_by(link, request->deadline);
        else
            expire(link, request);
    }
}

DEFINE_CALLBACK(on_timer, expire_requests)

void link_hang_up(struct link *link)
{
    channel_free(TAKE(link->channel));
    link->state = LINK_LOST;
    evtimer_del(link->retry);
    wake_by(link, 0);
}

static void lose(struct link *link, const char *reason)
{
    link_hang_up(link);
    link->handlers->lost(link->context, reason);
}

/* A call that the gate has refused meanwhile is not asked about again. `resume` did not list it, so the
 * daemon has ended it. */
static bool is_obsolete(const struct pending_request *request)
{
    return request->expired && pending_request_is(request, OP_ADMIT);
}

static void repeat_requests(struct link *link)
{
    log_notice("the daemon is back");
    link->state = LINK_CONNECTED;
    link->retry_delay_ms = FIRST_RETRY_MS;
    if (link->ready)
        channel_send(link->channel, &(struct control_message){.op = OP_READY});
    TAILQ_FOREACH_SAFE(request, &link->requests, entry) {
        if (!is_obsolete(request))
            pending_request_send(request, link->channel, -1);
        if (is_obsolete(request) || !pending_request_answer(request))
            forget(link, request);
    }
    link->handlers->resumed(link->context);
}

static void take_answer(struct link *link, const struct control_message *message)
{
    int64_t number = control_message_number(message);
    struct pending_request *request;

    TAILQ_FOREACH(request, &link->requests, entry) {
        if (request->sent && (!number || request->number == number) &&
            pending_request_answer(request) == message->op)
            break;
    }
    if (!request)
        return;
    link->ready |= pending_request_is(request, OP_READY);
    request->callback(request->context, request->number, message);
    forget(link, request);
}

static void take_ceiling(struct link *link, bool present)
{
    CLEANUP(closep) int fd = channel_take_fd(link->channel);

    link->handlers->ceiling(link->context, present, fd);
}

static void take_activity_counters(struct link *link, struct optional_integer index)
{
    CLEANUP(closep) int fd = channel_take_fd(link->channel);

    fast_reply_watch(&link->fast_reply, optional_or(index, -1), fd);
}

/* If the gate has sent anything since that call's `admit`, the daemon is about to end the loan. */
static void take_loan(struct link *link, const struct loan_message *offer)
{
    CLEANUP(closep) int fd = channel_take_fd(link->channel);
    const struct pending_request *request;

    TAILQ_FOREACH(request, &link->requests, entry) {
        if (request->number == offer->number && offer->number == link->loan.number)
            gate_loan_begin(&link->loan, offer, request->message, fd);
    }
}

static void on_answer(struct link *link, const struct control_message *message)
{
    if (message->op == OP_OPENED) {
        link->watched = message->opened.watched;
        link->takes_reports = message->opened.takes_reports;
        link->has_old_ledger = !message->opened.full_ledger;
        take_ceiling(link, message->opened.ceiling);
    } else if (message->op == OP_READY_ANSWER) {
        take_activity_counters(link, message->ready_answer.activity_index);
    }
    if (link->state != LINK_RESUMING)
        take_answer(link, message);
    else if (message->op == OP_OPENED)
        repeat_requests(link);
}

static void on_message(void *context, const struct control_message *message, const struct error *error)
{
    struct link *link = context;

    link->silent = false;
    /* A newer daemon may send ops that this gate does not know. */
    if (error) {
        log_debug("ignored: %s", error->text);
        return;
    }
    switch (message->op) {
    case OP_ERROR:
        lose(link, message->text ?: "the daemon gave no reason for ending the session");
        break;
    case OP_LOAN:
        take_loan(link, &message->loan);
        break;
    case OP_STOPPED:
        if (message->stopped.text)
            link->handlers->stopped(link->context, message->stopped.number, message->stopped.text);
        break;
    case OP_ROOM:
        link->handlers->room(link->context, message->room.number);
        break;
    case OP_WAITING:
        if (message->waiting.text)
            link->handlers->waiting(link->context, message->waiting.number, message->waiting.text);
        break;
    case OP_DECISION:
        link->handlers->decision(link->context, &message->decision);
        break;
    case OP_CEILING:
        take_ceiling(link, message->ceiling.present);
        break;
    case OP_REREAD:
    case OP_SWITCH:
        link->handlers->reload(link->context, message);
        break;
    case OP_SPAWNS:
        if (message->spawns.tool)
            link->handlers->spawns(link->context, message->spawns.tool, message->spawns.spawns);
        break;
    case OP_NOTICE:
        if (message->text)
            log_notice("%s", message->text);
        break;
    case OP_RECORD:
    case OP_NOTE:
    case OP_SYNC:
        if (link->listen)
            link->listen(link->listener, message);
        break;
    default:
        on_answer(link, message);
    }
}

static void retry_later(struct link *link)
{
    int64_t slowest = link->timer_deadline == INT64_MAX ? SLOWEST_RETRY_MS : WAITING_RETRY_MS;
    int64_t delay = MIN(link->retry_delay_ms, slowest);

    evtimer_add(link->retry, CLOCK_DELAY(delay));
    link->retry_delay_ms = delay * 2;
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
    link->is_untried = false;
    retry_later(link);
}

static const struct channel_handlers channel_handlers = {
    .message = on_message, .receives = FROM_DAEMON, .closed = on_closed};

static void send_resume(struct link *link)
{
    CLEANUP(buffer_release) struct buffer calls = {0};
    struct control_message message = {.op = OP_RESUME};
    const struct pending_request *request;

    TAILQ_FOREACH(request, &link->requests, entry) {
        if (pending_request_is(request, OP_END))
            buffer_add(&calls, &request->number, sizeof(request->number));
    }
    link->handlers->resume(link->context, &message.resume, &calls);
    message.resume.calls.items = (const int64_t *)calls.data;
    message.resume.calls.count = calls.length / sizeof(int64_t);
    channel_send(link->channel, &message);
}

bool link_connect(struct link *link)
{
    struct error ignored;
    int fd = link->state == LINK_DOWN ? connect_to_daemon(link->address, &ignored) : -1;

    if (fd < 0)
        return link->channel;
    evtimer_del(link->retry);
    link->state = LINK_RESUMING;
    link->is_untried = true;
    link->channel = channel_new(link->base, fd, &channel_handlers, link);
    send_resume(link);
    return true;
}

static void reconnect(struct link *link)
{
    if (!link_connect(link))
        retry_later(link);
}

DEFINE_CALLBACK(on_retry, reconnect)

struct link *link_new(struct event_base *base, int fd, int64_t wait_ms, const struct link_handlers *handlers,
                      void *context)
{
    struct link *link = memory_new(1, sizeof(*link));

    link->base = base;
    link->wait_ms = wait_ms;
    link->handlers = handlers;
    link->context = context;
    TAILQ_INIT(&link->requests);
    link->timer = timer_new(base, on_timer, link);
    link->timer_deadline = INT64_MAX;
    link->retry = timer_new(base, on_retry, link);
    gate_loan_init(&link->loan, base, &link->channel);
    link->retry_delay_ms = FIRST_RETRY_MS;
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
    gate_loan_release(&link->loan);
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

void link_listen(struct link *link, void (*listen)(void *context, const struct control_message *message),
                 void *context)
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

bool link_has_old_ledger(const struct link *link)
{
    return link->has_old_ledger;
}

bool link_is_up(const struct link *link)
{
    return link->state != LINK_LOST && (!link->silent || link->is_untried) && !link->closing;
}

/* Messages to a silent daemon are dropped, or they would pile up without a bound. */
void link_send(struct link *link, const struct control_message *message)
{
    bool away = link->state == LINK_DOWN || link->state == LINK_RESUMING;

    gate_loan_see_message(&link->loan, message);
    if (away && !link->closing && link->request_count < MAX_KEPT)
        keep(link, pending_request_new(message, link->wait_ms, NULL, NULL));
    else if (!away && link_is_up(link))
        channel_send(link->channel, message);
}

bool link_allows_fast_reply(const struct link *link, struct activity_mark mark)
{
    return link->state == LINK_CONNECTED && link_is_up(link) && fast_reply_is_safe(&link->fast_reply, mark);
}

bool link_takes_reports(const struct link *link)
{
    return link->takes_reports && link->state == LINK_CONNECTED && link_is_up(link);
}

bool link_admit_under_loan(struct link *link, const struct control_message *admit, struct activity_mark *mark)
{
    *mark = link->loan.mark;
    return link_allows_fast_reply(link, *mark) && gate_loan_admit(&link->loan, *admit);
}

void link_send_soon(struct link *link, const struct control_message *message)
{
    assert(link->state == LINK_CONNECTED);
    if (message->op == OP_END && gate_loan_end(&link->loan, *message))
        return;
    gate_loan_see_message(&link->loan, message);
    channel_send_soon(link->channel, message);
}

void link_request_fd(struct link *link, const struct control_message *message, int fd,
                     answer_callback *callback, void *context)
{
    struct pending_request *request = pending_request_new(message, link->wait_ms, callback, context);

    gate_loan_see_message(&link->loan, message);
    if (!link_is_up(link))
        request->deadline = 0;
    keep(link, request);
    wake_by(link, request->deadline);
    if (link->state == LINK_CONNECTED && !link->closing)
        pending_request_send(request, link->channel, fd);
    else if (link->state == LINK_DOWN)
        retry_later(link);
    link->closing |= pending_request_is(request, OP_CLOSE);
}

void link_request(struct link *link, const struct control_message *message, answer_callback *callback,
                  void *context)
{
    link_request_fd(link, message, -1, callback, context);
}
