#include "cli/common/daemon_query.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "protocol/address.h"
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

bool query_parse(struct query *query, const struct query_syntax *syntax, int argc, char **argv, int *status)
{
    const char *json = NULL;
    const struct flag reason = {"reason", "TEXT", "For the agent and the audit log", .given = &query->reason};
    const struct flag flags[] = {
        syntax->has_reason ? reason : (struct flag){"json", NULL, "Print JSON", .given = &json},
        {"socket", "PATH", "Ask only the daemon that listens there", .given = &query->socket_path},
        {"state", "DIR", "Ask only the private daemons that use DIR", .given = &query->state_path},
        {0},
    };
    int count = syntax->missing != NULL;
    struct syntax whole = {syntax->usage, flags + !(syntax->has_json || syntax->has_reason), count, count,
                           .missing = syntax->missing};

    *query = (struct query){0};
    if (syntax->verb) {
        whole.fewest = 0;
        whole.most = 2;
    }

    char **operands = flags_parse(&whole, argc, argv, status);

    if (!operands)
        return false;
    if (query->socket_path && query->state_path) {
        *status = flags_refuse(argv[0], "give one of --socket and --state, not both");
        return false;
    }
    if (syntax->verb && operands[0] && (!text_equal(operands[0], syntax->verb) || !*++operands)) {
        *status = flags_refuse(argv[0], "give no operand, or \"%s ID\"", syntax->verb);
        return false;
    }
    query->operand = operands[0];
    query->json = json;
    return true;
}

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

/* Returns 1 if the callback wants to go on, which ends the exchange only if `once`. In that case the callback
 * runs after the connection has closed, because it may block for long. */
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

static int find_daemons(const struct query *query, struct buffer *addresses)
{
    const char *host = query->socket_path ?: ADDRESS_HOST_SOCKET;
    struct stat status;

    if (query->state_path && stat(query->state_path, &status) < 0)
        return log_error(-errno, "cannot use --state %s: %m", query->state_path);
    if (query->socket_path || (!query->state_path && connect_is_listening(host, CONNECT_DEFAULT_WAIT_MS)))
        buffer_add(addresses, host, strlen(host) + 1);
    if (query->socket_path)
        return 0;

    CLEANUP(freep) char *prefix = query->state_path ? address_private_prefix(query->state_path) : NULL;
    int result = address_find(prefix ?: ADDRESS_ANY_PRIVATE, addresses);

    return result < 0 ? log_error(result, "cannot look for private daemons: %s", strerror(-result)) : 0;
}

/* A private daemon goes with its session at any moment, and anyone can take a name like its own. */
static bool is_skipped(const struct query *query, const char *address, int result)
{
    return !query->socket_path && address[0] == '@' &&
           (result == -EPERM || result == -ECONNREFUSED || result == -ECONNRESET || result == -EAGAIN);
}

int query_run(const struct query *query, const struct control_message *request, query_callback *callback,
              void *context)
{
    CLEANUP(buffer_release) struct buffer addresses = {0};
    int status = EXIT_SUCCESS;

    if (find_daemons(query, &addresses) < 0)
        return EXIT_USAGE;
    for (size_t at = 0; at < addresses.length; at += strlen(addresses.data + at) + 1) {
        const char *address = addresses.data + at;
        struct error error;
        int result = exchange_with(address, request, true, callback, context, &error);

        if (result == 0)
            break;
        if (result < 0 && !is_skipped(query, address, result))
            status = log_error(result == -EREMOTE ? EXIT_FAILURE : EXIT_USAGE, "%s", error.text);
    }
    return status;
}

static bool until_found(void *context, const struct query_answer *answer)
{
    bool *found = context;

    *found = answer->done.found;
    return !*found;
}

int query_search(const struct query *query, const struct control_message *request, bool *found)
{
    return query_run(query, request, until_found, found);
}

int query_find(const struct query *query, const struct control_message *request, const char *hint)
{
    bool found = false;
    int status = query_search(query, request, &found);

    return found ? EXIT_SUCCESS : status ?: log_error(EXIT_FAILURE, "%s not found; %s", query->operand, hint);
}
