#include "daemon/containers/cpus.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/text.h"
#include "daemon/containers/stop.h"

enum {
    DEFAULT_PERIOD_US = 100000,
    LEAST_QUOTA_US = 1000,
    NANO_PER_THOUSANDTH = 1000000,
};

static uint64_t wanted_cpus(const struct container *container)
{
    struct limits limits = job_limits(container->job);

    return MIN(limits_enforced_value(&limits, RESOURCE_CPUS),
               limits_enforced_value(&container->job->session->limits, RESOURCE_CPUS));
}

static struct container_cpus *own_setting(const struct container *container)
{
    return &container_shared_budget(container)->container.cpus;
}

/* The body of an update to the tighter of `cpus` and the container's own setting. An engine refuses a quota
 * for a container that has NanoCpus, and cannot remove NanoCpus from one, so only such a container is given
 * NanoCpus. */
static char *describe_update(const struct container_cpus *own, uint64_t cpus)
{
    bool limits = cpus != RESOURCE_UNLIMITED;

    if (own->nano_cpus > 0)
        return memory_format(
            "{\"NanoCpus\":%" PRId64 "}",
            (int64_t)(limits ? MIN(own->nano_cpus, (int64_t)cpus * NANO_PER_THOUSANDTH) : own->nano_cpus));

    int64_t quota =
        limits ? (int64_t)MAX(cpus * (own->period ?: DEFAULT_PERIOD_US) / 1000, LEAST_QUOTA_US) : -1;

    if (own->quota > 0 && (!limits || own->quota < quota))
        quota = own->quota;
    return memory_format("{\"CpuQuota\":%" PRId64 "}", quota);
}

static void warn_of_no_reach(struct session *session)
{
    if (!FEATURE_DATA(session, containers_feature))
        session_notice(session, "cpus does not reach a container of Podman's, a step of an image build, or "
                                "an exec in a container that no call has started");
    FEATURE_DATA(session, containers_feature) = session;
}

/* A container that has exited meanwhile needs no limit. */
static void warn_of_failure(const struct container *container, int status)
{
    CLEANUP(freep) char *cause = engine_describe_failure(status);

    if (budget_running(container->job->budget) && !container_is_ending(container))
        session_notice(container->job->session, "the engine did not apply cpus to container %.*s (%s)",
                       CONTAINER_SHORT_ID, container->id, cause);
}

static void on_updated(void *context, int status, const cJSON *body)
{
    struct container *container = context;

    (void)body;
    container->cpus_request = NULL;
    if (status != 200)
        warn_of_failure(container, status);
    /* The job may have moved to another call meanwhile. */
    container_cpus_apply(container);
}

static void update(struct container *container)
{
    container->applied_cpus = wanted_cpus(container);

    CLEANUP(freep) char *body = describe_update(own_setting(container), container->applied_cpus);

    own_setting(container)->is_changed = true;
    container->cpus_request = container_engine_send(container, "POST", "update", body, on_updated);
}

static void on_described(void *context, int status, const cJSON *body)
{
    struct container *container = context;
    const cJSON *config = fields_get(body, "HostConfig");

    container->cpus_request = NULL;
    if (!config) {
        warn_of_failure(container, status);
        return;
    }
    /* Only Podman calls its runtime "oci". An update would clear the container's restart policy there. */
    if (text_equal(fields_text(config, "Runtime") ?: "", "oci")) {
        warn_of_no_reach(container->job->session);
        return;
    }
    if (!container_is_restartable(container))
        return;
    *own_setting(container) =
        (struct container_cpus){.nano_cpus = fields_integer(config, "NanoCpus", 0),
                                .quota = fields_integer(config, "CpuQuota", 0),
                                .period = (uint32_t)fields_integer(config, "CpuPeriod", 0)};
    update(container);
}

/* An exec is in its container's cgroup, so it is under the limit of the call that started the container. */
static bool is_out_of_reach(const struct container *container)
{
    return container->owner.monitored || !container_shared_budget(container);
}

void container_cpus_apply(struct container *container)
{
    uint64_t cpus = wanted_cpus(container);

    if (cpus != RESOURCE_UNLIMITED && is_out_of_reach(container))
        warn_of_no_reach(container->job->session);
    if (!container_is_restartable(container) || container->cpus_request || cpus == container->applied_cpus)
        return;
    if (own_setting(container)->is_changed)
        update(container);
    else if (cpus != RESOURCE_UNLIMITED)
        container->cpus_request = container_engine_send(container, "GET", "json", "", on_described);
}

static bool has_changed(const struct container *container)
{
    return container_role(container) != ROLE_EXEC && container->id[0] && container_shared_budget(container) &&
           own_setting(container)->is_changed;
}

void container_cpus_restore(struct container *container)
{
    engine_cancel(TAKE(container->cpus_request));
    if (!has_changed(container))
        return;

    CLEANUP(freep) char *body = describe_update(own_setting(container), RESOURCE_UNLIMITED);

    own_setting(container)->is_changed = false;
    container_engine_send(container, "POST", "update", body, NULL);
}

void container_cpus_hand_over(struct container *earlier, struct container *next)
{
    engine_cancel(TAKE(earlier->cpus_request));
    if (!has_changed(earlier) || !container_shared_budget(next))
        return;
    *own_setting(next) = *own_setting(earlier);
    own_setting(earlier)->is_changed = false;
}
