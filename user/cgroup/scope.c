#include "cgroup/scope.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/proc/pidfd.h"
#include "base/proc/procfs.h"
#include "base/systemd.h"
#include "base/text.h"
#include "cgroup/cgroup.h"

#define SYSTEMD "org.freedesktop.systemd1"
#define SYSTEMD_PATH "/org/freedesktop/systemd1"
#define MANAGER SYSTEMD ".Manager"

enum {
    REPLY_TIMEOUT_MS = 5000,
};

struct scope_call {
    struct scope_request request;
    struct event_base *base;
    struct event *event;
    sd_bus *bus;
    int64_t deadline;
    bool over;
    struct error failure; /* empty on success */
};

/* Properties of a unit that take effect as BPF programs on its cgroup, so that no file of the cgroup shows
 * them. */
static const char *const restrictions[] = {
    "DevicePolicy",       "DeviceAllow",    "IPAddressDeny", "IPIngressFilterPath",
    "IPEgressFilterPath", "SocketBindDeny", "BPFProgram",    "RestrictNetworkInterfaces",
};

bool scope_available(void)
{
    /* What sd_booted() looks for. */
    return access("/run/systemd/system/", F_OK) == 0 && cgroup_is_v2(SCOPE_MOUNT);
}

static int fail(struct scope_call *scope, const char *cause)
{
    if (!scope->over)
        error_set(&scope->failure, 0, "systemd gave no scope: %s", cause);
    scope->over = true;
    return 0;
}

static int check(struct scope_call *scope, int result)
{
    return result < 0 ? fail(scope, strerror(-result)) : 0;
}

static int on_reply(sd_bus_message *reply, void *context, sd_bus_error *unused)
{
    const sd_bus_error *error = sd_bus_message_get_error(reply);

    (void)unused;
    return error ? fail(context, error->message ?: error->name) : 0;
}

static int on_job_removed(sd_bus_message *signal, void *context, sd_bus_error *unused)
{
    struct scope_call *scope = context;
    const char *unit;
    const char *result;

    (void)unused;
    if (sd_bus_message_read(signal, "uoss", NULL, NULL, &unit, &result) < 0 ||
        !text_equal(unit, scope->request.name))
        return 0;
    if (!text_equal(result, "done"))
        return fail(scope, result);
    scope->over = true;
    return 0;
}

static int ask_for_unit(struct scope_call *scope)
{
    const struct scope_request *request = &scope->request;
    pid_t pid = procfs_pidfd_pid(request->pidfd);

    if (pid < 0)
        return pid;
    log_debug("asking systemd for the scope %s around process %d", request->name, pid);
    return sd_bus_call_method_async(scope->bus, NULL, SYSTEMD, SYSTEMD_PATH, MANAGER, "StartTransientUnit",
                                    on_reply, scope, "ssa(sv)a(sa(sv))", request->name, "fail", 6,
                                    "Description", "s", "forkfence session", "Slice", "s", request->slice,
                                    "Delegate", "b", 1, "TasksMax", "t", UINT64_MAX, "CollectMode", "s",
                                    "inactive-or-failed", "PIDs", "au", 1, (uint32_t)pid, 0);
}

/* Reads one variant. Positive if it is anything but an empty list or the policy "auto". */
static int read_restriction(sd_bus_message *reply)
{
    const char *type;
    const char *policy;
    int r = sd_bus_message_peek_type(reply, NULL, &type);

    if (r <= 0)
        return r ?: -EBADMSG;
    if (text_equal(type, "s")) {
        r = sd_bus_message_read(reply, "v", "s", &policy);
        return r < 0 ? r : !text_equal(policy, "auto");
    }
    /* Given a length of 0, reading fails with EBUSY if the list has more. */
    if (text_equal(type, "(bas)"))
        r = sd_bus_message_read(reply, "v", type, NULL, 0);
    else
        r = *type == 'a' ? sd_bus_message_read(reply, "v", type, 0) : -EBADMSG;
    return r == -EBUSY ? 1 : MIN(r, 0);
}

static bool is_restriction(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(restrictions); i++) {
        if (text_equal(name, restrictions[i]))
            return true;
    }
    return false;
}

