#include "daemon/cgroups/setup.h"

#include <fcntl.h>

#include "base/io/worker.h"
#include "base/proc/pidfd.h"
#include "base/proc/procfs.h"
#include "base/text.h"
#include "cgroup/current.h"
#include "cgroup/scope.h"
#include "daemon/cgroups/call_cgroup.h"
#include "daemon/cgroups/session_cgroup.h"

struct cgroup_setup {
    struct session *session; /* NULL once cancelled */
    cgroup_setup_handler *done;
    struct scope_call *scope;
    char *scope_name;
    char *slice;
    char *leaving;

    /* For the worker. */
    pid_t pid;
    int pidfd;
    char *base;
    char *path;
    struct call_cgroup group;
    struct cgroup_limits limits;
    uint64_t pids;
    bool in_scope;
    bool moved;
    int result;
    struct error error;
};

static void cgroup_setup_free(struct cgroup_setup *setup)
{
    if (!setup)
        return;
    scope_free(setup->scope);
    closep(&setup->pidfd);
    free(setup->scope_name);
    free(setup->slice);
    free(setup->leaving);
    free(setup->base);
    free(setup->path);
    free(setup);
}

DEFINE_CLEANUP(struct cgroup_setup *, cgroup_setup_free)

static int explain(struct cgroup_setup *setup, int result, const char *action)
{
    if (result < 0)
        error_set(&setup->error, result, "cannot %s %s: %s", action, setup->path, strerror(-result));
    return result;
}

static int create(struct cgroup_setup *setup, const char *leaf)
{
    CLEANUP(freep) char *server = memory_format("%s/" CALL_CGROUP_SERVER, setup->path);
    int r = cgroup_create(setup->path) ?: cgroup_create(server);

    if (r == 0 && !call_cgroup_is_server(&setup->group))
        r = cgroup_create(leaf);
    return explain(setup, r, "create");
}

static int limit(struct cgroup_setup *setup, const char *leaf)
{
    int r = cgroup_delegate(setup->base, &setup->error) ?: cgroup_delegate(setup->path, &setup->error);

    if (r < 0)
        return r;
    r = cgroup_set_limits(setup->path, &setup->limits) ?: cgroup_set_limits(leaf, &setup->group.limits);
    if (r == 0 && setup->pids != CGROUP_UNLIMITED)
        return explain(setup, cgroup_set_pids(setup->path, setup->pids), "carry pids.max over to");
    return explain(setup, r, "set the limits of");
}

static int move(struct cgroup_setup *setup, const char *leaf)
{
    int r = cgroup_move(leaf, setup->pid, setup->pidfd);

    setup->moved = r == 0;
    return explain(setup, r, "move the process into");
}

static void build(void *task)
{
    struct cgroup_setup *setup = task;
    CLEANUP(freep) char *leaf = memory_format("%s/%s", setup->path, setup->group.name);

    /* A scope can enable controllers for its children only once its process has moved into one of them. */
    if (setup->in_scope)
        setup->result = create(setup, leaf) ?: move(setup, leaf) ?: limit(setup, leaf);
    else
        setup->result = create(setup, leaf) ?: limit(setup, leaf) ?: move(setup, leaf);
    if (!setup->moved)
        (void)cgroup_remove(setup->path);
}

static void finish(void *task, bool abandoned)
{
    CLEANUP(cgroup_setup_freep) struct cgroup_setup *setup = task;

    if (setup->session && !abandoned)
        setup->done(setup->session, setup->moved ? setup->path : NULL,
                    setup->result < 0 ? setup->error.text : NULL);
}

static void submit(struct cgroup_setup *setup, const char *base)
{
    setup->base = memory_copy(base);
    setup->path = memory_format("%s/" CGROUP_SESSION_PREFIX "%s", base, setup->session->id);
    worker_submit(cgroup_config_of(setup->session->daemon)->worker, build, finish, setup);
}

static void on_scope(void *context, const char *failure)
{
    struct cgroup_setup *setup = context;
    CLEANUP(current_cgroup_release) struct current_cgroup now = {0};

    setup->result = failure ? error_set(&setup->error, -EIO, "%s", failure)
                            : current_cgroup_read(setup->pid, SCOPE_MOUNT, &now, &setup->error);
    scope_free(TAKE(setup->scope));
    if (now.path && text_equal(strrchr(now.path, '/') + 1, setup->scope_name)) {
        setup->in_scope = true;
        submit(setup, now.path);
        return;
    }
    if (now.path)
        setup->result = error_set(&setup->error, -EIO, "systemd left the process in %s", now.path);
    finish(setup, false);
}

/* Asks for a scope in the process's own slice, so that the limits of its user's slice still hold. */
static int ask_systemd(struct cgroup_setup *setup, const struct current_cgroup *origin, struct error *error)
{
    setup->slice = current_cgroup_slice(origin) ?: memory_copy(SCOPE_MOUNT "/system.slice");
    setup->leaving = current_cgroup_unit(origin);
    setup->scope_name = memory_format(CGROUP_SESSION_PREFIX "%s.scope", setup->session->id);

    struct scope_request request = {
        .name = setup->scope_name,
        .slice = strrchr(setup->slice, '/') + 1,
        .leaving = setup->leaving,
        .pidfd = setup->pidfd,
        .done = on_scope,
        .context = setup,
    };

    return current_cgroup_leave(origin, setup->slice, &setup->pids, error)
               ?: scope_start(setup->session->daemon->base, &request, &setup->scope, error);
}

/* The cgroup files and systemd take pids as this process sees them. */
static bool proc_is_ours(void)
{
    CLEANUP(closep) int self = pidfd_from_pid(getpid());

    return procfs_pidfd_pid(self) == getpid();
}

int cgroup_setup_start(struct session *session, int pidfd, cgroup_setup_handler *done,
                       struct cgroup_setup **started, struct error *error)
{
    CLEANUP(cgroup_setup_freep) struct cgroup_setup *setup = memory_new(1, sizeof(*setup));
    CLEANUP(current_cgroup_release) struct current_cgroup origin = {0};
    const char *directory = cgroup_config_of(session->daemon)->directory;

    *setup = (struct cgroup_setup){
        .session = session,
        .done = done,
        .pid = procfs_pidfd_pid(pidfd),
        .pidfd = fcntl(pidfd, F_DUPFD_CLOEXEC, 0),
        .group = call_cgroup_of_job(TAILQ_FIRST(&session->jobs)),
        .limits = call_cgroup_session_limits(session),
    };
    if (setup->pid < 0 || setup->pidfd < 0 || !proc_is_ours())
        return error_set(error, -ESRCH, "cannot find the process in /proc");

    int r = current_cgroup_read(setup->pid, directory ?: SCOPE_MOUNT, &origin, error);

    if (r == 0)
        r = directory ? current_cgroup_leave(&origin, directory, &setup->pids, error)
                      : ask_systemd(setup, &origin, error);
    if (r < 0)
        return r;
    if (directory)
        submit(setup, directory);
    *started = TAKE(setup);
    return 0;
}

char *cgroup_setup_cancel(struct cgroup_setup *setup)
{
    setup->session = NULL;
    if (setup->path)
        return memory_copy(setup->path);
    cgroup_setup_free(setup);
    return NULL;
}
