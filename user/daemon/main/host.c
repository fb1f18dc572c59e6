#include "daemon/main/host.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/proc/descriptors.h"
#include "base/proc/unprivileged.h"
#include "base/systemd.h"
#include "base/text.h"
#include "daemon/conn/listener.h"
#include "daemon/core/disk_usage.h"
#include "daemon/main/capabilities.h"
#include "daemon/main/last_good.h"
#include "daemon/restart/drain.h"
#include "daemon/restart/restore.h"
#include "probe/bpffs.h"
#include "probe/pin.h"
#include "protocol/address.h"

enum {
    HOST_PROCESSES = 8192, /* sizes the probe's tables, which then hold several times as many */
    POLICY_CHECK_INTERVAL_MS = 2000,
};

struct host {
    const struct host_options *options;
    struct daemon *daemon;
    struct listener *listener;
    struct bpffs bpffs;
    char *run_directory;
    char *log_directory;
    int lock_fd;
    struct error policy_fault; /* empty unless the daemon runs on the last good ceiling */
    struct stat policy_status; /* of the ceiling's file, just before it was last read */
    struct event *events[5];
};

static bool systemd_listens(void)
{
    return getenv("NOTIFY_SOCKET");
}

static void tell_systemd(const char *state)
{
    if (systemd_listens())
        (void)sd_notify(0, state);
}

/* Shows on which last good files the daemon runs, to systemd and to whoever asks the daemon. */
static void show_faults(struct host *host)
{
    struct services *services = services_of(host->daemon);
    CLEANUP(buffer_release) struct buffer status = {0};
    CLEANUP(buffer_release) struct buffer line = {0};

    services->policy_fault = *host->policy_fault.text ? host->policy_fault.text : NULL;
    services->config_fault = host->options->config_fault;
    if (services->policy_fault)
        buffer_add_format(&status, "Running on the last good policy: %s", services->policy_fault);
    if (services->config_fault)
        buffer_add_format(&status, "%sRunning on the last good options: %s", status.length ? ". " : "",
                          services->config_fault);
    buffer_add_text(&line, "STATUS=");
    text_add_printable(&line, buffer_text(&status), status.length);
    tell_systemd(line.data);
}

static bool have_options_changed(const struct host_options *options)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    return options->config_path &&
           buffer_read_file(&text, options->config_path, HOST_MAX_CONFIG_BYTES) == 0 &&
           !text_equal(buffer_text(&text), options->config_text);
}

/* Loads none if `path` is NULL. */
static int load_ceiling_again(struct host *host, const char *path, struct ceiling **ceiling)
{
    /* The ceiling may have moved to a file that the new options name, and must not be lifted meanwhile. */
    if (!path && host->daemon->ceiling && have_options_changed(host->options))
        return error_set(&host->policy_fault, -ENOENT, "the ceiling's file is gone, and %s has changed too",
                         host->options->config_path);

    int r = path ? ceiling_load(path, ceiling, &host->policy_fault) : 0;

    r = r ?: disk_usage_require_ceiling(host->daemon, *ceiling, &host->policy_fault);
    if (r < 0)
        ceiling_free(TAKE(*ceiling));
    return r;
}

/* Whether the ceiling's file has changed since the last call. Kubernetes replaces a link on the way to it. */
static bool has_policy_changed(struct host *host)
{
    struct stat old = host->policy_status;
    struct stat *now = &host->policy_status;

    return host->options->watches_policy && stat(host->options->policy_path, now) == 0 &&
           (now->st_ino != old.st_ino || now->st_ctim.tv_sec != old.st_ctim.tv_sec ||
            now->st_ctim.tv_nsec != old.st_ctim.tv_nsec);
}

static void reload(struct host *host)
{
    const struct host_options *options = host->options;
    const char *path = ceiling_file_find(options->policy_path);
    struct ceiling *ceiling = NULL;

    TELL_FEATURES(host->daemon, reload_requested, services_of(host->daemon));
    if (load_ceiling_again(host, path, &ceiling) < 0) {
        log_error(0, "%s; keeping the old policy", host->policy_fault.text);
    } else {
        host->policy_fault = (struct error){0};
        ceiling_file_keep(ceiling, options->daemon.state_path);
        daemon_set_ceiling(host->daemon, ceiling);
        log_notice("reloaded the policy: %s", path ? path : "there is none");
        drain_warn(host->daemon);
    }
    if (have_options_changed(options))
        log_notice("%s has changed, and takes effect when the daemon restarts", options->config_path);
    show_faults(host);
}

static void reload_if_changed(struct host *host)
{
    if (has_policy_changed(host))
        reload(host);
}

static void stop(struct host *host)
{
    event_base_loopbreak(host->daemon->base);
}

static void ping_watchdog(void *unused)
{
    (void)unused;
    tell_systemd("WATCHDOG=1");
}

