#include "daemon/cgroups/session_cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/io/lock.h"
#include "base/io/worker.h"
#include "base/text.h"
#include "cgroup/current.h"
#include "cgroup/scope.h"
#include "daemon/cgroups/mover.h"
#include "daemon/cgroups/setup.h"
#include "daemon/conn/connection.h"
#include "daemon/core/ceiling.h"
#include "probe/processes.h"

#define NO_CPUS "cannot enforce cpus without a cgroup: %s"

enum {
    LOCK_TIMEOUT_MS = 1000,
    REMOVAL_TRIES = 200,
    REMOVAL_PAUSE_US = 5000,
};

const struct session_cgroup *session_cgroup_of(const struct session *session)
{
    static const struct session_cgroup none;

    return FEATURE_DATA(session, cgroups_feature) ?: &none;
}

static struct session_cgroup *writable_cgroup(struct session *session)
{
    if (!FEATURE_DATA(session, cgroups_feature))
        FEATURE_DATA(session, cgroups_feature) = memory_new(1, sizeof(struct session_cgroup));
    return FEATURE_DATA(session, cgroups_feature);
}

static void remove_empty_sessions(const char *directory)
{
    CLEANUP(buffer_release) struct buffer names = {0};

    (void)cgroup_children(directory, &names);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1) {
        CLEANUP(freep) char *path = memory_format("%s/%s", directory, names.data + at);

        if (text_starts_with(names.data + at, CGROUP_SESSION_PREFIX) && cgroup_is_empty(path))
            (void)cgroup_remove(path);
    }
}

/* Removes what killed daemons have left, and returns the directory's lock. While another daemon uses the
 * directory nothing is removed, because an empty cgroup may be one that it has only just made. */
static int join_directory(const char *directory)
{
    int lock = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (lock < 0)
        return -1;
    if (flock(lock, LOCK_EX | LOCK_NB) == 0)
        remove_empty_sessions(directory);
    /* Another daemon may be removing cgroups just now. */
    for (int64_t deadline = clock_monotonic() + LOCK_TIMEOUT_MS;
         flock(lock, LOCK_SH | LOCK_NB) < 0 && lock_pause(deadline);)
        continue;
    return lock;
}

static int start(struct services *services, const struct daemon_options *options, struct error *error)
{
    const char *directory = options->cgroup_path;
    CLEANUP(freep) char *path = directory ? realpath(directory, NULL) : NULL;

    if (directory && !path)
        return error_set(error, -errno, "--cgroup %s: %m", directory);

    int r = path ? cgroup_delegate(path, error) : 0;

    if (r < 0)
        return r;

    struct cgroup_config *config = memory_new(1, sizeof(*config));

    config->directory_lock = path ? join_directory(path) : -1;
    config->directory = TAKE(path);
    if (directory || scope_available())
        config->worker = worker_new(services->daemon.base);
    FEATURE_DATA(&services->daemon, cgroups_feature) = config;
    return 0;
}

/* Waits for the cgroups of freed sessions to go. */
static void release(struct services *services)
{
    struct cgroup_config *config = FEATURE_DATA(&services->daemon, cgroups_feature);

    if (!config)
        return;
    worker_free(config->worker);
    closep(&config->directory_lock);
    free(config->directory);
    free(config);
}

/* Why the session can have no cgroup. NULL if it has one, or may yet get one. */
static const char *obstacle(const struct session *session)
{
    if (!cgroup_config_of(session->daemon)->worker)
        return "systemd does not run this machine on cgroup v2; give forkfence a delegated one with --cgroup "
               "DIR";
    if (session->pod)
        return "a pod's processes stay in their container's cgroup";
    if (session->outer)
        return "the session runs inside another one, and stays in its cgroup";
    if (session->fenced_as)
        return "what a `fence` rule takes stays in its own cgroup";
    if (session->ops->server_preexists)
        return "a running server stays in its own cgroup";
    return session_cgroup_of(session)->obstacle;
}

static int require_cpus(struct session *session, bool enforced, struct error *error)
{
    const char *reason = obstacle(session);

    if (!session->budget)
        return 0;
    /* There is no gate to refuse a rule's session or its calls, which must keep their other limits. */
    if (reason && enforced && !session->fenced_as)
        return error_set(error, -ENOTSUP, NO_CPUS, reason);
    if (reason && !session_cgroup_of(session)->warned)
        session_notice(session, NO_CPUS, reason);
    writable_cgroup(session)->warned |= reason != NULL;
    writable_cgroup(session)->needs_cpus |= enforced;
    return 0;
}

/* Fails with the reason if the session can have no cgroup, or only warns if `cpus` is not enforced. */
static int check_limits(struct session *session, const struct limits *limits, struct error *error)
{
    if (limits_value(limits, RESOURCE_CPUS) == RESOURCE_UNLIMITED)
        return 0;
    return require_cpus(session, limits_enforce(limits, RESOURCE_CPUS), error);
}

static int on_session_opened(struct session *session, const struct open_message *open, struct error *error)
{
    bool imposed = ceiling_sets_cpus(session->user->ceiling);

    return open->policy.cpus || imposed ? require_cpus(session, imposed || !session->observe, error) : 0;
}

