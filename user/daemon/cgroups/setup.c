#include "daemon/cgroups/setup.h"

#include <fcntl.h>

#include "base/io/worker.h"
#include "base/proc/pidfd.h"
#include "base/text.h"
#include "cgroup/current.h"
#include "cgroup/scope.h"
#include "daemon/cgroups/call_cgroup.h"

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

static void cgroup_setup_free(struct cgroup_setup *cgroup_setup)
{
    if (!cgroup_setup)
        return;
    scope_free(cgroup_setup->scope);
    closep(&cgroup_setup->pidfd);
    free(cgroup_setup->scope_name);
    free(cgroup_setup->slice);
    free(cgroup_setup->leaving);
    free(cgroup_setup->base);
    free(cgroup_setup->path);
    free(cgroup_setup);
}

DEFINE_CLEANUP(struct cgroup_setup *, cgroup_setup_free)

static int explain(struct cgroup_setup *cgroup_setup, int result, const char *action)
{
    if (result < 0)
        error_set(&cgroup_setup->error, result, "cannot %s %s: %s", action, cgroup_setup->path,
                  strerror(-result));
    return result;
}

static int create(struct cgroup_setup *cgroup_setup, const char *leaf)
{
    CLEANUP(freep) char *server = memory_format("%s/" CALL_CGROUP_SERVER, cgroup_setup->path);
    int r = cgroup_create(cgroup_setup->path) ?: cgroup_create(server);

    if (r == 0 && !call_cgroup_is_server(&cgroup_setup->group))
        r = cgroup_create(leaf);
    return explain(cgroup_setup, r, "create");
}

static int limit(struct cgroup_setup *cgroup_setup, const char *leaf)
{
    int r = cgroup_delegate(cgroup_setup->base, &cgroup_setup->error)
                ?: cgroup_delegate(cgroup_setup->path, &cgroup_setup->error);

    if (r < 0)
        return r;
    r = cgroup_set_limits(cgroup_setup->path, &cgroup_setup->limits)
            ?: cgroup_set_limits(leaf, &cgroup_setup->group.limits);
    if (r == 0 && cgroup_setup->pids != CGROUP_UNLIMITED)
        return explain(cgroup_setup, cgroup_set_pids(cgroup_setup->path, cgroup_setup->pids),
                       "carry pids.max over to");
    return explain(cgroup_setup, r, "set the limits of");
}

static int move(struct cgroup_setup *cgroup_setup, const char *leaf)
{
    int r = cgroup_move(leaf, cgroup_setup->pid, cgroup_setup->pidfd);

    cgroup_setup->moved = r == 0;
    return explain(cgroup_setup, r, "move the process into");
}

static void build(void *task)
{
    struct cgroup_setup *cgroup_setup = task;
    CLEANUP(freep) char *leaf = memory_format("%s/%s", cgroup_setup->path, cgroup_setup->group.name);

    /* A scope can hand no controller on until its process has left for a child. */
    if (cgroup_setup->in_scope)
        cgroup_setup->result = create(cgroup_setup, leaf) ?: move(cgroup_setup, leaf) ?: limit(cgroup_setup, leaf);
    else
        cgroup_setup->result = create(cgroup_setup, leaf) ?: limit(cgroup_setup, leaf) ?: move(cgroup_setup, leaf);
    if (!cgroup_setup->moved)
        (void)cgroup_remove(cgroup_setup->path);
}

static void finish(void *task, bool abandoned)
{
    CLEANUP(cgroup_setup_freep) struct cgroup_setup *cgroup_setup = task;

    if (cgroup_setup->session && !abandoned)
        cgroup_setup->done(cgroup_setup->session, cgroup_setup->moved ? cgroup_setup->path : NULL,
                           cgroup_setup->result < 0 ? cgroup_setup->error.text : NULL);
}

static void submit(struct cgroup_setup *cgroup_setup, const char *base)
{
    cgroup_setup->base = memory_copy(base);
    cgroup_setup->path = memory_format("%s/" CGROUP_SESSION_PREFIX "%s", base, cgroup_setup->session->id);
    worker_submit(cgroup_setup->session->daemon->cgroup_config->worker, build, finish, cgroup_setup);
}

