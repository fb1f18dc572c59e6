/* Resource limits: the values of a policy's `resources` sections and of --limit and --session-limit. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

#define RESOURCE_UNLIMITED UINT64_MAX
#define RESOURCE_DEFAULT_MAX_WAIT_MS 120000

/* A new one goes last, because a restart record holds a bit for each. */
enum resource {
    RESOURCE_PROCESSES,
    RESOURCE_THREADS,
    RESOURCE_SPAWN_RATE,
    RESOURCE_MEMORY,           /* bytes */
    RESOURCE_CPUS,             /* thousandths of a core */
    RESOURCE_CPU_TIME,         /* milliseconds */
    RESOURCE_TIMEOUT,          /* milliseconds */
    RESOURCE_ON_LIMIT,         /* ACTION_KILL, ACTION_REFUSE or, above a call, ACTION_WAIT */
    RESOURCE_ON_RETURN,        /* ACTION_KEEP or ACTION_KILL */
    RESOURCE_ON_SESSION_END,   /* ACTION_KILL or ACTION_KEEP */
    RESOURCE_CONCURRENT_CALLS, /* the gate enforces it */
    RESOURCE_REPLY_TIMEOUT,    /* milliseconds */
    RESOURCE_IDLE_TIMEOUT,     /* milliseconds; the gate enforces it */
    RESOURCE_SHUTDOWN_GRACE,   /* milliseconds; the gate enforces it */
    RESOURCE_DISK_WRITES,      /* bytes, and for a user or the host a window: see disk_values.h */
    RESOURCE_DISK_FREE,        /* a floor, so the larger is the stricter: see disk_values.h */
    RESOURCE_MAX_WAIT,         /* milliseconds */
    RESOURCE_COUNT,
};

/* Sets of resources, as in `given`. */
enum {
    RESOURCES_OF_STDIO = 1U << RESOURCE_IDLE_TIMEOUT | 1U << RESOURCE_SHUTDOWN_GRACE,
    RESOURCES_WITHOUT_PROBE = RESOURCES_OF_STDIO | 1U << RESOURCE_CONCURRENT_CALLS,
};

/* Ordered from strict to loose, as amounts are, so that the smaller value is always the stricter. */
enum resource_action {
    ACTION_KILL,
    ACTION_REFUSE,
    ACTION_KEEP,
    ACTION_WAIT,
};

/* From narrow to wide. */
enum resource_scope {
    RESOURCE_SCOPE_CALL,
    RESOURCE_SCOPE_SESSION,
    RESOURCE_SCOPE_USER,
    RESOURCE_SCOPE_HOST,
};

struct resources {
    uint32_t given; /* a bit for each resource that has a value */
    uint64_t value[RESOURCE_COUNT];
};

/* What the defaults depend on. RESOURCE_UNLIMITED where there is no such limit. */
struct host_capacity {
    uint64_t memory;   /* bytes: the machine's, or the cgroup's limit if that is lower */
    uint64_t pids_max; /* the cgroup's */
};

/* Reads the machine as process `pid` meets it (0: this process), under cgroup v1 or v2. */
struct host_capacity host_capacity_read(pid_t pid);
/* The cgroup limits alone, from the texts of /proc/PID/cgroup and of a mountinfo whose mount points
 * are reached below `under`. */
struct host_capacity host_capacity_read_cgroups(const char *cgroups, const char *mounts, const char *under);

static inline bool resource_is_action(enum resource resource)
{
    return resource >= RESOURCE_ON_LIMIT && resource <= RESOURCE_ON_SESSION_END;
}

static inline bool resources_has(const struct resources *resources, enum resource resource)
{
    return resources->given & 1U << resource;
}

/* Whether it has a value other than "unlimited". */
static inline bool resources_limit(const struct resources *resources, enum resource resource)
{
    return resources_has(resources, resource) && resources->value[resource] != RESOURCE_UNLIMITED;
}

static inline bool resources_wait(const struct resources *resources)
{
    return resources_has(resources, RESOURCE_ON_LIMIT) && resources->value[RESOURCE_ON_LIMIT] == ACTION_WAIT;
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
/* The same, with an error that says where the key belongs. */
int resource_check_scope(enum resource resource, enum resource_scope scope, struct error *error);
/* Checks that a value has the form that its key takes in this scope. */
int resource_check_form(enum resource resource, uint64_t value, enum resource_scope scope,
                        struct error *error);
bool resource_is_duration(enum resource resource);
/* Appends the keys of a set of resources, with commas between them. */
void resources_list_names(uint32_t set, struct buffer *out);

bool resources_equal(const struct resources *a, const struct resources *b);
/* Every value that `over` has replaces that of `base`. */
void resources_overlay(struct resources *base, const struct resources *over);
/* Every value that `ceiling` has replaces a looser or missing one of `base`. */
void resources_clamp(struct resources *base, const struct resources *ceiling);

/* The defaults, with a value for every resource. */
struct resources resources_default_call(void);
struct resources resources_default_session(const struct host_capacity *machine);

/* Reads a list such as "processes=200,memory=2Gi" over what `resources` already has. */
int resources_parse_list(struct resources *resources, const char *list, struct error *error);
/* The same for --limit or --session-limit, which refuses the keys of other scopes. */
int resources_parse_option(struct resources *resources, const char *list, enum resource_scope scope,
                           struct error *error);

/* Whether the number is one of its values, in the units above and with -1 for unlimited. */
bool resource_takes(enum resource resource, double number);
