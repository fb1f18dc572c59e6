#include "base/io/framer.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/common/commands.h"
#include "cli/common/upstream_flags.h"
#include "transport/proxy_upstream/backend.h"

static const char usage[] =
    "Usage: forkfence proxy [OPTIONS] --listen HOST:PORT -- SERVER [ARGUMENT...]\n"
    "       forkfence proxy [OPTIONS] --listen HOST:PORT --upstream URL\n"
    "                       [--pid PID|auto | -- SERVER [ARGUMENT...]]\n\n"
    "Serves MCP over Streamable HTTP at /mcp, with a fenced stdio server for each\n"
    "session, or in front of the HTTP server at URL, which --pid or a command fences.\n"
    "On SIGTERM it finishes the calls in flight, and exits with 0.\n";

enum {
    BOUND_BODY,
    BOUND_CONNECTIONS,
    BOUND_SESSIONS,
    BOUND_REQUEST_TIME,
    BOUND_IDLE_TIME,
    BOUND_DRAIN_TIME,
    BOUND_COUNT,
};

static const struct bound {
    const char *flag;
    const char *fallback;
    int (*parse)(const char *text, uint64_t *value);
    uint64_t least;
    uint64_t most;
    const char *form;
} bounds[BOUND_COUNT] = {
    {"max-body", "16MiB", units_parse_size, 1, FRAMER_MAX_LINE, "a size of at most 64MiB"},
    {"max-connections", "2048", units_parse_count, 1, 1000000, "a number from 1 to 1000000"},
    {"max-sessions", "64", units_parse_count, 1, 65536, "a number from 1 to 65536"},
    {"request-timeout", "30s", units_parse_duration, 1, UNITS_MAX_DURATION_MS, "a duration such as 30s"},
    {"idle-timeout", "30m", units_parse_duration, 1, UNITS_MAX_DURATION_MS, "a duration such as 30m"},
    {"drain-timeout", "20s", units_parse_duration, 0, UNITS_MAX_DURATION_MS, "a duration such as 20s"},
};

/* Each returns 0 or an exit status. */
static int read_bounds(struct proxy_options *proxy, const char *const *given)
{
    uint64_t values[BOUND_COUNT];

    for (size_t i = 0; i < BOUND_COUNT; i++) {
        const struct bound *bound = &bounds[i];

        if (bound->parse(given[i] ?: bound->fallback, &values[i]) < 0 || values[i] < bound->least ||
            values[i] > bound->most)
            return flags_refuse("proxy", "--%s is \"%s\", but must be %s", bound->flag, given[i],
                                bound->form);
    }
    proxy->server.max_body = values[BOUND_BODY];
    proxy->server.max_connections = values[BOUND_CONNECTIONS];
    proxy->max_sessions = values[BOUND_SESSIONS];
    proxy->server.request_timeout = (int64_t)values[BOUND_REQUEST_TIME];
    proxy->idle_timeout = (int64_t)values[BOUND_IDLE_TIME];
    proxy->drain_timeout = (int64_t)values[BOUND_DRAIN_TIME];
    return 0;
}

static int check_flags(const struct proxy_options *proxy)
{
    if (!proxy->server.listen)
        return flags_refuse("proxy", "--listen HOST:PORT is missing");
    if (!proxy->server.tls_cert != !proxy->server.tls_key)
        return flags_refuse("proxy", "--tls-cert and --tls-key go together");
    if (proxy->tokens_path && proxy->no_tokens)
        return flags_refuse("proxy", "--no-tokens cannot go with --tokens");
    if (proxy->tokens_path && proxy->session.grant)
        return flags_refuse("proxy", "--grant cannot go with --tokens, which names the grants");
    return 0;
}

