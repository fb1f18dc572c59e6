#include "daemon/cgroups/call_cgroup.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"

enum {
    KERNEL_ROOM = 32 << 20,
};

static_assert(CGROUP_UNLIMITED == RESOURCE_UNLIMITED,
              "limits are passed on as they are"); // NOLINT(misc-redundant-expression)

/* The memory limit goes into memory.high, which only slows a call until the daemon measures it. memory.max
 * would count page cache that is still dirty, and leave the choice of a victim to the kernel. */
static struct cgroup_limits limits_for(const struct session *session, const struct limits *limits)
{
    uint64_t memory = limits_enforced_value(limits, RESOURCE_MEMORY);

    memory = MIN(memory, limits_enforced_value(&session->limits, RESOURCE_MEMORY));
    return (struct cgroup_limits){
        .cpus = limits_enforced_value(limits, RESOURCE_CPUS),
        .memory_high = memory == CGROUP_UNLIMITED ? CGROUP_UNLIMITED : memory + memory / 4 + KERNEL_ROOM,
    };
}

struct call_cgroup call_cgroup_of_call(const struct call *call)
{
    struct call_cgroup group = {.limits = limits_for(call->session, &call->facts.limits)};

    (void)snprintf(group.name, sizeof(group.name), "call-%" PRId64, call->number);
    return group;
}

struct call_cgroup call_cgroup_of_job(const struct job *job)
{
    struct call_cgroup group = {CALL_CGROUP_SERVER, cgroup_no_limits};

    if (job->budget->job.is_server)
        return group;

    struct limits limits = job_limits(job);

    /* A listed program within an agent's command has a cgroup of its own. */
    if (job->call && job->budget->job.part != PART_PROGRAM) {
        group = call_cgroup_of_call(job->call);
        group.limits = limits_for(job->session, &limits);
        return group;
    }

    /* Under a ceiling, even a helper has limits of its own. */
    if (job->call || job->evidence == EVIDENCE_SHARED ||
        limits_enforced_value(&limits, RESOURCE_CPUS) != CGROUP_UNLIMITED ||
        limits_enforced_value(&limits, RESOURCE_MEMORY) != CGROUP_UNLIMITED) {
        (void)snprintf(group.name, sizeof(group.name), "job-%" PRIu32, job->serial);
        group.limits = limits_for(job->session, &limits);
    }
    return group;
}

bool call_cgroup_is_server(const struct call_cgroup *group)
{
    return text_equal(group->name, CALL_CGROUP_SERVER);
}

struct cgroup_limits call_cgroup_session_limits(const struct session *session)
{
    return (struct cgroup_limits){limits_enforced_value(&session->limits, RESOURCE_CPUS), CGROUP_UNLIMITED};
}

int call_cgroup_create(const struct call_cgroup *group, const char *session_path)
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