static void on_scope(void *context, const char *failure)
{
    struct cgroup_setup *cgroup_setup = context;
    CLEANUP(current_cgroup_release) struct current_cgroup now = {0};

    cgroup_setup->result =
        failure ? error_set(&cgroup_setup->error, -EIO, "%s", failure)
                : current_cgroup_read(cgroup_setup->pid, SCOPE_MOUNT, &now, &cgroup_setup->error);
    scope_free(TAKE(cgroup_setup->scope));
    if (now.path && text_equal(strrchr(now.path, '/') + 1, cgroup_setup->scope_name)) {
        cgroup_setup->in_scope = true;
        submit(cgroup_setup, now.path);
        return;
    }
    if (now.path)
        cgroup_setup->result =
            error_set(&cgroup_setup->error, -EIO, "systemd left the process in %s", now.path);
    finish(cgroup_setup, false);
}

/* In the process's own slice, so that what limits its user still does. */
static int ask_systemd(struct cgroup_setup *cgroup_setup, const struct current_cgroup *origin,
                       struct error *error)
{
    cgroup_setup->slice = current_cgroup_slice(origin) ?: memory_copy(SCOPE_MOUNT "/system.slice");
    cgroup_setup->leaving = current_cgroup_unit(origin);
    cgroup_setup->scope_name = memory_format(CGROUP_SESSION_PREFIX "%s.scope", cgroup_setup->session->id);

    struct scope_request request = {
        .name = cgroup_setup->scope_name,
        .slice = strrchr(cgroup_setup->slice, '/') + 1,
        .leaving = cgroup_setup->leaving,
        .pidfd = cgroup_setup->pidfd,
        .done = on_scope,
        .context = cgroup_setup,
    };

    return current_cgroup_leave(origin, cgroup_setup->slice, &cgroup_setup->pids, error)
               ?: scope_start(cgroup_setup->session->daemon->base, &request, &cgroup_setup->scope, error);
}

/* The cgroup files and systemd take pids as this process sees them. */
static bool proc_is_ours(void)
{
    CLEANUP(closep) int self = pidfd_from_pid(getpid());

    return pidfd_proc_pid(self) == getpid();
}

int cgroup_setup_start(struct session *session, int pidfd, cgroup_setup_handler *done,
                       struct cgroup_setup **started, struct error *error)
{
    CLEANUP(cgroup_setup_freep) struct cgroup_setup *cgroup_setup = memory_new(1, sizeof(*cgroup_setup));
    CLEANUP(current_cgroup_release) struct current_cgroup origin = {0};
    const char *directory = session->daemon->cgroup_config->directory;

    *cgroup_setup = (struct cgroup_setup){
        .session = session,
        .done = done,
        .pid = pidfd_proc_pid(pidfd),
        .pidfd = fcntl(pidfd, F_DUPFD_CLOEXEC, 0),
        .group = call_cgroup_of_job(TAILQ_FIRST(&session->jobs)),
        .limits = call_cgroup_session_limits(session),
    };
    if (cgroup_setup->pid < 0 || cgroup_setup->pidfd < 0 || !proc_is_ours())
        return error_set(error, -ESRCH, "cannot find the process in /proc");

    int r = current_cgroup_read(cgroup_setup->pid, directory ?: SCOPE_MOUNT, &origin, error);

    if (r == 0)
        r = directory ? current_cgroup_leave(&origin, directory, &cgroup_setup->pids, error)
                      : ask_systemd(cgroup_setup, &origin, error);
    if (r < 0)
        return r;
    if (directory)
        submit(cgroup_setup, directory);
    *started = TAKE(cgroup_setup);
    return 0;
}

char *cgroup_setup_cancel(struct cgroup_setup *cgroup_setup)
{
    cgroup_setup->session = NULL;
    if (cgroup_setup->path)
        return memory_copy(cgroup_setup->path);
    cgroup_setup_free(cgroup_setup);
    return NULL;
}
