#include "base/units.h"
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "daemon/main/host.h"
#include "protocol/address.h"

enum {
    DEFAULT_MAX_SESSIONS = 1024,
    SMALLEST_AUDIT_SIZE = 1024,
};

static const char usage[] = "Usage: forkfence daemon [OPTIONS]\n\n"
                            "Runs the host's daemon, through which users fence their servers with no\n"
                            "privilege. Its policy is a ceiling that no user's policy lifts; SIGHUP reloads\n"
                            "it. Limits hold while it restarts.\n";

int command_daemon(int argc, char **argv)
{
    struct host_options options = {.daemon.dashboard.flag = "--listen"};
    struct dashboard_options *dashboard = &options.daemon.dashboard;
    const char *audit_size = NULL;
    const char *max_sessions = NULL;
    const char *counters = NULL;
    const char *password_path = NULL;
    const struct flag flags[] = {
        {"policy", "FILE", "The ceiling (default: " HOST_POLICY ".json or .yaml)", &options.policy_path,
         NULL},
        {"socket", "PATH", "Where it listens (default: " ADDRESS_HOST_SOCKET ")", &options.socket_path, NULL},
        {"state", "DIR", "Where it keeps counters (default: " HOST_STATE ")", &options.daemon.state_path,
         NULL},
        {"counters", "URL", "Share counters and sandboxes through redis://HOST", .given = &counters},
        {"counters-password", "FILE", "Its first line is the password for --counters",
         .given = &password_path},
        {"audit", "FILE", "The log (default: " HOST_AUDIT ")", &options.daemon.audit_path, NULL},
        {"audit-size", "SIZE", "At which the log rotates (default: 64MiB)", &audit_size, NULL},
        {"cgroup", "DIR", "Where it makes cgroups (default: scopes of systemd)", &options.daemon.cgroup_path,
         NULL},
        {"max-sessions", "N", "For each user (default: 1024)", &max_sessions, NULL},
        {"approvers", "GROUP", "Only its members and root may approve calls", &options.daemon.approvers,
         NULL},
        {"notify", "COMMAND", "Run for each call that awaits approval, with JSON on stdin", &options.notify,
         NULL},
        {"listen", "HOST:PORT", "Serve the dashboard and /metrics; PORT alone: on loopback",
         .given = &dashboard->listen},
        {"metrics-token", "FILE", "Its first line is a bearer token for /metrics",
         .given = &dashboard->metrics_token_path},
        {"allow-hosts", "LIST", "Names by which browsers reach the dashboard", .given = &dashboard->hosts},
        {"tls-cert", "FILE", "Serve HTTPS with this PEM chain", .given = &dashboard->tls_cert},
        {"tls-key", "FILE", "The certificate's PEM key", .given = &dashboard->tls_key},
        {0},
    };
    uint64_t sessions = DEFAULT_MAX_SESSIONS;
    struct error error;
    int status;

    if (!flags_parse(&(struct syntax){.usage = usage, .flags = flags}, argc, argv, &status))
        return status;
    if (audit_size && (units_parse_size(audit_size, &options.daemon.audit_size) < 0 ||
                       options.daemon.audit_size < SMALLEST_AUDIT_SIZE))
        return flags_refuse(argv[0], "--audit-size takes a size of at least 1KiB, not \"%s\"", audit_size);
    if (max_sessions && (units_parse_count(max_sessions, &sessions) < 0 || sessions == 0))
        return flags_refuse(argv[0], "--max-sessions takes a number above 0, not \"%s\"", max_sessions);
    if (redis_address_read(&options.daemon.counters, (char *)counters, password_path, &error) < 0)
        return flags_refuse(argv[0], "%s", error.text);
    if (daemon_check_options(&options.daemon, &error) < 0)
        return flags_refuse(argv[0], "%s", error.text);
    options.max_sessions = sessions;
    options.socket_path = options.socket_path ?: ADDRESS_HOST_SOCKET;
    options.daemon.state_path = options.daemon.state_path ?: HOST_STATE;
    options.daemon.audit_path = options.daemon.audit_path ?: HOST_AUDIT;
    return host_run(&options, &error) < 0 ? log_error(EXIT_USAGE, "%s", error.text) : EXIT_SUCCESS;
}
