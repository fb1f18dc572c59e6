#include "cli/query.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "control/address.h"
#include "control/channel.h"
#include "gate/contact.h"
#include "util/clock.h"
#include "util/text.h"

enum {
    PATIENCE = 5000, /* for one daemon's whole answer */
};

struct exchange {
    struct event_base *base;
    cJSON *answer;
    struct error *error;
    int result; /* -EINPROGRESS until it is over */
};

static int read_options(struct query *query, const struct query_syntax *syntax, int argc, char **argv,
                        struct error *error)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'},
        {"socket", required_argument, NULL, 's'},
        {"state", required_argument, NULL, 'd'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };

    opterr = 0;
    for (int id; (id = getopt_long(argc, argv, ":h", options + !syntax->has_json, NULL)) != -1;) {
        if (id == 'h')
            return -ECANCELED;
        if (id == '?' && optopt && !strchr("jh", optopt))
            return error_set(error, -EINVAL, "unknown option -%c", optopt);
        if (id == '?' || id == ':')
            return error_set(error, -EINVAL, id == '?' ? "unknown option %s" : "%s needs a value",
                             argv[optind - 1]);
        if (id == 'j')
            query->json = true;
        else if (query->socket_path || query->state_path || !*optarg)
            return error_set(error, -EINVAL, "give one --socket PATH or one --state DIR");
        else
            *(id == 's' ? &query->socket_path : &query->state_path) = optarg;
    }
    if (syntax->operand && optind == argc)
        return error_set(error, -EINVAL, "%s is missing", syntax->operand);
    if (syntax->operand)
        query->operand = argv[optind++];
    return optind == argc ? 0 : error_set(error, -EINVAL, "unexpected argument %s", argv[optind]);
}

bool query_parse(struct query *query, const struct query_syntax *syntax, int argc, char **argv, int *status)
{
    struct error error;

    *query = (struct query){0};

    int result = read_options(query, syntax, argc, argv, &error);

    *status = result == -EINVAL ? EXIT_USAGE : EXIT_SUCCESS;
    if (result == -EINVAL)
        log_notice("%s; see `forkfence %s --help`", error.text, argv[0]);
    if (result == -ECANCELED)
        (void)printf("%s\nOptions:\n%s"
                     "  --socket PATH   Ask only the daemon that listens there\n"
                     "  --state DIR     Ask only the private daemons that use DIR\n"
                     "  --help          Show this text\n",
                     syntax->usage, syntax->has_json ? "  --json          Print JSON\n" : "");
    return result == 0;
}

static void on_message(void *context, const cJSON *message)
{
    struct exchange *exchange = context;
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
    struct exchange *exchange = context;

    if (exchange->result == -EINPROGRESS)
        exchange->result = error ?: -ECONNRESET;
}

static int exchange_run(const char *address, const cJSON *request, cJSON *answer, struct error *error)
{
    static const struct channel_handlers handlers = {.message = on_message, .closed = on_closed};
    int fd = contact_open(address, error);

    if (fd < 0)
        return fd;

    struct exchange exchange = {event_base_new(), answer, error, -EINPROGRESS};

    if (!exchange.base)
        memory_exhausted();

    struct channel *channel = channel_new(exchange.base, fd, &handlers, &exchange);

    channel_send(channel, cJSON_Duplicate(request, true));
    event_base_loopexit(exchange.base, CLOCK_DELAY(PATIENCE));
    while (exchange.result == -EINPROGRESS) {
        if (event_base_loop(exchange.base, EVLOOP_ONCE) < 0 ||
            (exchange.result == -EINPROGRESS && event_base_got_exit(exchange.base)))
            exchange.result = -ETIMEDOUT;
    }
    channel_free(channel);
    event_base_free(exchange.base);
    if (exchange.result == 0 || exchange.result == -EREMOTE)
        return exchange.result;
    return error_set(error, exchange.result, "the daemon at %s gave no answer: %s", address,
                     strerror(-exchange.result));
}

static int find_daemons(const struct query *query, struct buffer *addresses)
{
    const char *host = query->socket_path ?: ADDRESS_HOST_SOCKET;
    struct stat status;

    if (query->state_path && stat(query->state_path, &status) < 0)
        return log_error(-errno, "cannot use --state %s: %m", query->state_path);
    if (query->socket_path || (!query->state_path && contact_exists(host)))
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
        int result = exchange_run(address, message, answer, &error);

        if (result == 0 && !callback(context, answer))
            break;
        if (result < 0 && !is_skipped(query, address, result))
            status = log_error(result == -EREMOTE ? EXIT_FAILURE : EXIT_USAGE, "%s", error.text);
    }
    return status;
}
