#include <stdio.h>
#include <sys/wait.h>

#include "base/callback.h"
#include "base/proc/pidfd.h"
#include "base/proc/pod.h"
#include "base/proc/procfs.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/output.h"
#include "cli/common/session_flags.h"
#include "cli/top/child.h"
#include "transport/tap/find_servers.h"
#include "transport/tap/tap.h"

struct target {
    pid_t pid;
    int pidfd;
    struct procfs_argv argv;
};

static void target_release(struct target *target)
{
    closep(&target->pidfd);
    procfs_argv_release(&target->argv);
}

/* Takes one of the two ways to name the server. */
static int target_open(struct target *target, const char *pid, const char *container)
{
    struct error error;
    uint64_t number = 0;

    if (pid && (units_parse_count(pid, &number) < 0 || !number))
        return flags_refuse("attach", "\"%s\" is not a pid", pid);
    target->pid = (pid_t)number;
    if (container && pod_find_entry_point(container, &target->pid, &error) < 0)
        return log_error(EXIT_USAGE, "%s", error.text);
    target->pid = find_servers_skip_launchers(target->pid);
    target->pidfd = pidfd_from_pid(target->pid);
    if (target->pidfd < 0)
        return log_error(EXIT_USAGE, "there is no process %d here (%s); `forkfence attach` lists likely ones",
                         target->pid, strerror(-target->pidfd));
    if (procfs_pidfd_pid(target->pidfd) != target->pid)
        return log_error(EXIT_USAGE, "/proc belongs to another pid namespace: mount this one's");
    if (!procfs_argv_read(&target->argv, target->pid))
        return log_error(EXIT_USAGE, "process %d has exited, or is part of the kernel", target->pid);
    return 0;
}

static void close_after_server(struct tap *tap)
{
    tap_read(tap);
    log_notice("the server has exited");
    gate_session_close(tap->session);
}

DEFINE_CALLBACK(on_server_exit, close_after_server)

DEFINE_CALLBACK(on_top_exit, gate_session_close)

static void watch(struct tap *tap, const struct target *target, struct top_child *top_child)
{
    struct gate_session *session = tap->session;
    struct event *exit = event_new(session->base, target->pidfd, EV_READ, on_server_exit, tap);
    struct event *quit = event_new(session->base, top_child->pidfd, EV_READ, on_top_exit, session);

    log_notice("attached to process %d, %s. It cannot block a call itself, or read TLS. Ctrl-C leaves the "
               "server as it was",
               target->pid,
               session->options->observe ? "watching only (--enforce applies the limits)"
                                         : "enforcing limits and stopping the processes of denied calls");
    event_add(exit, NULL);
    if (top_child->started) {
        event_add(quit, NULL);
        top_child_show(top_child, session);
    }
    while (session->state == GATE_SESSION_OPEN && !ferror(stdout))
        gate_session_step(session);
    event_free(exit);
    event_free(quit);
}

static int attach(const struct gate_session_options *options, const struct target *target, bool json,
                  bool top)
{
    CLEANUP(display_release) struct display display = {.json = json, .silent = top};
    struct top_child top_child = {.pidfd = -1};
    struct gate_session session;
    struct tap tap = {0};

    if (top && !top_child_start(&top_child))
        return EXIT_USAGE;
    /* No server is started, so the gate keeps sudo's privilege. */
    (void)unsetenv("SUDO_UID");
    if (gate_session_open(&session, options) && tap_start(&tap, &session, &display, target->pidfd))
        watch(&tap, target, &top_child);
    gate_session_finish(&session);
    top_child_end(&top_child);
    tap_release(&tap);
    if (session.daemon_died && session.started && session.address && !options->observe)
        log_notice("the limits may stay in the kernel until the daemon is started again");
    if (session.started)
        display_summary(&display);

    int status = gate_session_end(&session);

    return output_close(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SUCCESS);
}

int command_attach(int argc, char **argv)
{
    CLEANUP(options_release) struct options options = {0};
    CLEANUP(target_release) struct target target = {.pidfd = -1};
    const char *enforce = NULL;
    const char *json = NULL;
    const char *top = NULL;
    const char *container = NULL;
    const struct flag flags[] = {
        {"enforce", NULL, "Apply the limits, and stop the processes of denied calls", .given = &enforce},
        {"json", NULL, "Print JSON, one object a line", .given = &json},
        {"top", NULL, "Show the live tree of `forkfence top`, in place of lines", .given = &top},
        {"container", "ID", "In place of PID: the entry point of this container", .given = &container},
        {0},
    };
    const struct options_syntax syntax = {
        .usage = "Usage: forkfence attach [OPTIONS] [--enforce] [PID]\n\n"
                 "Shows the calls and processes of a server that is already running, and with\n"
                 "--enforce holds them to limits. Without PID, lists likely servers and agents.\n",
        .own_flags = flags,
        .takes_pid = true,
    };
    int status;

    if (!options_parse(&options, &syntax, argc, argv, &status))
        return status;

    const char *pid = options.session.command[0];

    if (enforce && options.session.observe)
        return flags_refuse("attach", "--enforce cannot go with --observe");
    if (top && json)
        return flags_refuse("attach", "--top cannot go with --json");
    if (pid && container)
        return flags_refuse("attach", "give PID or --container, not both");
    if (!pid && !container && (enforce || top))
        return flags_refuse("attach", "--%s needs a PID", enforce ?: top);
    if (!pid && !container)
        return output_close(find_servers_print(json) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
    status = target_open(&target, pid, container);
    options.session.command = target.argv.words;
    options.session.observe = !enforce;
    options.session.shows_events = true;
    options_set_unenforced(&options.session, RESOURCES_OF_STDIO, "attach never ends a server");
    return status ?: attach(&options.session, &target, json, top);
}