static int run_upstream(struct proxy_options *proxy, const struct destination *destination, const char *pid)
{
    struct upstream_server_options upstream_server = {destination, UPSTREAM_SERVER_COMMAND, 0};
    struct gate_session_options *session = &proxy->session;
    uint64_t number = 0;
    char *words[2];

    if (pid && session->command[0])
        return flags_refuse("proxy", "--pid cannot go with a command");
    if (pid && (session->no_probe || session->cgroup_path))
        return flags_refuse("proxy", "--pid cannot go with %s",
                            session->no_probe ? "--no-probe" : "--cgroup");
    if (pid && !text_equal(pid, "auto") &&
        (units_parse_count(pid, &number) < 0 || !number || number > INT32_MAX))
        return flags_refuse("proxy", "--pid is \"%s\", but must be a pid or auto", pid);
    options_set_unenforced(
        session, RESOURCES_OF_STDIO,
        "an HTTP server has no input to close, and --idle-timeout ends its clients' sessions");
    if (pid) {
        upstream_server = (struct upstream_server_options){
            destination, number ? UPSTREAM_SERVER_PID : UPSTREAM_SERVER_AUTO, (pid_t)number};
        /* Counters are kept under the name, which must outlast a restart of the server. */
        session->name = session->name ?: destination->authority;
        /* No server is started, and finding one takes sudo's privilege. */
        (void)unsetenv("SUDO_UID");
    } else if (!session->command[0]) {
        upstream_server.kind = UPSTREAM_SERVER_REMOTE;
        if (upstream_set_remote(session, "proxy", destination, words))
            return EXIT_USAGE;
    }
    return proxy_run(proxy, upstream_backend_open, &upstream_server);
}

int command_proxy(int argc, char **argv)
{
    CLEANUP(options_release) struct options options = {0};
    struct proxy_options proxy = {0};
    const char *given[BOUND_COUNT] = {0};
    const char *no_tokens = NULL;
    CLEANUP(destination_release) struct destination destination = {0};
    struct upstream_flags upstream = {0};
    const char *pid = NULL;
    const struct flag flags[] = {
        {"listen", "HOST:PORT", "Where to listen; port 0 takes a free one", .given = &proxy.server.listen},
        UPSTREAM_FLAGS(upstream),
        {"pid", "PID", "Fence the running upstream; auto: whoever listens on its port", .given = &pid},
        {"tokens", "FILE", "Bearer tokens, as lines of TOKEN GRANT [POLICY]", .given = &proxy.tokens_path},
        {"no-tokens", NULL, "Let anyone call, even off loopback", .given = &no_tokens},
        {"tls-cert", "FILE", "Serve HTTPS with this PEM chain", .given = &proxy.server.tls_cert},
        {"tls-key", "FILE", "The certificate's PEM key", .given = &proxy.server.tls_key},
        {"allow-hosts", "LIST", "Names by which clients reach the proxy", .given = &proxy.server.hosts},
        {"allow-origins", "LIST", "Web pages that may call: https://app.example.com",
         .given = &proxy.server.origins},
        {"max-body", "SIZE", "Of a request (default: 16MiB)", .given = &given[BOUND_BODY]},
        {"max-connections", "N", "Open at once (default: 2048)", .given = &given[BOUND_CONNECTIONS]},
        {"max-sessions", "N", "Open at once (default: 64)", .given = &given[BOUND_SESSIONS]},
        {"request-timeout", "TIME", "For a slow sender or reader (default: 30s)",
         .given = &given[BOUND_REQUEST_TIME]},
        {"idle-timeout", "TIME", "Until an unused session ends (default: 30m)",
         .given = &given[BOUND_IDLE_TIME]},
        {"drain-timeout", "TIME", "For calls in flight after SIGTERM (default: 20s)",
         .given = &given[BOUND_DRAIN_TIME]},
        {0},
    };
    int status;

    if (!options_parse(&options,
                       &(struct options_syntax){.usage = usage, .own_flags = flags, .may_lack_command = true},
                       argc, argv, &status))
        return status;
    proxy.session = options.session;
    proxy.no_tokens = no_tokens;
    if (!upstream.url && pid)
        return flags_refuse("proxy", "--pid needs --upstream URL");
    if (!upstream.url && !proxy.session.command[0])
        return flags_refuse("proxy", "--upstream URL, or a command after --, is missing");
    status = check_flags(&proxy) ?: read_bounds(&proxy, given) ?: upstream_read(&upstream, "proxy", &destination);
    if (status)
        return status;
    return upstream.url ? run_upstream(&proxy, &destination, pid)
                        : proxy_run(&proxy, stdio_backend_open, NULL);
}
