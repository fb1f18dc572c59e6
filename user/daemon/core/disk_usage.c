#include "daemon/core/disk_usage.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/proc/mounts.h"
#include "base/text.h"
#include "probe/disk.h"

#define CUT_MARK "..."

static bool counts(const struct session *session)
{
    return session->budget && !session->daemon->probe->disk_obstacle;
}

int64_t call_disk_writes(const struct call *call)
{
    if (!counts(call->session))
        return -1;
    return (call->budget ? disk_written(call->session->daemon->probe, call->budget) : call->disk_written) +
           call->facts.turn.disk_written;
}

int64_t call_peak_disk_writes(const struct call *call)
{
    int64_t written = call_disk_writes(call);

    if (written < 0)
        return -1;

    int64_t own = call->budget ? disk_peak(call->session->daemon->probe, call->budget) : call->disk_peak;

    return MAX(written, MAX(own, call->facts.turn.disk_peak));
}

int64_t session_disk_writes(const struct session *session)
{
    return counts(session) ? disk_written(session->daemon->probe, session->budget) : -1;
}

static int require(struct probe *probe, enum resource resource, struct error *error)
{
    if (probe->disk_obstacle)
        return error_set(error, -ENOTSUP, "cannot enforce %s, because %s", resource_name(resource),
                         probe->disk_obstacle);

    int r = resource == RESOURCE_DISK_FREE ? disk_watch_allocations(probe) : 0;

    return r < 0 ? error_set(error, r, "cannot enforce disk_free on this kernel: %s", strerror(-r)) : 0;
}

int disk_usage_require(struct daemon *daemon, const struct resources *resources, struct error *error)
{
    int r = 0;

    if (daemon->probe && resources_limit(resources, RESOURCE_DISK_FREE))
        r = require(daemon->probe, RESOURCE_DISK_FREE, error);
    if (daemon->probe && r == 0 && resources_limit(resources, RESOURCE_DISK_WRITES))
        r = require(daemon->probe, RESOURCE_DISK_WRITES, error);
    return r;
}

static int require_variant(struct daemon *daemon, const struct ceiling *variant, struct error *error)
{
    struct resources user = ceiling_user(variant);
    struct resources session = ceiling_session(variant);

    if (policy_limits(ceiling_policy(variant), RESOURCE_DISK_WRITES))
        resources_set(&session, RESOURCE_DISK_WRITES, 1);
    return disk_usage_require(daemon, &user, error) ?: disk_usage_require(daemon, &session, error);
}

int disk_usage_require_ceiling(struct daemon *daemon, struct ceiling *ceiling, struct error *error)
{
    if (!ceiling)
        return 0;

    struct resources host = ceiling_host(ceiling);
    int r = disk_usage_require(daemon, &host, error)
                ?: require_variant(daemon, ceiling_for_override(ceiling, OVERRIDE_NONE), error);

    for (int i = 0; r == 0 && policy_override_selector(ceiling_policy(ceiling), (size_t)i); i++)
        r = require_variant(daemon, ceiling_for_override(ceiling, i), error);
    return r;
}

struct writers {
    const struct call *call;
    const struct job *job;
};

static bool is_writer(uint32_t serial, const void *context)
{
    const struct writers *writers = context;
    const struct job *job;

    if (writers->job)
        return writers->job->serial == serial;
    TAILQ_FOREACH(job, &writers->call->session->jobs, link) {
        /* The calls in flight are stopped with a server that has written too much itself. */
        if (job->serial == serial)
            return job->call == writers->call || (job_is_server(job) && SHARED_LOAD(job->budget->ending));
    }
    return false;
}

uint32_t disk_usage_name_file(const struct call *call, const struct job *job, uint32_t device,
                              char path[static CULPRIT_FILE_SIZE])
{
    const struct probe *probe = (job ? job->session : call->session)->daemon->probe;
    CLEANUP(buffer_release) struct buffer located = {0};
    CLEANUP(buffer_release) struct buffer printable = {0};
    struct disk_name name;

    *path = '\0';
    if (!disk_find_largest(probe, is_writer, &(struct writers){call, job}, &device, &name))
        return 0;

    CLEANUP(freep) char *inner = memory_copy_n(name.path + name.path_at, DISK_PATH_SIZE - name.path_at);
    dev_t number = disk_device_number(device);

    /* A daemon in a container sees the host's mounts only through pid 1. The writer may be gone by now. */
    if (name.is_cut ||
        !(mounts_locate(0, number, inner, &located) || mounts_locate(1, number, inner, &located) ||
          mounts_locate((pid_t)name.pid, number, inner, &located)))
        buffer_add_format(&located, CUT_MARK "%s", inner);
    text_add_printable(&printable, located.data, located.length);

    size_t length = text_fit(printable.data, printable.length, CULPRIT_FILE_SIZE - sizeof(CUT_MARK));

    (void)snprintf(path, CULPRIT_FILE_SIZE, "%.*s%s", (int)length, printable.data,
                   length < printable.length ? CUT_MARK : "");
    return name.pid;
}
