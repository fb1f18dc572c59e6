#include "cli/common/daemon_query.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/pod_flag.h"
#include "protocol/address.h"
#include "protocol/connect.h"

bool query_parse(struct query *query, const struct query_syntax *syntax, int argc, char **argv, int *status)
{
    const char *json = NULL;
    const char *control = NULL;
    const struct flag reason = {"reason", "TEXT", "For the agent and the audit log", .given = &query->reason};
    const struct flag control_flag = {"control", NULL, "Let the page stop calls, sessions and sandboxes",
                                      .given = &control};
    const struct flag flags[] = {
        syntax->has_reason ? reason : (struct flag){"json", NULL, "Print JSON", .given = &json},
        {"socket", "PATH", "Ask only the daemon that listens there", .given = &query->socket_path},
        {"state", "DIR", "Ask only the private daemons that use DIR", .given = &query->state_path},
        syntax->has_pod       ? (struct flag){"pod", "NS/NAME", POD_FLAG_HELP, .given = &query->pod}
        : syntax->has_control ? control_flag
                              : (struct flag){0},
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
    if ((*status = pod_flag_check(argv[0], query->pod)))
        return false;
    if (syntax->verb && operands[0] && (!text_equal(operands[0], syntax->verb) || !*++operands)) {
        *status = flags_refuse(argv[0], "give no operand, or \"%s ID\"", syntax->verb);
        return false;
    }
    query->operand = operands[0];
    query->json = json;
    query->control = control;
    return true;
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
        int result = query_once(address, request, callback, context, &error);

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