DEFINE_CALLBACK(on_hangup, reload)
DEFINE_CALLBACK(on_policy_check, reload_if_changed)
DEFINE_CALLBACK(on_stop, stop)
DEFINE_CALLBACK(on_watchdog, ping_watchdog)

static void watch_signals(struct host *host)
{
    struct event_base *base = host->daemon->base;
    uint64_t microseconds;

    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    host->events[0] = evsignal_new(base, SIGHUP, on_hangup, host);
    host->events[1] = evsignal_new(base, SIGTERM, on_stop, host);
    host->events[2] = evsignal_new(base, SIGINT, on_stop, host);
    for (size_t i = 0; i < 3; i++)
        event_add(host->events[i], NULL);
    if (systemd_listens() && sd_watchdog_enabled(false, &microseconds) > 0) {
        host->events[3] = event_new(base, -1, EV_PERSIST, on_watchdog, NULL);
        event_add(host->events[3], CLOCK_DELAY((int64_t)microseconds / 3000));
    }
    if (host->options->watches_policy) {
        host->events[4] = event_new(base, -1, EV_PERSIST, on_policy_check, host);
        event_add(host->events[4], CLOCK_DELAY(POLICY_CHECK_INTERVAL_MS));
    }
}

/* Creates the directory that holds `path`, and returns its name. */
static char *make_parent(const char *path, mode_t mode)
{
    CLEANUP(freep) char *copy = memory_copy(path);
    char *parent = memory_copy(dirname(copy));

    /* A failure shows when the file itself is opened. */
    if (mkdir(parent, mode) == 0)
        (void)chmod(parent, mode);
    return parent;
}

static int lock_state(struct host *host, struct error *error)
{
    const char *state = host->options->daemon.state_path;
    CLEANUP(freep) char *path = memory_format("%s/daemon.lock", state);

    host->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (host->lock_fd >= 0 && flock(host->lock_fd, LOCK_EX | LOCK_NB) == 0)
        return 0;
    if (errno == EWOULDBLOCK)
        return error_set(error, -EBUSY,
                         "another daemon is running on %s: stop it, or give this one its own --state", state);
    return error_set(error, -errno, "cannot lock %s: %s", path, strerror(errno));
}

static int listen_on(struct host *host, struct error *error)
{
    const char *path = host->options->socket_path;
    CLEANUP(closep) int other = address_connect(path);
    struct stat status;

    if (other >= 0)
        return error_set(error, -EADDRINUSE,
                         "another daemon is listening on %s: stop it, or use another --socket", path);
    if (other == -ECONNREFUSED && lstat(path, &status) == 0 && S_ISSOCK(status.st_mode))
        (void)unlink(path);

    /* Anyone may connect: what a connection can do follows from its credentials. */
    int fd = address_listen_for_all(path);

    if (fd < 0)
        return error_set(error, fd, "cannot listen on %s: %s", path, strerror(-fd));
    host->listener = listener_new(host->daemon, fd, true);
    return 0;
}

static int arm(struct host *host, struct error *error)
{
    struct error unpinned;
    int pinning = bpffs_open(&host->bpffs, host->options->daemon.state_path, host->run_directory, &unpinned);
    int r = daemon_arm(host->daemon, HOST_PROCESSES, host->bpffs.directory, error);

    if (r == 0 && pinning < 0)
        log_notice("pinning is off, so limits lapse and sessions end if the daemon stops: %s", unpinned.text);
    return r;
}

/* A file counts as good only once a daemon has started with it. */
static void keep_or_report_files(struct host *host)
{
    const struct host_options *options = host->options;

    if (*host->policy_fault.text)
        log_error(0, "%s; starting with the last good policy%s", host->policy_fault.text,
                  host->daemon->ceiling ? "" : ", which was to have none");
    else
        ceiling_file_keep(host->daemon->ceiling, options->daemon.state_path);
    if (options->config_fault)
        log_error(0, "%s; starting with the last good options", options->config_fault);
    else if (options->config_last_good)
        last_good_write(options->config_last_good, options->config_text, strlen(options->config_text));
    show_faults(host);
}

