#include <errno.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/common/commands.h"
#include "cli/common/flag_file.h"
#include "daemon/main/host.h"
#include "daemon/main/last_good.h"
#include "protocol/address.h"

enum {
    DEFAULT_MAX_SESSIONS = 1024,
    SMALLEST_AUDIT_SIZE = 1024,
    SMALLEST_HISTORY_SIZE = 1 << 20,
    SHORTEST_HISTORY_AGE_MS = 60 * 60 * 1000,
    /* The first flags of the table are not keys of the file. The package's scripts and every gate rely on the
     * socket, and a daemon with another state would leave the last one's probe loaded. */
    COMMAND_LINE_FLAGS = 4,
};

static const char usage[] =
    "Usage: forkfence daemon [OPTIONS]\n\n"
    "Runs the host's daemon, through which users fence their servers with no\n"
    "privilege. Its policy is a ceiling that no user's policy lifts; SIGHUP reloads\n"
    "it. Limits hold while it restarts. If the ceiling or the file of options is bad,\n"
    "it starts with the last good one.\n\n"
    "The file's keys are the names of the options from --policy on, which override\n"
    "it. With another socket than the default, no file is read unless one is named.\n"
    "A check exits with 1 at a fault, and with 2 if the daemon would not start.\n";

/* The options, first as texts and then as the daemon takes them. */
struct settings {
    struct host_options host;
    const char *check;
    const char *audit_size;
    const char *history_age;
    const char *history_size;
    const char *max_sessions;
    const char *counters;
    const char *password_path;
    const char *journal;
    const char *watch_policy;
};

struct flag_table {
    struct flag flags[FLAGS_MAX];
};

static struct flag_table list_flags(struct settings *settings)
{
    struct host_options *host = &settings->host;
    struct dashboard_options *dashboard = &host->daemon.dashboard;
    struct kubernetes_options *kubernetes = &host->daemon.kubernetes;

    return (struct flag_table){{
        {"config", "FILE", "Options as YAML (default: " HOST_CONFIG ")", .given = &host->config_path},
        {"check", NULL, "Only check the options and the ceiling", .given = &settings->check},
        {"socket", "PATH", "Where it listens (default: " ADDRESS_HOST_SOCKET ")",
         .given = &host->socket_path},
        {"state", "DIR", "Where it keeps counters (default: " HOST_STATE ")",
         .given = &host->daemon.state_path},
        {"policy", "FILE", "The ceiling (default: " HOST_POLICY ".json or .yaml)",
         .given = &host->policy_path},
        {"watch-policy", NULL, "Reload the file of --policy whenever it changes",
         .given = &settings->watch_policy},
        {"counters", "URL", "Share counters and sandboxes through redis://HOST",
         .given = &settings->counters},
        {"counters-password", "FILE", "Its first line is the password for --counters",
         .given = &settings->password_path},
        {"audit", "FILE", "The log (default: " HOST_AUDIT ")", .given = &host->daemon.audit_path},
        {"audit-size", "SIZE", "At which the log rotates (default: 64MiB)", .given = &settings->audit_size},
        {"audit-copy", "FILE", "Write the log there too, such as /dev/stdout",
         .given = &host->daemon.audit_copy_path},
        {"history-age", "TIME", "How long the history keeps a call (default: 90d)",
         .given = &settings->history_age},
        {"history-size", "SIZE", "The most that the history holds (default: 512MiB)",
         .given = &settings->history_size},
        {"journal", NULL, "Send stops, denials and sessions to the journal too", .given = &settings->journal},
        {"cgroup", "DIR", "Where it makes cgroups (default: scopes of systemd)",
         .given = &host->daemon.cgroup_path},
        {"max-sessions", "N", "For each user (default: 1024)", .given = &settings->max_sessions},
        {"approvers", "GROUP", "Only its members and root may approve calls",
         .given = &host->daemon.approvers},
        {"notify", "COMMAND", "Run for each call that awaits approval, with JSON on stdin",
         .given = &host->notify},
        {"listen", "HOST:PORT", "Serve the dashboard and /metrics; PORT alone: on loopback",
         .given = &dashboard->listen},
        {"metrics-token", "FILE", "Its first line is a bearer token for /metrics",
         .given = &dashboard->metrics_token_path},
        {"allow-hosts", "LIST", "Names by which browsers reach the dashboard", .given = &dashboard->hosts},
        {"tls-cert", "FILE", "Serve HTTPS with this PEM chain", .given = &dashboard->tls_cert},
        {"tls-key", "FILE", "The certificate's PEM key", .given = &dashboard->tls_key},
        {"node", "NAME", "Follow the pods of this Kubernetes node", .given = &kubernetes->node},
        {"api-server", "URL", "That of Kubernetes (default: the pod's own)", .given = &kubernetes->api_url},
        {"api-account", "DIR", "Has its token and ca.crt (default: the pod's own)",
         .given = &kubernetes->account_path},
        {"kubelet-dir", "DIR", "The kubelet's on the node (default: /var/lib/kubelet)",
         .given = &kubernetes->kubelet_path},
        {"unload-with", "NS/NAME", "At exit, unload the probe if this ConfigMap is gone",
         .given = &kubernetes->unload_with},
    }};
}

