#include "gate/link.h"

#include "control/channel.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/list.h"
#include "util/text.h"

enum {
    START_PATIENCE = 60000, /* loading the probe is slow under emulation */
    CLOSE_PATIENCE = 10000,
};

static const struct question_kind {
    const char *op;
    const char *answer;
    int64_t patience;
} question_kinds[] = {
    {"admit", "verdict", LINK_PATIENCE},   {"end", "fate", LINK_PATIENCE},
    {"ready", "ready", LINK_PATIENCE},     {"open", "opened", START_PATIENCE},
    {"enrol", "enrolled", START_PATIENCE}, {"close", "closed", CLOSE_PATIENCE},
};

struct question {
    TAILQ_ENTRY(question) entry;
    const char *answer;
    int64_t number;
    int64_t deadline;
    bool expired;
    bool sent;
    link_callback *callback;
    void *context;
};

struct link {
    struct channel *channel; /* NULL once lost */
    const struct link_handlers *handlers;
    void *context;
    TAILQ_HEAD(, question) questions;
    struct event *timer;
    int64_t timer_deadline; /* INT64_MAX while the timer is off */
    bool silent;
    bool closing;
};

/* The timer is left running when a question is answered, which saves setting it for every call. */
static void wake_by(struct link *link, int64_t deadline)
{
    if (deadline >= link->timer_deadline)
        return;

    int64_t now = clock_monotonic();
    int64_t delay = deadline > now ? deadline - now : 0;

    link->timer_deadline = deadline;
    evtimer_add(link->timer, CLOCK_DELAY(delay));
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    struct link *link = context;
    int64_t now = clock_monotonic();

    (void)fd;
    (void)what;
    link->timer_deadline = INT64_MAX;
    TAILQ_FOREACH_SAFE(question, &link->questions, entry) {
        if (question->expired)
            continue;
        if (link->channel && question->deadline > now) {
            wake_by(link, question->deadline);
            continue;
        }
        if (question->sent && link_is_up(link)) {
            log_notice("the daemon does not answer; calls are refused until it does");
            link->silent = true;
        }
        question->expired = true;
        question->callback(question->context, question->number, NULL);
        if (!question->sent) {
            TAILQ_REMOVE(&link->questions, question, entry);
            free(question);
        }
    }
}

void link_hang_up(struct link *link)
{
    if (link->channel)
        channel_free(TAKE(link->channel));
    wake_by(link, 0);
}

static void lose(struct link *link, const char *message)
{
    link->handlers->lost(link->context, message);
    link_hang_up(link);
}

static void take_answer(struct link *link, const char *op, const cJSON *message)
{
    int64_t number = fields_integer(message, "n", 0);
    struct question *question;

    TAILQ_FOREACH(question, &link->questions, entry) {
        if (question->sent && (!number || question->number == number) && text_equal(question->answer, op))
            break;
    }
    if (!question)
        return;
    TAILQ_REMOVE(&link->questions, question, entry);
    question->callback(question->context, question->number, message);
    free(question);
}

static void on_message(void *context, const cJSON *message)
{
    struct link *link = context;
    const char *op = fields_text(message, "op") ?: "";
    const char *text = fields_text(message, "text");

    link->silent = false;
    if (text_equal(op, "error"))
        lose(link, fields_text(message, "message"));
    else if (text && text_equal(op, "stopped"))
        link->handlers->stopped(link->context, fields_integer(message, "n", 0), text);
    else if (text && text_equal(op, "notice"))
        log_notice("%s", text);
    else
        take_answer(link, op, message);
}

static void on_closed(void *context, int error)
{
    (void)error;
    lose(context, NULL);
}

struct link *link_new(struct event_base *base, int fd, const struct link_handlers *handlers, void *context)
{
    static const struct channel_handlers channel_handlers = {.message = on_message, .closed = on_closed};
    struct link *link = memory_new(1, sizeof(*link));

    link->handlers = handlers;
    link->context = context;
    TAILQ_INIT(&link->questions);
    link->timer = evtimer_new(base, on_timer, link);
    link->timer_deadline = INT64_MAX;
    link->channel = channel_new(base, fd, &channel_handlers, link);
    return link;
}

void link_free(struct link *link)
{
    if (!link)
        return;
    TAILQ_FOREACH_SAFE(question, &link->questions, entry)
        free(question);
    if (link->channel)
        channel_free(link->channel);
    event_free(link->timer);
    free(link);
}

bool link_is_up(const struct link *link)
{
    return link->channel && !link->silent && !link->closing;
}

void link_tell(struct link *link, cJSON *message)
{
    if (link->channel && !link->closing)
        channel_send(link->channel, message);
    else
        cJSON_Delete(message);
}

void link_ask_fd(struct link *link, cJSON *message, int fd, link_callback *callback, void *context)
{
    const struct question_kind *kind = question_kinds;
    struct question *question = memory_new(1, sizeof(*question));

    while (!text_equal(kind->op, fields_text(message, "op")))
        kind++;
    *question = (struct question){
        .answer = kind->answer,
        .number = fields_integer(message, "n", 0),
        .deadline = link_is_up(link) ? clock_monotonic() + kind->patience : 0,
        .sent = link->channel && !link->closing,
        .callback = callback,
        .context = context,
    };
    TAILQ_INSERT_TAIL(&link->questions, question, entry);
    wake_by(link, question->deadline);
    if (question->sent && fd >= 0)
        channel_send_fd(link->channel, message, fd);
    else
        link_tell(link, message);
    link->closing |= text_equal(kind->op, "close");
}

void link_ask(struct link *link, cJSON *message, link_callback *callback, void *context)
{
    link_ask_fd(link, message, -1, callback, context);
}