static int start(struct host *host, struct error *error)
{
    const struct host_options *options = host->options;
    const char *policy = ceiling_file_find(options->policy_path);
    CLEANUP(notifier_freep) struct notifier *notifier = NULL;
    struct ceiling *ceiling = NULL;
    int r = notifier_start(options->notify, &notifier, error);

    (void)has_policy_changed(host);
    if (r == 0 && systemd_listens())
        r = systemd_load(error);
    r = r
            ?: ceiling_file_load(policy, options->daemon.state_path, options->config_fault, &ceiling,
                                 &host->policy_fault, error);
    if (r < 0)
        return r;
    descriptors_allow_all();
    host->run_directory = make_parent(options->socket_path, 0755);
    host->log_directory = make_parent(options->daemon.audit_path, 0750);
    r = daemon_new(&options->daemon, &host->daemon, error);
    if (r < 0) {
        ceiling_free(ceiling);
        return r;
    }
    services_of(host->daemon)->max_sessions = options->max_sessions;
    notifier_attach(notifier, host->daemon->base);
    services_of(host->daemon)->notifier = TAKE(notifier);
    watch_signals(host);
    daemon_set_ceiling(host->daemon, ceiling);
    r = lock_state(host, error) ?: arm(host, error) ?: disk_usage_require_ceiling(host->daemon, ceiling, error);
    if (r < 0)
        return r;

    size_t adopted = restore_sessions(host->daemon, host->bpffs.directory);
    const char *paths[] = {options->daemon.state_path, host->run_directory, host->log_directory, policy,
                           NULL};

    r = listen_on(host, error)
            ?: capabilities_drop(paths, host->bpffs.own_mount, services_of(host->daemon)->binds_low_port,
                                 error);
    if (r < 0)
        return r;
    keep_or_report_files(host);
    log_notice("ready on %s: mechanism %s, policy %s, %zu sessions adopted", options->socket_path,
               host->daemon->probe->mechanism->name, *host->policy_fault.text ? "the last good one" : policy ?: "none", adopted);
    tell_systemd("READY=1");
    return 0;
}

/* The probes go once this process has closed them. What they fenced runs on. */
static void unload_probes(const struct host *host)
{
    CLEANUP(globfree) glob_t old = pin_find_old(host->bpffs.directory);

    for (size_t i = 0; i < old.gl_pathc; i++) {
        pin_remove(old.gl_pathv[i]);
        (void)rmdir(old.gl_pathv[i]);
    }
    pin_remove(host->bpffs.directory);
    ceiling_file_forget(host->options->daemon.state_path);
    log_notice("stopped for good; the probe is unloaded, and what it fenced runs on with no limits");
}

static void finish(struct host *host)
{
    struct daemon *daemon = host->daemon;
    bool listened = host->listener;
    bool handing_over =
        daemon && daemon->pinned && (!TAILQ_EMPTY(&daemon->sessions) || daemon->probe->rules->needs);

    if (listened)
        (void)unlink(host->options->socket_path);
    listener_free(host->listener);
    for (size_t i = 0; i < ARRAY_SIZE(host->events); i++)
        event_release(host->events[i]);
    if (daemon)
        drain_close(daemon);
    if (daemon && daemon->pinned && services_of(daemon)->is_uninstalled)
        unload_probes(host);
    else if (handing_over && daemon->probe->rules->needs)
        log_notice(
            "stopped; the `fence` rules go on taking new processes, and all limits stay in the kernel");
    else if (handing_over)
        log_notice("stopped; the limits of the live sessions stay in the kernel for the next daemon");
    else if (daemon && daemon->pinned)
        pin_remove(host->bpffs.directory);
    if (handing_over)
        daemon_hand_over(daemon);
    else
        daemon_free(daemon);
    capabilities_raise_to_unmount();
    bpffs_remove(&host->bpffs);
    /* As long as the directory exists, new gates wait for the next daemon instead of starting a private one.
     */
    if (listened && !handing_over && text_equal(host->options->socket_path, ADDRESS_HOST_SOCKET) &&
        !getenv("RUNTIME_DIRECTORY"))
        (void)rmdir(host->run_directory);
    bpffs_release(&host->bpffs);
    closep(&host->lock_fd);
    free(host->run_directory);
    free(host->log_directory);
}

/* `attach` ends with its daemon, so its limits must not wait in the kernel for the next. Returns whether any
 * of them has yet to be lifted. */
static bool end_taps(struct daemon *daemon)
{
    struct session *session;
    bool waiting = false;

    TAILQ_FOREACH(session, &daemon->sessions, link) {
        if (!session->ops->calls_arrive_late || session->fenced_as || session->phase == SESSION_CLOSED)
            continue;
        session_fail(session, "the daemon is stopping");
        waiting = true;
    }
    return waiting;
}

int host_run(const struct host_options *options, struct error *error)
{
    struct host host = {.options = options, .lock_fd = -1};

    unprivileged_reserve_descriptors();

    int r = start(&host, error);

    if (r == 0) {
        event_base_dispatch(host.daemon->base);
        tell_systemd("STOPPING=1");
        while (end_taps(host.daemon))
            event_base_loop(host.daemon->base, EVLOOP_ONCE);
        /* With nothing pinned, the fence goes with this process, so what it holds must go first. */
        if (!host.daemon->pinned)
            daemon_shut_down(host.daemon, "the daemon is stopping");
        while (!host.daemon->pinned && !TAILQ_EMPTY(&host.daemon->sessions))
            event_base_loop(host.daemon->base, EVLOOP_ONCE);
    }
    finish(&host);
    return r;
}