/* Turns the texts into values, and fills in the defaults. */
static int resolve(struct settings *settings, struct error *error)
{
    struct host_options *host = &settings->host;
    CLEANUP(freep) char *url = settings->counters ? memory_copy(settings->counters) : NULL;
    uint64_t sessions = DEFAULT_MAX_SESSIONS;

    if (settings->audit_size && (units_parse_size(settings->audit_size, &host->daemon.audit_size) < 0 ||
                                 host->daemon.audit_size < SMALLEST_AUDIT_SIZE))
        return error_set(error, -EINVAL, "--audit-size takes a size of at least 1KiB, not \"%s\"",
                         settings->audit_size);
    if (settings->history_age &&
        (units_parse_duration(settings->history_age, &host->daemon.history_age_ms) < 0 ||
         host->daemon.history_age_ms < SHORTEST_HISTORY_AGE_MS))
        return error_set(error, -EINVAL,
                         "--history-age takes a duration of at least 1h, such as 30d, not \"%s\"",
                         settings->history_age);
    if (settings->history_size && (units_parse_size(settings->history_size, &host->daemon.history_size) < 0 ||
                                   host->daemon.history_size < SMALLEST_HISTORY_SIZE))
        return error_set(error, -EINVAL, "--history-size takes a size of at least 1MiB, not \"%s\"",
                         settings->history_size);
    if (settings->max_sessions && (units_parse_count(settings->max_sessions, &sessions) < 0 || sessions == 0))
        return error_set(error, -EINVAL, "--max-sessions takes a number above 0, not \"%s\"",
                         settings->max_sessions);
    if (settings->watch_policy && !host->policy_path)
        return error_set(error, -EINVAL, "--watch-policy needs --policy");
    host->watches_policy = settings->watch_policy;
    host->max_sessions = sessions;
    host->socket_path = host->socket_path ?: ADDRESS_HOST_SOCKET;
    host->daemon.state_path = host->daemon.state_path ?: HOST_STATE;
    host->daemon.audit_path = host->daemon.audit_path ?: HOST_AUDIT;
    host->daemon.journal = settings->journal;
    return redis_address_read(&host->daemon.counters, url, settings->password_path, error)
               ?: daemon_check_options(&host->daemon, error);
}

static void warn_of_unknown_name(const struct ceiling *ceiling, const struct user_selector *selector)
{
    struct user_ids ids;
    struct error unknown;

    if (user_selector_resolve(selector, ceiling_path(ceiling), &ids, &unknown) < 0)
        log_notice("%s", unknown.text);
    user_ids_release(&ids);
}

/* These are no fault, because a directory server may only be away. */
static void warn_of_unknown_names(const struct ceiling *ceiling)
{
    const struct policy *policy = ceiling_policy(ceiling);

    for (size_t i = 0; policy && policy_fence_rule(policy, i); i++)
        warn_of_unknown_name(ceiling, &policy_fence_rule(policy, i)->who);
    for (size_t i = 0; policy && policy_override_selector(policy, i); i++)
        warn_of_unknown_name(ceiling, policy_override_selector(policy, i));
}

