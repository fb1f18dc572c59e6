#include "cli/common/daemon_query.h"

#include <errno.h>
#include <sys/stat.h>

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
    cJSON *answer;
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

static void on_message(void *context, const cJSON *message)
{
    struct query_exchange *exchange = context;
    const char *op = fields_text(message, "op") ?: "";

    if (exchange->result != -EINPROGRESS)
        return;
    cJSON_AddItemToArray(exchange->answer, cJSON_Duplicate(message, true));
    if (text_equal(op, "error"))
        exchange->result = error_set(exchange->error, -EREMOTE, "%s", fields_text(message, "message") ?: op);
    else if (text_equal(op, "done"))
        exchange->result = 0;
}

static void on_closed(void *context, int error)
{
    struct query_exchange *exchange = context;

    if (exchange->result == -EINPROGRESS)
        exchange->result = error ?: -ECONNRESET;
}

static void on_wait_over(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    on_closed(context, -ETIMEDOUT);
}

int query_repeat(const char *address, const cJSON *request, query_callback *callback, void *context,
                 struct error *error)
{
    static const struct channel_handlers handlers = {.message = on_message, .closed = on_closed};
    int fd = connect_to_daemon(address, error);

    if (fd < 0)
        return fd;

    struct query_exchange exchange = {event_base_new(), .error = error};
    struct event *timer = exchange.base ? evtimer_new(exchange.base, on_wait_over, &exchange) : NULL;

    if (!timer)
        memory_exhausted();

    struct channel *channel = channel_new(exchange.base, fd, &handlers, &exchange);

    for (bool again = true; again;) {
        CLEANUP(cJSON_Deletep) cJSON *answer = cJSON_CreateArray();

        exchange.answer = answer;
        exchange.result = -EINPROGRESS;
        channel_send(channel, cJSON_Duplicate(request, true));
        evtimer_add(timer, CLOCK_DELAY(ANSWER_TIMEOUT_MS));
        while (exchange.result == -EINPROGRESS) {
            if (event_base_loop(exchange.base, EVLOOP_ONCE) < 0)
                exchange.result = -EIO;
        }
        again = exchange.result == 0 && callback(context, answer);
    }
    channel_free(channel);
    event_free(timer);
    event_base_free(exchange.base);
    if (exchange.result == 0 || exchange.result == -EREMOTE)
        return exchange.result;
    return error_set(error, exchange.result, "the daemon at %s gave no answer: %s", address,
                     strerror(-exchange.result));
}

static bool keep_answer(void *kept, cJSON *answer)
{
    while (answer->child)
        cJSON_AddItemToArray(kept, cJSON_DetachItemFromArray(answer, 0));
    return false;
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

int query_run(const struct query *query, cJSON *request, query_callback *callback, void *context)
{
    CLEANUP(cJSON_Deletep) cJSON *message = request;
    CLEANUP(buffer_release) struct buffer addresses = {0};
    int status = EXIT_SUCCESS;

    if (find_daemons(query, &addresses) < 0)
        return EXIT_USAGE;
    for (size_t at = 0; at < addresses.length; at += strlen(addresses.data + at) + 1) {
        CLEANUP(cJSON_Deletep) cJSON *answer = cJSON_CreateArray();
        const char *address = addresses.data + at;
        struct error error;
        int result = query_repeat(address, message, keep_answer, answer, &error);

        if (result == 0 && !callback(context, answer))
            break;
        if (result < 0 && !is_skipped(query, address, result))
            status = log_error(result == -EREMOTE ? EXIT_FAILURE : EXIT_USAGE, "%s", error.text);
    }
    return status;
}

static bool until_found(void *context, cJSON *answer)
{
    bool *found = context;

    *found = fields_flag(query_done(answer), "found");
    return !*found;
}

int query_search(const struct query *query, cJSON *request, bool *found)
{
    fields_add_text(request, "id", query->operand);
    return query_run(query, request, until_found, found);
}

int query_find(const struct query *query, cJSON *request, const char *hint)
{
    bool found = false;
    int status = query_search(query, request, &found);

    return found ? EXIT_SUCCESS : status ?: log_error(EXIT_FAILURE, "%s not found; %s", query->operand, hint);
}
