#include "daemon/waiting/levels.h"

#include <sys/param.h>

#include "daemon/core/job.h"

static const enum resource resource_of[WAIT_METERS] = {RESOURCE_MEMORY, RESOURCE_PROCESSES};

static bool waits(const struct limits *limits)
{
    return limits_enforced_value(limits, RESOURCE_ON_LIMIT) == ACTION_WAIT;
}

bool levels_bind(const struct session *session)
{
    if (!session->budget || session->only_watches)
        return false;
    if (waits(&session->limits))
        return true;
    return session->outer ? levels_bind(session->outer->session)
                          : waits(&session->user->limits) || waits(&session->daemon->host);
}

/* Converts the enforced limits into the units of the meters, and takes each that is lower than `out`. */
static void lower_to(const struct limits *limits, int64_t out[static WAIT_METERS])
{
    for (enum wait_meter meter = 0; meter < WAIT_METERS; meter++) {
        uint64_t value = limits_enforced_value(limits, resource_of[meter]);

        if (value != RESOURCE_UNLIMITED)
            out[meter] = MIN(out[meter], (int64_t)value / (meter == WAIT_MEMORY ? getpagesize() : 1));
    }
}

static void read_limits(const struct limits *limits, int64_t out[static WAIT_METERS])
{
    out[WAIT_MEMORY] = out[WAIT_PROCESSES] = WAIT_UNBOUNDED;
    lower_to(limits, out);
}

void levels_read_call(const struct session *session, const struct limits *limits, struct wait_call *call)
{
    read_limits(limits, call->limit);
    read_limits(&session->user->limits, call->lowest_above);
    for (; session; session = session->outer ? session->outer->session : NULL)
        lower_to(&session->limits, call->lowest_above);
}

void levels_read_use(const struct budget *budget, int64_t out[static WAIT_METERS])
{
    out[WAIT_MEMORY] = MAX(budget_use(budget, METER_MEMORY), 0);
    out[WAIT_PROCESSES] = MAX(budget_use(budget, METER_PROCESSES), 0);
}

void levels_count_starting(struct wait_level *nearest, const struct session *session,
                           const struct limits *limits)
{
    struct wait_call call = {.level = nearest};

    levels_read_call(session, limits, &call);
    wait_count_starting(call);
}

/* Returns the level for this budget, or `above` if its limits make nothing wait. */
static struct wait_level *find(struct table *levels, const struct budget *budget, enum breach_level kind,
                               const struct limits *limits, struct wait_level *above)
{
    if (!budget || !waits(limits))
        return above;

    struct level *level = table_get(levels, &budget->serial, sizeof(budget->serial));

    if (!level) {
        level = memory_new(1, sizeof(*level));
        *level = (struct level){.budget = budget, .serial = budget->serial, .kind = kind};
        table_put(levels, &level->serial, sizeof(level->serial), level);
    }
    if (!level->is_used) {
        level->is_used = true;
        level->has_paused = level->has_overdue = false;
        level->limits = *limits;
        level->plan = (struct wait_level){.above = above};
        read_limits(limits, level->plan.max);
        levels_read_use(budget, level->plan.use);
    }
    return &level->plan;
}

struct wait_level *levels_find(struct table *levels, const struct session *session)
{
    const struct daemon *daemon = session->daemon;
    struct wait_level *above;

    if (!levels_bind(session))
        return NULL;
    if (session->outer) {
        above = levels_find(levels, session->outer->session);
    } else {
        above = find(levels, budget_at(daemon->probe, BUDGET_HOST), BREACH_HOST, &daemon->host, NULL);
        above = find(levels, session->user->budget, BREACH_USER, &session->user->limits, above);
    }
    return find(levels, session->budget, BREACH_SESSION, &session->limits, above);
}

static bool mark_unused(void *level, void *context)
{
    (void)context;
    ((struct level *)level)->is_used = false;
    return true;
}

void levels_begin_round(struct table *levels)
{
    table_filter(levels, mark_unused, NULL);
}

static bool list_if_used(void *item, void *list)
{
    const struct level *level = item;

    if (level->is_used) {
        buffer_add(list, (const void *)&item, sizeof(item));
        return true;
    }
    free(item);
    return false;
}

void levels_list(struct table *levels, struct buffer *list)
{
    table_filter(levels, list_if_used, list);
}

int64_t level_max_wait(const struct wait_level *level)
{
    return (int64_t)MIN(limits_value(&level_of(level)->limits, RESOURCE_MAX_WAIT), INT64_MAX);
}

int64_t levels_shortest_wait(const struct wait_level *nearest)
{
    int64_t shortest = INT64_MAX;

    for (const struct wait_level *level = nearest; level; level = level->above)
        shortest = MIN(shortest, level_max_wait(level));
    return shortest;
}

char *levels_describe(struct wait_shortage shortage)
{
    static const char *const owners[] = {
        [BREACH_SESSION] = "the session's", [BREACH_USER] = "this user's", [BREACH_HOST] = "the host's"};
    const struct level *level = level_of(shortage.level);
    enum resource resource = resource_of[shortage.meter];
    struct buffer text = {0};

    buffer_add_format(&text, "%s under %s limit of ", resource_name(resource), owners[level->kind]);
    resource_format(resource, limits_value(&level->limits, resource), &text);
    return buffer_take(&text);
}
