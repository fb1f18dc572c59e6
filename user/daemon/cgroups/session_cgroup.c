#include "daemon/cgroups/session_cgroup.h"

#include <errno.h>
#include <string.h>

#include "base/io/worker.h"
#include "cgroup/current.h"
#include "cgroup/scope.h"
#include "daemon/cgroups/mover.h"
#include "daemon/cgroups/setup.h"
#include "daemon/conn/connection.h"
#include "daemon/core/ceiling.h"
#include "probe/processes.h"
#include "protocol/fields.h"

#define NO_CPUS "cannot enforce cpus without a cgroup: %s"

enum {
    REMOVAL_TRIES = 200,
    REMOVAL_PAUSE = 5000, /* microseconds */
};

int cgroup_config_new(struct event_base *base, const char *directory, struct cgroup_config **created,
                      struct error *error)
{
    CLEANUP(freep) char *path = directory ? realpath(directory, NULL) : NULL;

    if (directory && !path)
        return error_set(error, -errno, "--cgroup %s: %m", directory);

    int r = path ? cgroup_delegate(path, error) : 0;

    if (r < 0)
        return r;

    struct cgroup_config *cgroup_config = memory_new(1, sizeof(*cgroup_config));

    cgroup_config->directory = TAKE(path);
    cgroup_config->systemd = !directory && scope_available();
    if (directory || cgroup_config->systemd)
        cgroup_config->worker = worker_new(base);
    *created = cgroup_config;
    return 0;
}

void cgroup_config_free(struct cgroup_config *cgroup_config)
{
    if (!cgroup_config)
        return;
    worker_free(cgroup_config->worker);
    free(cgroup_config->directory);
    free(cgroup_config);
}

/* NULL if the session has a cgroup, or may yet get one. */
static const char *obstacle(const struct session *session)
{
    if (!session->daemon->cgroup_config->worker)
        return "systemd does not run this machine on cgroup v2; give forkfence a delegated one with --cgroup "
               "DIR";
    if (session->outer)
        return "the session runs inside another one, and stays in its cgroup";
    return session->session_cgroup.obstacle;
}

static int require_cpus(struct session *session, bool enforced, struct error *error)
{
    const char *reason = obstacle(session);

    if (!session->budget)
        return 0;
    if (reason && enforced)
        return error_set(error, -ENOTSUP, NO_CPUS, reason);
    if (reason && !session->session_cgroup.warned)
        connection_send_notice(session->connection, NO_CPUS, reason);
    session->session_cgroup.warned |= reason != NULL;
    session->session_cgroup.needs_cpus |= enforced;
    return 0;
}

int session_cgroup_require(struct session *session, const struct limits *limits, struct error *error)
{
    if (limits_value(limits, RESOURCE_CPUS) == RESOURCE_UNLIMITED)
        return 0;
    return require_cpus(session, limits_enforce(limits, RESOURCE_CPUS), error);
}

int session_cgroup_open(struct session *session, bool asked, struct error *error)
{
    bool imposed = ceiling_sets_cpus(session->daemon->ceiling);

    return asked || imposed ? require_cpus(session, imposed || !session->observe, error) : 0;
}

void session_cgroup_update(struct session *session)
{
    struct error error;

    if (session->connection && session_cgroup_require(session, &session->limits, &error) < 0)
        connection_send_notice(session->connection, "%s", error.text);
    cgroup_mover_wake(session);
}

static void occupy(struct session *session, const char *path)
{
    session->session_cgroup.path = memory_copy(path);
    session->session_cgroup.cgroup_mover = cgroup_mover_new(session);
    cgroup_mover_wake(session);
}

static void answer(const struct session *session)
{
    if (session->connection && session->phase == SESSION_OPEN)
        channel_send(session->connection->channel, fields_new("enrolled"));
}