/* Returns 1 if the daemon would start in spite of a fault, which it has then logged. */
static int check(const struct host_options *host, struct error *error)
{
    const char *policy = ceiling_file_find(host->policy_path);
    struct ceiling *ceiling = NULL;
    struct error fault = {0};
    int r = ceiling_file_load(policy, host->daemon.state_path, host->config_fault, &ceiling, &fault, error);

    warn_of_unknown_names(ceiling);
    ceiling_free(ceiling);
    if (r < 0)
        return r;
    if (host->config_fault)
        r = log_error(EXIT_FAILURE, "%s; the daemon would start with the last good options",
                      host->config_fault);
    if (*fault.text)
        r = log_error(EXIT_FAILURE, "%s; the daemon would start with the last good policy", fault.text);
    if (daemon_check_files(&host->daemon, &fault) < 0)
        r = log_error(EXIT_FAILURE, "%s", fault.text);
    if (r == 0)
        log_notice("no fault found: config %s, policy %s", *host->config_text ? host->config_path : "none",
                   policy ?: "none");
    return r;
}

/* Runs or checks the daemon with the options of the command line, and then those in `text`. Returns an exit
 * status, or a negative errno if the daemon cannot start with them. */
static int run_with(struct settings settings, const char *name, const struct buffer *text,
                    struct error *error)
{
    struct flag_table table = list_flags(&settings);
    CLEANUP(flag_file_release) struct flag_file file = {0};
    int r = flag_file_apply(&file, name, text, table.flags, COMMAND_LINE_FLAGS, error);

    if (r < 0)
        return r;
    r = resolve(&settings, error);
    if (r < 0 && !flag_file_locate(&file, table.flags, error))
        return error_set(error, r, "%s; see `forkfence daemon --help`", error->text);
    settings.host.config_text = buffer_text(text);
    return r ?: settings.check ? check(&settings.host, error) : host_run(&settings.host, error);
}

static int read_config(const char *path, bool may_be_missing, struct buffer *text, struct error *error)
{
    int r = path ? buffer_read_file(text, path, HOST_MAX_CONFIG_BYTES) : 0;

    if (r == 0 || (r == -ENOENT && may_be_missing))
        return 0;
    return error_set(error, r, "%s: cannot read the options: %s", path, strerror(-r));
}

/* The host's state directory keeps the copy of the host's own file, and of no other. */
static char *find_last_good(const struct host_options *given)
{
    if (!given->config_path || (!given->daemon.state_path && !text_equal(given->config_path, HOST_CONFIG)))
        return NULL;
    return memory_format("%s/" LAST_GOOD_CONFIG, given->daemon.state_path ?: HOST_STATE);
}

static int run(struct settings given)
{
    struct host_options *host = &given.host;
    bool is_named = host->config_path;

    /* A daemon on another socket is not the host's, and must not take the host's port or Redis. */
    if (!is_named && (!host->socket_path || text_equal(host->socket_path, ADDRESS_HOST_SOCKET)))
        host->config_path = HOST_CONFIG;

    CLEANUP(freep) char *last_good = find_last_good(host);
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(buffer_release) struct buffer old_text = {0};
    struct error fault;
    struct error second;
    int unread = read_config(host->config_path, !is_named, &text, &fault);
    bool has_copy = last_good && read_config(last_good, false, &old_text, &second) == 0;
    bool is_unchanged = has_copy && !unread && text_equal(buffer_text(&text), buffer_text(&old_text));

    host->config_last_good = last_good;
    host->daemon.has_started_before = is_unchanged;

    int r = unread ?: run_with(given, host->config_path, &text, &fault);

    if (r >= 0)
        return r;
    if (!has_copy || is_unchanged)
        return log_error(EXIT_USAGE, "%s", fault.text);
    host->config_fault = fault.text;
    host->daemon.has_started_before = true;
    r = run_with(given, last_good, &old_text, &second);
    if (r >= 0)
        return r;
    log_error(0, "%s", fault.text);
    return text_equal(fault.text, second.text)
               ? EXIT_USAGE
               : log_error(EXIT_USAGE, "the last good options do not help: %s", second.text);
}

int command_daemon(int argc, char **argv)
{
    struct settings given = {.host.daemon.dashboard.flag = "--listen"};
    struct flag_table table = list_flags(&given);
    struct error ignored;
    int status;

    if (!flags_parse(&(struct syntax){.usage = usage, .flags = table.flags}, argc, argv, &status))
        return status;

    CLEANUP(freep) char *counters = given.counters ? memory_copy(given.counters) : NULL;

    /* Reading the URL wipes its password from the command line, which every user can see. */
    (void)redis_address_read(&(struct redis_address){0}, (char *)given.counters, NULL, &ignored);
    given.counters = counters;
    return run(given);
}
