/* Resource limits: the values of a policy's `resources` sections and of --limit. */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/buffer.h"
#include "util/error.h"

#define RESOURCE_UNLIMITED UINT64_MAX

enum resource {
    RESOURCE_PROCESSES,
    RESOURCE_THREADS,
    RESOURCE_SPAWN_RATE,
    RESOURCE_MEMORY,           /* bytes */
    RESOURCE_CPUS,             /* thousandths of a core */
    RESOURCE_CPU_TIME,         /* milliseconds */
    RESOURCE_TIMEOUT,          /* milliseconds */
    RESOURCE_ON_LIMIT,         /* ACTION_KILL or ACTION_REFUSE */
    RESOURCE_ON_RETURN,        /* ACTION_KEEP or ACTION_KILL */
    RESOURCE_ON_SESSION_END,   /* ACTION_KILL or ACTION_KEEP */
    RESOURCE_CONCURRENT_CALLS, /* the gate enforces it */
    RESOURCE_COUNT,
};

/* Ordered from strict to loose, as amounts are, so that the smaller value is always the stricter. */
enum resource_action {
    ACTION_KILL,
    ACTION_REFUSE,
    ACTION_KEEP,
};

/* From narrow to wide. A resource that fits one scope fits the narrower ones. */
enum resource_scope {
    RESOURCE_SCOPE_CALL,
    RESOURCE_SCOPE_SESSION,
    RESOURCE_SCOPE_HOST,
};

struct resources {
    uint32_t given; /* a bit for each resource that has a value */
    uint64_t value[RESOURCE_COUNT];
};

/* What the defaults depend on. RESOURCE_UNLIMITED where there is no such limit. */
struct machine {
    uint64_t memory;   /* bytes: the machine's, or the cgroup's limit if that is lower */
    uint64_t pids_max; /* the cgroup's */
};

/* Reads the machine as process `pid` meets it (0: this process), under cgroup v1 or v2. */
struct machine machine_read(pid_t pid);
/* The cgroup limits alone, from the texts of /proc/PID/cgroup and of a mountinfo whose mount points
 * are reached below `under`. */
struct machine machine_read_cgroups(const char *cgroups, const char *mounts, const char *under);

static inline bool resources_has(const struct resources *resources, enum resource resource)
{
    return resources->given & 1U << resource;
}

/* Whether it has a value other than "unlimited". */
static inline bool resources_limit(const struct resources *resources, enum resource resource)
{
    return resources_has(resources, resource) && resources->value[resource] != RESOURCE_UNLIMITED;
}

static inline void resources_set(struct resources *resources, enum resource resource, uint64_t value)
{
    resources->given |= 1U << resource;
    resources->value[resource] = value;
}

/* The policy key, such as "cpu_time". */
const char *resource_name(enum resource resource);
/* Appends a value as a policy would spell it: "32", "128MiB", "90s", "kill", "unlimited". */
void resource_format(enum resource resource, uint64_t value, struct buffer *out);

/* The resource with this policy key, or -EINVAL with an error that names the nearest key. */
int resource_find(const char *name, struct error *error);
/* Reads a value as a policy would spell it. The error names the key and what it takes. */
int resource_parse(enum resource resource, const char *text, uint64_t *value, struct error *error);
bool resource_fits(enum resource resource, enum resource_scope scope);

/* Every value that `over` has replaces that of `base`. */
void resources_overlay(struct resources *base, const struct resources *over);
/* Every value that `ceiling` has replaces a looser or missing one of `base`. */
void resources_clamp(struct resources *base, const struct resources *ceiling);

/* The defaults, with a value for every resource. */
struct resources resources_default_call(void);
struct resources resources_default_session(const struct machine *machine);

/* Reads the argument of --limit, "processes=200,memory=2Gi", over what `resources` already has. */
int resources_parse_list(struct resources *resources, const char *list, struct error *error);

/* The form that the control socket carries: {"processes": 32, "memory": -1, "on_limit": 1}, in the units
 * above, with -1 for unlimited. A NULL object reads as empty; an unknown key or a bad value is an error. */
cJSON *resources_to_json(const struct resources *resources);
int resources_from_json(const cJSON *object, struct resources *resources, struct error *error);
