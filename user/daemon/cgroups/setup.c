#include "daemon/cgroups/setup.h"

#include <fcntl.h>

#include "base/io/worker.h"
#include "base/proc/pidfd.h"
#include "base/text.h"
#include "cgroup/current.h"
#include "cgroup/scope.h"
#include "daemon/cgroups/call_cgroup.h"

struct arrival {
    struct session *session; /* NULL once cancelled */
    arrival_handler *done;
    struct scope_call *scope;
    char *scope_name;
    char *slice;
    char *leaving;

    /* For the worker. */
    pid_t pid;
    int pidfd;
    char *base;
    char *path;
    struct group group;
    struct cgroup_limits limits;
    uint64_t pids;
    bool in_scope;
    bool moved;
    int result;
    struct error error;
};

static void arrival_free(struct arrival *arrival)
{
    if (!arrival)
        return;
    scope_free(arrival->scope);
    closep(&arrival->pidfd);
    free(arrival->scope_name);
    free(arrival->slice);
    free(arrival->leaving);
    free(arrival->base);
    free(arrival->path);
    free(arrival);
}

DEFINE_CLEANUP(struct arrival *, arrival_free)

static int explain(struct arrival *arrival, int result, const char *action)
{
    if (result < 0)
        error_set(&arrival->error, result, "cannot %s %s: %s", action, arrival->path, strerror(-result));
    return result;
}

static int create(struct arrival *arrival, const char *leaf)
{
    CLEANUP(freep) char *server = memory_format("%s/" GROUP_SERVER, arrival->path);
    int r = cgroup_create(arrival->path) ?: cgroup_create(server);

    if (r == 0 && !group_is_server(&arrival->group))
        r = cgroup_create(leaf);
    return explain(arrival, r, "create");
}

static int limit(struct arrival *arrival, const char *leaf)
{
    int r =
        cgroup_delegate(arrival->base, &arrival->error) ?: cgroup_delegate(arrival->path, &arrival->error);

    if (r < 0)
        return r;
    r = cgroup_set_limits(arrival->path, &arrival->limits) ?: cgroup_set_limits(leaf, &arrival->group.limits);
    if (r == 0 && arrival->pids != CGROUP_UNLIMITED)
        return explain(arrival, cgroup_set_pids(arrival->path, arrival->pids), "carry pids.max over to");
    return explain(arrival, r, "set the limits of");
}

static int move(struct arrival *arrival, const char *leaf)
{
    int r = cgroup_move(leaf, arrival->pid, arrival->pidfd);

    arrival->moved = r == 0;
    return explain(arrival, r, "move the process into");
}

static void build(void *task)
{
    struct arrival *arrival = task;
    CLEANUP(freep) char *leaf = memory_format("%s/%s", arrival->path, arrival->group.name);

    /* A scope can hand no controller on until its process has left for a child. */
    if (arrival->in_scope)
        arrival->result = create(arrival, leaf) ?: move(arrival, leaf) ?: limit(arrival, leaf);
    else
        arrival->result = create(arrival, leaf) ?: limit(arrival, leaf) ?: move(arrival, leaf);
    if (!arrival->moved)
        (void)cgroup_remove(arrival->path);
}

static void finish(void *task, bool abandoned)
{
    CLEANUP(arrival_freep) struct arrival *arrival = task;

    if (arrival->session && !abandoned)
        arrival->done(arrival->session, arrival->moved ? arrival->path : NULL,
                      arrival->result < 0 ? arrival->error.text : NULL);
}

static void submit(struct arrival *arrival, const char *base)
{
    arrival->base = memory_copy(base);
    arrival->path = memory_format("%s/" CGROUP_SESSION_PREFIX "%s", base, arrival->session->id);
    worker_submit(arrival->session->daemon->placer->worker, build, finish, arrival);
}

static void on_scope(void *context, const char *failure)
{
    struct arrival *arrival = context;
    CLEANUP(current_cgroup_release) struct current_cgroup now = {0};

    arrival->result = failure ? error_set(&arrival->error, -EIO, "%s", failure)
                              : current_cgroup_read(arrival->pid, SCOPE_MOUNT, &now, &arrival->error);
    scope_free(TAKE(arrival->scope));
    if (now.path && text_equal(strrchr(now.path, '/') + 1, arrival->scope_name)) {
        arrival->in_scope = true;
        submit(arrival, now.path);
        return;
    }
    if (now.path)
        arrival->result = error_set(&arrival->error, -EIO, "systemd left the process in %s", now.path);
    finish(arrival, false);
}

/* In the process's own slice, so that what limits its user still does. */
static int ask_systemd(struct arrival *arrival, const struct current_cgroup *origin, struct error *error)
{
    arrival->slice = current_cgroup_slice(origin) ?: memory_copy(SCOPE_MOUNT "/system.slice");
    arrival->leaving = current_cgroup_unit(origin);
    arrival->scope_name = memory_format(CGROUP_SESSION_PREFIX "%s.scope", arrival->session->id);

    struct scope_request request = {
        .name = arrival->scope_name,
        .slice = strrchr(arrival->slice, '/') + 1,
        .leaving = arrival->leaving,
        .pidfd = arrival->pidfd,
        .done = on_scope,
        .context = arrival,
    };

    return current_cgroup_leave(origin, arrival->slice, &arrival->pids, error)
               ?: scope_start(arrival->session->daemon->base, &request, &arrival->scope, error);
}

/* The cgroup files and systemd take pids as this process sees them. */
static bool proc_is_ours(void)
{
    CLEANUP(closep) int self = pidfd_from_pid(getpid());

    return pidfd_proc_pid(self) == getpid();
}

int arrival_start(struct session *session, int pidfd, arrival_handler *done, struct arrival **started,
                  struct error *error)
{
    CLEANUP(arrival_freep) struct arrival *arrival = memory_new(1, sizeof(*arrival));
    CLEANUP(current_cgroup_release) struct current_cgroup origin = {0};
    const char *directory = session->daemon->placer->directory;

    *arrival = (struct arrival){
        .session = session,
        .done = done,
        .pid = pidfd_proc_pid(pidfd),
        .pidfd = fcntl(pidfd, F_DUPFD_CLOEXEC, 0),
        .group = group_of_job(TAILQ_FIRST(&session->jobs)),
        .limits = group_session_limits(session),
    };
    if (arrival->pid < 0 || arrival->pidfd < 0 || !proc_is_ours())
        return error_set(error, -ESRCH, "cannot find the process in /proc");

    int r = current_cgroup_read(arrival->pid, directory ?: SCOPE_MOUNT, &origin, error);

    if (r == 0)
        r = directory ? current_cgroup_leave(&origin, directory, &arrival->pids, error)
                      : ask_systemd(arrival, &origin, error);
    if (r < 0)
        return r;
    if (directory)
        submit(arrival, directory);
    *started = TAKE(arrival);
    return 0;
}

char *arrival_cancel(struct arrival *arrival)
{
    arrival->session = NULL;
    if (arrival->path)
        return memory_copy(arrival->path);
    arrival_free(arrival);
    return NULL;
}