static int check_reload(struct session *session, const struct propose_message *proposal, struct error *error)
{
    return proposal->policy.cpus ? require_cpus(session, !session->observe, error) : 0;
}

static void on_limits_applied(struct session *session)
{
    struct error error;

    if ((session_gate(session) || session->fenced_as) && check_limits(session, &session->limits, &error) < 0)
        session_notice(session, "%s", error.text);
    cgroup_mover_wake(session);
}

static void use_cgroup(struct session *session, const char *path)
{
    writable_cgroup(session)->path = memory_copy(path);
    writable_cgroup(session)->mover = cgroup_mover_new(session);
    cgroup_mover_wake(session);
}

static void answer(const struct session *session)
{
    if (session->phase == SESSION_OPEN)
        SEND(session_gate(session), OP_ENROLLED);
}

static void on_setup_done(struct session *session, const char *path, const char *failure)
{
    struct error error;

    writable_cgroup(session)->setup = NULL;
    if (path)
        use_cgroup(session, path);
    if (failure && session_cgroup_of(session)->needs_cpus) {
        error_set(&error, 0, NO_CPUS, failure);
        session_fail(session, error.text);
    } else if (failure) {
        writable_cgroup(session)->obstacle = memory_copy(failure);
        session_notice(session, "the session has no cgroup, so files in tmpfs are not counted: %s", failure);
    }
    answer(session);
}

/* Puts the process into the session's cgroup, and then answers `enrolled`. */
static bool on_server_enrolled(struct session *session, int pidfd)
{
    struct error error;

    if (!session->budget || obstacle(session))
        answer(session);
    else if (cgroup_setup_start(session, pidfd, on_setup_done, &writable_cgroup(session)->setup, &error) < 0)
        on_setup_done(session, NULL, error.text);
    return true;
}

/* Only the session's processes can tell in which slice its scope is. */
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

/* Finds the cgroup that an earlier daemon made. */
static void on_session_adopted(struct session *session)
{
    const char *directory = cgroup_config_of(session->daemon)->directory;

    if (!session->budget || obstacle(session))
        return;

    CLEANUP(freep)
    char *path = directory ? memory_format("%s/" CGROUP_SESSION_PREFIX "%s", directory, session->id)
                           : find_scope(session);

    if (path && cgroup_is_v2(path))
        use_cgroup(session, path);
    else
        writable_cgroup(session)->obstacle = memory_copy("the session had none when the daemon restarted");
}

/* The processes that a private daemon leaves running, and those that were released from the fence, cannot go
 * back to the cgroup that they came from. So they stay here, with the limits lifted. */
static void lift_limits_of_occupied(void *path)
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

/* The probe counts a process as gone a moment before its cgroup does. */
static void remove_emptied(void *path)
{
    for (int try = 0; cgroup_remove(path) == -EBUSY && try < REMOVAL_TRIES; try++)
        usleep(REMOVAL_PAUSE_US);
    lift_limits_of_occupied(path);
}

/* systemd removes a scope's cgroups once they are empty, so this leaves them alone for a while. If the mover
 * changes one while systemd walks through them, systemd gives up and forgets the scope. Then they are removed
 * here. */
static void remove_emptied_scope(void *path)
{
    CLEANUP(freep) char *scope = memory_copy_n(path, (size_t)(strrchr(path, '/') - (char *)path));

    for (int try = 0; access(scope, F_OK) == 0 && try < REMOVAL_TRIES; try++)
        usleep(REMOVAL_PAUSE_US);
    lift_limits_of_occupied(path);
    (void)cgroup_remove(scope);
}

static void on_removed(void *path, bool abandoned)
{
    (void)abandoned;
    free(path);
}

/* Removes the cgroup, unless the session is live and is left to the next daemon. */
static void on_session_freeing(struct session *session)
{
    CLEANUP(freep) struct session_cgroup *cgroup = TAKE(FEATURE_DATA(session, cgroups_feature));

    if (!cgroup)
        return;

    CLEANUP(freep)
    char *path = cgroup->setup ? cgroup_setup_cancel(cgroup->setup) : cgroup->path;
    bool occupied = path && budget_running(session->budget);
    const struct cgroup_config *config = cgroup_config_of(session->daemon);
    void (*remove_tree)(void *path) = config->directory ? remove_emptied : remove_emptied_scope;

    cgroup_mover_free(cgroup->mover);
    free(cgroup->obstacle);
    if (path && (!occupied || session->phase == SESSION_CLOSED))
        worker_submit(config->worker, occupied ? lift_limits_of_occupied : remove_tree, on_removed,
                      TAKE(path));
}

static bool must_move_server(const struct session *session)
{
    return session_cgroup_of(session)->needs_cpus;
}

struct feature cgroups_feature = {
    .events.limits_applied = on_limits_applied,
    .events.session_settled = cgroup_mover_wake,
    .events.session_freeing = on_session_freeing,
    .events.check_call_limits = check_limits,
    .start = start,
    .release = release,
    .session_opened = on_session_opened,
    .check_reload = check_reload,
    .server_enrolled = on_server_enrolled,
    .must_move_server = must_move_server,
    .session_adopted = on_session_adopted,
};
