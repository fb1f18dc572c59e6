#include "daemon/cgroups/call_cgroup.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"

enum {
    KERNEL_ROOM = 32 << 20,
};

static uint64_t enforced(const struct allowance *allowance, enum resource resource)
{
    return allowance_enforces(allowance, resource) ? allowance_value(allowance, resource) : CGROUP_UNLIMITED;
}

/* The brake only bounds how far a call gets before the daemon looks. memory.max would count page cache that
 * is still dirty, and leave the choice of a victim to the kernel. */
static struct cgroup_limits limits_for(const struct session *session, const struct allowance *allowance)
{
    uint64_t memory = enforced(allowance, RESOURCE_MEMORY);

    memory = MIN(memory, enforced(&session->allowance, RESOURCE_MEMORY));
    return (struct cgroup_limits){
        .cpus = enforced(allowance, RESOURCE_CPUS),
        .brake = memory == CGROUP_UNLIMITED ? CGROUP_UNLIMITED : memory + memory / 4 + KERNEL_ROOM,
    };
}

struct group group_of_call(const struct call *call)
{
    struct group group = {.limits = limits_for(call->session, &call->allowance)};

    (void)snprintf(group.name, sizeof(group.name), "call-%" PRId64, call->number);
    return group;
}

struct group group_of_job(const struct job *job)
{
    struct group group = {GROUP_SERVER, cgroup_no_limits};

    if (job->call)
        return group_of_call(job->call);
    if (job->budget->job.serves)
        return group;

    struct allowance allowance = job_allowance(job);

    /* Under a ceiling, even a helper has limits of its own. */
    if (job->evidence == EVIDENCE_SHARED || enforced(&allowance, RESOURCE_CPUS) != CGROUP_UNLIMITED ||
        enforced(&allowance, RESOURCE_MEMORY) != CGROUP_UNLIMITED) {
        (void)snprintf(group.name, sizeof(group.name), "job-%" PRIu32, job->serial);
        group.limits = limits_for(job->session, &allowance);
    }
    return group;
}

bool group_is_server(const struct group *group)
{
    return text_equal(group->name, GROUP_SERVER);
}

struct cgroup_limits group_session_limits(const struct session *session)
{
    return (struct cgroup_limits){enforced(&session->allowance, RESOURCE_CPUS), CGROUP_UNLIMITED};
}

int group_create(const struct group *group, const char *session_path)
{
    CLEANUP(freep) char *path = memory_format("%s/%s", session_path, group->name);
    int r = cgroup_create(path);

    if (r < 0)
        return r == -EEXIST ? 0 : r;
    r = cgroup_set_limits(path, &group->limits);
    if (r < 0)
        (void)cgroup_remove(path);
    return r;
}
