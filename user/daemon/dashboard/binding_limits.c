#include "daemon/dashboard/binding_limits.h"

#include "protocol/fields.h"

enum {
    MAX_LIMITS = 64,
    MAX_OUTER_FENCES = 2,
};

struct draft {
    struct binding_limit items[MAX_LIMITS];
    size_t count;
    bool has_probe;
};

/* This leaves out what is unlimited, an action that is the default, and what concerns no call. */
static bool is_worth_showing(const struct limits *limits, enum resource resource, enum limit_owner owner)
{
    uint64_t value = limits_value(limits, resource);

    if (value == RESOURCE_UNLIMITED || RESOURCES_OF_STDIO & 1U << resource)
        return false;
    if (resource == RESOURCE_MAX_WAIT)
        return owner != OWNER_CALL && limits_value(limits, RESOURCE_ON_LIMIT) == ACTION_WAIT;
    if (resource == RESOURCE_ON_RETURN)
        return owner == OWNER_CALL && value != ACTION_KEEP;
    if (resource == RESOURCE_ON_SESSION_END)
        return owner == OWNER_CALL && value != ACTION_KILL;
    return !resource_is_action(resource) || value != ACTION_KILL;
}

static void add_owner(struct draft *draft, enum limit_owner owner, const struct limits *limits,
                      struct resources ceiling)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT && draft->count < MAX_LIMITS; resource++) {
        uint64_t value = limits_value(limits, resource);
        /* Only the session's own gate counts its calls. */
        bool holds = resource == RESOURCE_CONCURRENT_CALLS ? owner <= OWNER_SESSION : draft->has_probe;

        if (holds && is_worth_showing(limits, resource, owner))
            draft->items[draft->count++] = (struct binding_limit){
                .value = value,
                .resource = (uint8_t)resource,
                .owner = (uint8_t)owner,
                .is_of_ceiling = resources_has(&ceiling, resource) && ceiling.value[resource] == value,
                .is_observed = !limits_enforce(limits, resource),
            };
    }
}

static void add_outer_fences(struct draft *draft, const struct job *outer)
{
    for (size_t i = 0; outer && i < MAX_OUTER_FENCES; i++, outer = outer->session->outer) {
        const struct ceiling *ceiling = session_ceiling(outer->session);

        if (outer->call)
            add_owner(draft, OWNER_OUTER_CALL, &outer->call->facts.limits,
                      ceiling_call(ceiling, outer->call->facts.tool));
        add_owner(draft, OWNER_OUTER_SESSION, &outer->session->limits, ceiling_session(ceiling));
    }
}

void binding_limits_read(struct binding_limits *list, const struct session *session, const char *tool,
                         const struct limits *own)
{
    const struct ceiling *ceiling = session_ceiling(session);
    const struct daemon *daemon = session->daemon;
    struct draft draft = {.has_probe = session->budget};

    add_owner(&draft, OWNER_CALL, own, ceiling_call(ceiling, tool));
    add_owner(&draft, OWNER_SESSION, &session->limits, ceiling_session(ceiling));
    add_outer_fences(&draft, session->outer);
    if (!session->only_watches && session->user->budget)
        add_owner(&draft, OWNER_USER, &session->user->limits, ceiling_user(session->user->ceiling));
    if (!session->only_watches)
        add_owner(&draft, OWNER_HOST, &daemon->host, ceiling_host(daemon->ceiling));
    if (draft.count > list->count)
        list->items = memory_resize(list->items, draft.count, sizeof(*list->items));
    for (list->count = 0; list->count < draft.count; list->count++)
        list->items[list->count] = draft.items[list->count];
}

void binding_limits_release(struct binding_limits *list)
{
    free(list->items);
}

/* A floor, a rate over a window and a choice of action cannot be compared with the amount that a call uses.
 */
static bool is_amount(const struct binding_limit *limit)
{
    if (limit->resource == RESOURCE_DISK_WRITES)
        return limit->owner < OWNER_USER;
    return !resource_is_action(limit->resource) && limit->resource != RESOURCE_DISK_FREE &&
           limit->resource != RESOURCE_MAX_WAIT;
}

static bool binds_before(const struct binding_limit *limit, const struct binding_limit *other)
{
    return limit->is_observed == other->is_observed ? limit->value < other->value : other->is_observed;
}

const struct binding_limit *binding_limits_lowest(const struct binding_limits *list, enum resource resource)
{
    const struct binding_limit *lowest = NULL;

    for (size_t i = 0; i < list->count; i++) {
        const struct binding_limit *limit = &list->items[i];

        if (limit->resource == resource && is_amount(limit) && (!lowest || binds_before(limit, lowest)))
            lowest = limit;
    }
    return lowest;
}

const char *limit_owner_name(enum limit_owner owner)
{
    static const char *const names[] = {
        [OWNER_CALL] = "call",
        [OWNER_SESSION] = "session",
        [OWNER_OUTER_CALL] = "outer call",
        [OWNER_OUTER_SESSION] = "outer session",
        [OWNER_USER] = "user",
        [OWNER_HOST] = "host",
    };

    return names[owner];
}

static cJSON *add_limit(cJSON *array, const char *name, const char *value, const char *owner,
                        bool is_of_ceiling, bool is_observed)
{
    cJSON *item = cJSON_CreateObject();

    fields_add_text(item, "name", name);
    fields_add_text(item, "value", value);
    fields_add_text(item, "owner", owner);
    fields_add_flag(item, "ceiling", is_of_ceiling);
    fields_add_flag(item, "observed", is_observed);
    cJSON_AddItemToArray(array, item);
    return item;
}

cJSON *binding_limits_describe(const struct binding_limits *list)
{
    cJSON *array = cJSON_CreateArray();

    for (size_t i = 0; i < list->count; i++) {
        const struct binding_limit *limit = &list->items[i];
        CLEANUP(buffer_release) struct buffer value = {0};

        resource_format(limit->resource, limit->value, &value);

        cJSON *item = add_limit(array, resource_name(limit->resource), buffer_text(&value),
                                limit_owner_name(limit->owner), limit->is_of_ceiling, limit->is_observed);

        fields_add_flag(item, "lowest", limit == binding_limits_lowest(list, limit->resource));
    }
    return array;
}

void binding_limits_add_sandboxes(cJSON *array, const char *lines, bool is_of_ceiling, bool is_observed)
{
    CLEANUP(freep) char *copy = memory_copy(lines ?: "");

    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, "\t");
        const char *value = strsep(&line, "\t");

        if (line)
            fields_add_text(add_limit(array, name, value, "sandbox", is_of_ceiling, is_observed), "kind",
                            line);
    }
}
