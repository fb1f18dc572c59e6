#include "protocol/query.h"

#include <errno.h>
#include <string.h>

#include "base/callback.h"
#include "base/clock.h"
#include "protocol/channel.h"
#include "protocol/connect.h"

enum {
    ANSWER_TIMEOUT_MS = 5000, /* for one daemon's whole answer */
};

struct query_exchange {
    struct event_base *base;
    struct query_answer answer;
    struct control_message *done; /* which `answer.done` points into */
    struct error *error;
    int result; /* -EINPROGRESS until it is over */
};

void query_answer_add_documents(const struct query_answer *answer, cJSON *array)
{
    for (size_t i = 0; i < answer->count; i++)
        cJSON_AddItemToArray(array, cJSON_Duplicate(answer->listed[i]->document, true));
}

static void add_listed(struct query_answer *answer, const struct control_message *message)
{
    /* The array doubles whenever its length reaches a power of two. */
    if (!(answer->count & (answer->count - 1)))
        answer->listed = (struct control_message **)memory_resize((void *)answer->listed,
                                                                  2 * answer->count + 1, sizeof(void *));
    answer->listed[answer->count++] = control_message_copy(message);
}

static void drop_answer(struct query_exchange *exchange)
{
    for (size_t i = 0; i < exchange->answer.count; i++)
        control_message_free(exchange->answer.listed[i]);
    free((void *)exchange->answer.listed);
    control_message_free(TAKE(exchange->done));
    exchange->answer = (struct query_answer){0};
}

static void on_message(void *context, const struct control_message *message, const struct error *error)
{
    struct query_exchange *exchange = context;

    if (exchange->result != -EINPROGRESS || error)
        return;
    if (message->op == OP_ERROR) {
        exchange->result = error_set(exchange->error, -EREMOTE, "%s", message->text ?: "error");
    } else if (message->op == OP_DONE) {
        exchange->done = control_message_copy(message);
        exchange->answer.done = exchange->done->done;
        exchange->result = 0;
    } else if (control_op_is_listed(message->op)) {
        add_listed(&exchange->answer, message);
    }
}

static void on_closed(void *context, int error)
{
    struct query_exchange *exchange = context;

    if (exchange->result == -EINPROGRESS)
        exchange->result = error ?: -ECONNRESET;
}

static void time_out(struct query_exchange *exchange)
{
    on_closed(exchange, -ETIMEDOUT);
}

DEFINE_CALLBACK(on_wait_over, time_out)

static int exchange_with(const char *address, const struct control_message *request, bool once,
                         query_callback *callback, void *context, struct error *error)
{
    static const struct channel_handlers handlers = {
        .message = on_message, .receives = FROM_DAEMON, .closed = on_closed};
    int fd = connect_to_daemon(address, error);

    if (fd < 0)
        return fd;

    struct query_exchange exchange = {event_base_new(), .error = error};

    if (!exchange.base)
        memory_exhausted();

    struct event *timer = timer_new(exchange.base, on_wait_over, &exchange);
    struct channel *channel = channel_new(exchange.base, fd, &handlers, &exchange);
    bool again = true;

    while (again && channel) {
        exchange.result = -EINPROGRESS;
        channel_send(channel, request);
        evtimer_add(timer, CLOCK_DELAY(ANSWER_TIMEOUT_MS));
        while (exchange.result == -EINPROGRESS) {
            if (event_base_loop(exchange.base, EVLOOP_ONCE) < 0)
                exchange.result = -EIO;
        }
        if (once)
            channel_free(TAKE(channel));
        again = exchange.result == 0 && callback(context, &exchange.answer);
        drop_answer(&exchange);
    }
    channel_free(channel);
    event_free(timer);
    event_base_free(exchange.base);
    if (exchange.result == 0 || exchange.result == -EREMOTE)
        return exchange.result ?: again;
    return error_set(error, exchange.result, "the daemon at %s gave no answer: %s", address,
                     strerror(-exchange.result));
}

int query_repeat(const char *address, const struct control_message *request, query_callback *callback,
                 void *context, struct error *error)
{
    return exchange_with(address, request, false, callback, context, error);
}

int query_once(const char *address, const struct control_message *request, query_callback *callback,
               void *context, struct error *error)
{
    return exchange_with(address, request, true, callback, context, error);
}