/* Gives the first restriction that is set, or leaves `found` alone. */
static int find_restriction(sd_bus_message *reply, const char **found)
{
    int r = sd_bus_message_enter_container(reply, 'a', "{sv}");

    while (r >= 0 && (r = sd_bus_message_enter_container(reply, 'e', "sv")) > 0) {
        const char *name = "";

        r = sd_bus_message_read(reply, "s", &name);
        if (r >= 0)
            r = is_restriction(name) ? read_restriction(reply) : sd_bus_message_skip(reply, "v");
        if (r > 0 && is_restriction(name)) {
            *found = name;
            break;
        }
        if (r >= 0)
            r = sd_bus_message_exit_container(reply);
    }
    return r;
}

static int on_properties(sd_bus_message *reply, void *context, sd_bus_error *unused)
{
    struct scope_call *scope = context;
    const char *restriction = NULL;

    on_reply(reply, scope, unused);
    if (!scope->over)
        check(scope, find_restriction(reply, &restriction));
    if (restriction) {
        error_set(&scope->failure, 0, "leaving %s would lift its %s", scope->request.leaving, restriction);
        scope->over = true;
    }
    return scope->over ? 0 : check(scope, ask_for_unit(scope));
}

static int ask_for_properties(struct scope_call *scope)
{
    CLEANUP(freep) char *path = NULL;
    int r = sd_bus_path_encode(SYSTEMD_PATH "/unit", scope->request.leaving, &path);

    if (r < 0)
        return r;
    return sd_bus_call_method_async(scope->bus, NULL, SYSTEMD, path, "org.freedesktop.DBus.Properties",
                                    "GetAll", on_properties, scope, "s", "");
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
    struct scope_call *scope = context;
    int r = 1;

    (void)what;
    while (r > 0 && !scope->over)
        r = sd_bus_process(scope->bus, NULL);

    int events = r < 0 ? r : sd_bus_get_events(scope->bus);
    int64_t left = scope->deadline - clock_monotonic();

    check(scope, events);
    if (left <= 0)
        fail(scope, "it did not answer in time");
    if (scope->over) {
        scope->request.done(scope->request.context, *scope->failure.text ? scope->failure.text : NULL);
        return;
    }
    event_assign(scope->event, scope->base, fd, EV_READ | (events & POLLOUT ? EV_WRITE : 0), on_ready, scope);
    event_add(scope->event, CLOCK_DELAY(left));
}

/* Fails if systemd is outside our pid namespace, where our pids would name other processes. Its own pid then
 * reads as 0. */
static int check_namespace(sd_bus *bus)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    if (getsockopt(sd_bus_get_fd(bus), SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return -errno;
    return peer.pid ? 0 : -EXDEV;
}

int scope_start(struct event_base *base, const struct scope_request *request, struct scope_call **started,
                struct error *error)
{
    int r = systemd_load(error);

    if (r < 0)
        return r;

    struct scope_call *scope = memory_new(1, sizeof(*scope));

    *scope = (struct scope_call){
        .request = *request, .base = base, .deadline = clock_monotonic() + REPLY_TIMEOUT_MS};
    r = sd_bus_open_system(&scope->bus);
    if (r >= 0)
        r = check_namespace(scope->bus);
    if (r >= 0)
        r = sd_bus_match_signal_async(scope->bus, NULL, SYSTEMD, SYSTEMD_PATH, MANAGER, "JobRemoved",
                                      on_job_removed, on_reply, scope);
    if (r >= 0)
        r = request->leaving ? ask_for_properties(scope) : ask_for_unit(scope);
    if (r < 0) {
        scope_free(scope);
        return error_set(error, r, "cannot ask systemd for a scope over D-Bus: %s",
                         r == -EXDEV ? "it runs in another pid namespace" : strerror(-r));
    }
    scope->event = event_new(base, sd_bus_get_fd(scope->bus), EV_READ, on_ready, scope);
    if (!scope->event)
        memory_exhausted();
    event_active(scope->event, EV_READ, 0);
    *started = scope;
    return 0;
}

void scope_free(struct scope_call *scope)
{
    if (!scope)
        return;
    event_release(scope->event);
    sd_bus_close_unref(scope->bus);
    free(scope);
}
