#include "daemon/waiting/freezer.h"

#include <errno.h>
#include <stdio.h>

#include "daemon/cgroups/call_cgroup.h"
#include "daemon/cgroups/session_cgroup.h"
#include "probe/waits.h"

enum {
    THAW_TRIES = 100,
    THAW_PAUSE_US = 10000,
};

struct freezer_task {
    const struct probe *probe;
    uint32_t serial;
    char *session_path; /* this and the next are only for freezing */
    struct call_cgroup group;
};

bool freezer_can_freeze(const struct job *job)
{
    const char *path = session_cgroup_of(job->session)->path;

    if (!path || job->is_external)
        return false;

    struct call_cgroup group = call_cgroup_of_job(job);

    return !call_cgroup_is_server(&group) && strlen(path) + 1 + sizeof(group.name) <= WAIT_CGROUP_PATH_SIZE;
}

/* The cgroup is made if the call has not been moved yet, so that each process is frozen as it arrives. If
 * anything fails, the call grows on a little, and the probe then stops it. */
static void freeze(void *context)
{
    const struct freezer_task *task = context;
    struct wait_cgroup cgroup = {0};

    (void)snprintf(cgroup.path, sizeof(cgroup.path), "%s/%s", task->session_path, task->group.name);
    if (call_cgroup_create(&task->group, task->session_path) == 0 &&
        waits_add_cgroup(task->probe, &cgroup, task->serial) == 0)
        (void)cgroup_freeze(cgroup.path, true);
}

static void thaw(void *context)
{
    const struct freezer_task *task = context;
    CLEANUP(buffer_release) struct buffer cgroups = {0};

    waits_read_cgroups(task->probe, task->serial, &cgroups);
    for (size_t at = 0; at < cgroups.length; at += sizeof(struct wait_cgroup)) {
        const struct wait_cgroup *cgroup = (const struct wait_cgroup *)(cgroups.data + at);
        int r;

        for (int try = 0; (r = cgroup_freeze(cgroup->path, false)) == -EMFILE && try < THAW_TRIES; try++)
            usleep(THAW_PAUSE_US);
        if (r == 0 || r == -ENOENT || r == -ENODEV)
            waits_erase_cgroup(task->probe, cgroup);
        else
            log_notice("cannot thaw the cgroup %s: %s", cgroup->path, strerror(-r));
    }
}

static void on_done(void *context, bool abandoned)
{
    struct freezer_task *task = context;

    (void)abandoned;
    free(task->session_path);
    free(task);
}

void freezer_freeze(struct worker *worker, const struct job *job, uint32_t serial)
{
    struct freezer_task *task = memory_new(1, sizeof(*task));

    *task =
        (struct freezer_task){job->session->daemon->probe, serial,
                              memory_copy(session_cgroup_of(job->session)->path), call_cgroup_of_job(job)};
    worker_submit(worker, freeze, on_done, task);
}

void freezer_thaw(struct worker *worker, const struct probe *probe, uint32_t serial)
{
    struct freezer_task *task = memory_new(1, sizeof(*task));

    *task = (struct freezer_task){.probe = probe, .serial = serial};
    worker_submit(worker, thaw, on_done, task);
}

void freezer_thaw_all_now(const struct probe *probe)
{
    thaw(&(struct freezer_task){.probe = probe});
}