static void on_arrived(struct session *session, const char *path, const char *failure)
{
    struct error error;

    session->session_cgroup.cgroup_setup = NULL;
    if (path)
        occupy(session, path);
    if (failure && session->session_cgroup.needs_cpus) {
        error_set(&error, 0, NO_CPUS, failure);
        connection_fail(session->connection, error.text);
        session_terminate(session);
    } else if (failure) {
        session->session_cgroup.obstacle = memory_copy(failure);
        connection_send_notice(session->connection,
                               "the session has no cgroup, so files in tmpfs are not counted: %s", failure);
    }
    answer(session);
}

void session_cgroup_begin(struct session *session, int pidfd)
{
    struct error error;

    if (!session->budget || obstacle(session))
        answer(session);
    else if (cgroup_setup_start(session, pidfd, on_arrived, &session->session_cgroup.cgroup_setup, &error) <
             0)
        on_arrived(session, NULL, error.text);
}

/* Which slice has the session's scope, only its processes can tell. */
static char *find_scope(const struct session *session)
{
    CLEANUP(processes_release) struct process_list process_list = {0};
    CLEANUP(freep)
    char *tail = memory_format("/" CGROUP_SESSION_PREFIX "%s.scope/" CGROUP_SESSION_PREFIX "%s", session->id,
                               session->id);
    const struct probe *probe = session->daemon->probe;
    struct error ignored;

    (void)processes_read(probe, &process_list);
    for (const struct process *process = process_list.processes;
         process < process_list.processes + process_list.count; process++) {
        CLEANUP(current_cgroup_release) struct current_cgroup origin = {0};

        if (!budget_within(probe, budget_at(probe, process->job), session->budget) ||
            current_cgroup_read((pid_t)process->pid, SCOPE_MOUNT, &origin, &ignored) < 0)
            continue;

        const char *found = strstr(origin.path, tail);

        if (found)
            return memory_copy_n(origin.path, (size_t)(found - origin.path) + strlen(tail));
    }
    return NULL;
}

void session_cgroup_adopt(struct session *session)
{
    const char *directory = session->daemon->cgroup_config->directory;

    if (!session->budget || obstacle(session))
        return;

    CLEANUP(freep)
    char *path = directory ? memory_format("%s/" CGROUP_SESSION_PREFIX "%s", directory, session->id)
                           : find_scope(session);

    if (path && cgroup_is_v2(path))
        occupy(session, path);
    else
        session->session_cgroup.obstacle = memory_copy("the session had none when the daemon restarted");
}

/* The probe counts a process as gone a moment before its cgroup does. */
static void remove_emptied(void *path)
{
    for (int try = 0; cgroup_remove(path) == -EBUSY && try < REMOVAL_TRIES; try++)
        usleep(REMOVAL_PAUSE);
}

/* What a private daemon spares is under no limit afterwards, and cannot go back where it came from. */
static void open_occupied(void *path)
{
    CLEANUP(buffer_release) struct buffer names = {0};

    (void)cgroup_remove(path);
    (void)cgroup_children(path, &names);
    (void)cgroup_set_limits(path, &cgroup_no_limits);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        CLEANUP(freep) char *child = memory_format("%s/%s", (const char *)path, names.data + at);

        (void)cgroup_set_limits(child, &cgroup_no_limits);
    }
}

static void on_removed(void *path, bool abandoned)
{
    (void)abandoned;
    free(path);
}

void session_cgroup_release(struct session *session)
{
    struct session_cgroup *session_cgroup = &session->session_cgroup;
    CLEANUP(freep)
    char *path = session_cgroup->cgroup_setup ? cgroup_setup_cancel(session_cgroup->cgroup_setup)
                                              : session_cgroup->path;
    bool occupied = path && budget_running(session->budget);

    cgroup_mover_free(session_cgroup->cgroup_mover);
    free(session_cgroup->obstacle);
    if (path && (!occupied || session->phase == SESSION_CLOSED))
        worker_submit(session->daemon->cgroup_config->worker, occupied ? open_occupied : remove_emptied,
                      on_removed, TAKE(path));
    *session_cgroup = (struct session_cgroup){0};
}
