#include "policy/resources.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/text.h"
#include "base/units.h"
#include "policy/disk_values.h"
#include "policy/suggest.h"

enum {
    CALL_PROCESSES = 512,
    SESSION_PROCESSES = 2048,
    SESSION_THREADS = 16384,
    SHUTDOWN_GRACE_MS = 2000,
    MEBIBYTE = 1 << 20,
};

struct quantity {
    int (*parse)(const char *text, uint64_t *value);
    void (*format)(uint64_t value, struct buffer *out);
    uint64_t max;
    const char *form;
};

static const struct quantity count = {units_parse_count, units_format_count, UNITS_MAX_COUNT,
                                      "a whole number"};
static const struct quantity size = {units_parse_size, units_format_size, UNITS_MAX_SIZE,
                                     "a size such as \"512MiB\""};
static const struct quantity cores = {units_parse_cores, units_format_cores, UNITS_MAX_CORES,
                                      "a number of cores from 0.01, such as 0.5 or 2"};
static const struct quantity duration = {units_parse_duration, units_format_duration, UNITS_MAX_DURATION_MS,
                                         "a duration such as \"90s\""};

static const struct quantity written = {
    disk_writes_parse, disk_writes_format, UNITS_MAX_SIZE,
    "a size such as \"2GiB\", with a window for a user or the host, as in \"50GiB/hour\" (\"minute\", "
    "\"hour\", \"day\", whole seconds up to an hour, or whole minutes up to 7 days)"};
static const struct quantity free_space = {
    disk_free_parse, disk_free_format, UNITS_MAX_SIZE,
    "a size such as \"10GiB\", or a percentage from 0.1% to 99.9% in steps of 0.1"};

static const char *const action_names[] = {
    [ACTION_KILL] = "kill", [ACTION_REFUSE] = "refuse", [ACTION_KEEP] = "keep", [ACTION_WAIT] = "wait"};

static const struct resource_kind {
    const char *name;
    const struct quantity *quantity; /* NULL for an action */
    enum resource_action lenient;    /* an action's alternative to ACTION_KILL */
    bool may_be_zero;                /* elsewhere, 0 is more likely meant as "no limit" */
    const char *if_zero;             /* what 0 would do, unless that is to let nothing run */
    enum resource_scope narrowest;
    enum resource_scope widest;
} kinds[RESOURCE_COUNT] = {
    [RESOURCE_PROCESSES] = {"processes", .quantity = &count, .may_be_zero = true,
                            .widest = RESOURCE_SCOPE_HOST},
    [RESOURCE_THREADS] = {"threads", .quantity = &count, .widest = RESOURCE_SCOPE_HOST},
    [RESOURCE_SPAWN_RATE] = {"spawn_rate", .quantity = &count, .widest = RESOURCE_SCOPE_HOST},
    [RESOURCE_MEMORY] = {"memory", .quantity = &size, .widest = RESOURCE_SCOPE_HOST},
    [RESOURCE_CPUS] = {"cpus", .quantity = &cores, .widest = RESOURCE_SCOPE_SESSION},
    [RESOURCE_CPU_TIME] = {"cpu_time", .quantity = &duration, .widest = RESOURCE_SCOPE_SESSION},
    [RESOURCE_TIMEOUT] = {"timeout", .quantity = &duration, .widest = RESOURCE_SCOPE_SESSION},
    [RESOURCE_ON_LIMIT] = {"on_limit", .lenient = ACTION_REFUSE, .widest = RESOURCE_SCOPE_HOST},
    [RESOURCE_ON_RETURN] = {"on_return", .lenient = ACTION_KEEP, .widest = RESOURCE_SCOPE_CALL},
    [RESOURCE_ON_SESSION_END] = {"on_session_end", .lenient = ACTION_KEEP, .widest = RESOURCE_SCOPE_SESSION},
    [RESOURCE_CONCURRENT_CALLS] = {"concurrent_calls", .quantity = &count, .widest = RESOURCE_SCOPE_SESSION},
    [RESOURCE_REPLY_TIMEOUT] = {"reply_timeout", .quantity = &duration, .widest = RESOURCE_SCOPE_CALL},
    [RESOURCE_IDLE_TIMEOUT] = {"idle_timeout", .quantity = &duration, .narrowest = RESOURCE_SCOPE_SESSION,
                               .widest = RESOURCE_SCOPE_SESSION},
    [RESOURCE_SHUTDOWN_GRACE] = {"shutdown_grace", .quantity = &duration, .may_be_zero = true,
                                 .narrowest = RESOURCE_SCOPE_SESSION, .widest = RESOURCE_SCOPE_SESSION},
    [RESOURCE_DISK_WRITES] = {"disk_writes", .quantity = &written, .if_zero = "let nothing be written",
                              .widest = RESOURCE_SCOPE_HOST},
    [RESOURCE_DISK_FREE] = {"disk_free", .quantity = &free_space, .if_zero = "stop nothing",
                            .narrowest = RESOURCE_SCOPE_SESSION, .widest = RESOURCE_SCOPE_HOST},
    [RESOURCE_MAX_WAIT] = {"max_wait", .quantity = &duration, .if_zero = "let nothing wait",
                           .narrowest = RESOURCE_SCOPE_SESSION, .widest = RESOURCE_SCOPE_HOST},
};

const char *resource_name(enum resource resource)
{
    return kinds[resource].name;
}

bool resource_fits(enum resource resource, enum resource_scope scope)
{
    return scope >= kinds[resource].narrowest && scope <= kinds[resource].widest;
}

int resource_check_scope(enum resource resource, enum resource_scope scope, struct error *error)
{
    static const char *const advice[] = {
        [RESOURCE_SCOPE_CALL] = "means nothing for a call; put it in resources.session or --session-limit",
        [RESOURCE_SCOPE_SESSION] =
            "means nothing for a session; put it in resources.call, a tool's \"resources\" or --limit",
        [RESOURCE_SCOPE_USER] = "cannot be set for a user, who takes processes, threads, spawn_rate, memory, "
                                "disk_writes, disk_free, on_limit and max_wait",
        [RESOURCE_SCOPE_HOST] = "cannot be set for the host, which takes processes, threads, spawn_rate, "
                                "memory, disk_writes, disk_free, on_limit and max_wait",
    };

    if (resource_fits(resource, scope))
        return 0;
    return error_set(error, -EINVAL, "\"%s\" %s", kinds[resource].name, advice[scope]);
}

int resource_check_form(enum resource resource, uint64_t value, enum resource_scope scope,
                        struct error *error)
{
    if (resource == RESOURCE_ON_LIMIT && value == ACTION_WAIT && scope == RESOURCE_SCOPE_CALL)
        return error_set(error, -EINVAL,
                         "\"on_limit\" of a call cannot be \"wait\", because only a limit that calls "
                         "share can make room; put it in resources.session or --session-limit");
    if (resource == RESOURCE_DISK_FREE && value < MEBIBYTE)
        return error_set(error, -EINVAL,
                         "\"disk_free\" under 1MiB would protect nothing; give it a unit, as in \"10GiB\" "
                         "or \"5%%\"");
    if (resource != RESOURCE_DISK_WRITES || value == RESOURCE_UNLIMITED ||
        (disk_writes_window_seconds(value) > 0) == (scope >= RESOURCE_SCOPE_USER))
        return 0;
    return error_set(error, -EINVAL, "\"disk_writes\" %s",
                     scope >= RESOURCE_SCOPE_USER
                         ? "of a user or the host needs a window, as in \"50GiB/hour\""
                         : "of a call or a session is a size with no window, as in \"2GiB\"");
}

bool resource_is_duration(enum resource resource)
{
    return kinds[resource].quantity == &duration;
}

void resources_list_names(uint32_t set, struct buffer *out)
{
    for (enum resource i = 0; i < RESOURCE_COUNT; i++)
        if (set & 1U << i)
            buffer_add_format(out, "%s%s", kinds[i].name, set >> i > 1 ? ", " : "");
}

int resource_find(const char *name, struct error *error)
{
    struct suggestion suggestion = {.word = name};

    for (int i = 0; i < RESOURCE_COUNT; i++)
        if (text_equal(name, kinds[i].name))
            return i;
    for (int i = 0; i < RESOURCE_COUNT; i++)
        suggestion_offer(&suggestion, kinds[i].name);
    return error_set(error, -EINVAL, "unknown key \"%.80s\"; the nearest known key is \"%s\"", name,
                     suggestion.nearest);
}

void resource_format(enum resource resource, uint64_t value, struct buffer *out)
{
    if (value == RESOURCE_UNLIMITED)
        buffer_add_text(out, "unlimited");
    else if (kinds[resource].quantity)
        kinds[resource].quantity->format(value, out);
    else
        buffer_add_text(out, action_names[value]);
}

static bool takes_action(enum resource resource, double action)
{
    return action == ACTION_KILL || action == kinds[resource].lenient ||
           (resource == RESOURCE_ON_LIMIT && action == ACTION_WAIT);
}

static int parse_action(enum resource resource, const char *text, uint64_t *value, struct error *error)
{
    for (enum resource_action action = 0; action < ARRAY_SIZE(action_names); action++) {
        if (takes_action(resource, action) && text_equal(text, action_names[action])) {
            *value = action;
            return 0;
        }
    }
    return error_set(error, -EINVAL, "\"%s\" must be \"kill\" or \"%s\"%s, not \"%.80s\"",
                     kinds[resource].name, action_names[kinds[resource].lenient],
                     takes_action(resource, ACTION_WAIT) ? ", or above a call \"wait\"" : "", text);
}

int resource_parse(enum resource resource, const char *text, uint64_t *value, struct error *error)
{
    const struct resource_kind *kind = &kinds[resource];
    uint64_t amount = RESOURCE_UNLIMITED;

    if (!kind->quantity)
        return parse_action(resource, text, value, error);

    int result = text_equal(text, "unlimited") ? 0 : kind->quantity->parse(text, &amount);

    if (result == -ERANGE)
        return error_set(error, -EINVAL, "\"%s\" of %.80s is too large; for no limit, write \"unlimited\"",
                         kind->name, text);
    if (result < 0)
        return error_set(error, -EINVAL, "\"%s\" must be %s, or \"unlimited\", not \"%.80s\"", kind->name,
                         kind->quantity->form, text);
    if (!amount && !kind->may_be_zero)
        return error_set(error, -EINVAL, "\"%s\" of %.80s would %s; for no limit, write \"unlimited\"",
                         kind->name, text, kind->if_zero ?: "let nothing run");
    *value = amount;
    return 0;
}

bool resources_equal(const struct resources *a, const struct resources *b)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (resources_has(a, resource) && a->value[resource] != b->value[resource])
            return false;
    }
    return a->given == b->given;
}

void resources_overlay(struct resources *base, const struct resources *over)
{
    for (enum resource i = 0; i < RESOURCE_COUNT; i++)
        if (resources_has(over, i))
            resources_set(base, i, over->value[i]);
}

static uint64_t stricter(enum resource resource, uint64_t one, uint64_t other)
{
    if (resource == RESOURCE_DISK_FREE && MAX(one, other) != RESOURCE_UNLIMITED)
        return disk_free_stricter(one, other);
    return MIN(one, other);
}

void resources_clamp(struct resources *base, const struct resources *ceiling)
{
    for (enum resource i = 0; i < RESOURCE_COUNT; i++)
        if (resources_has(ceiling, i))
            resources_set(
                base, i,
                stricter(i, resources_has(base, i) ? base->value[i] : RESOURCE_UNLIMITED, ceiling->value[i]));
}

struct resources resources_default_call(void)
{
    struct resources resources = {0};

    for (enum resource i = 0; i < RESOURCE_COUNT; i++)
        resources_set(&resources, i, kinds[i].quantity ? RESOURCE_UNLIMITED : ACTION_KILL);
    resources_set(&resources, RESOURCE_PROCESSES, CALL_PROCESSES);
    resources_set(&resources, RESOURCE_ON_RETURN, ACTION_KEEP);
    return resources;
}

struct resources resources_default_session(const struct host_capacity *machine)
{
    struct resources resources = resources_default_call();
    uint64_t memory = machine->memory / 4 * 3;

    resources_set(&resources, RESOURCE_PROCESSES, MIN(SESSION_PROCESSES, machine->pids_max / 2));
    resources_set(&resources, RESOURCE_THREADS, SESSION_THREADS);
    resources_set(&resources, RESOURCE_SHUTDOWN_GRACE, SHUTDOWN_GRACE_MS);
    resources_set(&resources, RESOURCE_MAX_WAIT, RESOURCE_DEFAULT_MAX_WAIT_MS);
    /* In whole mebibytes, because agents and people read this figure. */
    if (machine->memory != RESOURCE_UNLIMITED)
        resources_set(&resources, RESOURCE_MEMORY, memory > MEBIBYTE ? memory - memory % MEBIBYTE : memory);
    return resources;
}

static char *trim(char *text)
{
    size_t length = strlen(text);

    while (length && text[length - 1] == ' ')
        text[--length] = '\0';
    return text + strspn(text, " ");
}

int resources_parse_list(struct resources *resources, const char *list, struct error *error)
{
    CLEANUP(freep) char *copy = memory_copy(list);
    struct resources listed = {0};

    for (char *rest = copy; rest;) {
        char *text = strsep(&rest, ",");
        const char *name = trim(strsep(&text, "="));
        uint64_t value = 0;

        if (!text)
            return error_set(error, -EINVAL, "\"%.80s\" is not KEY=VALUE, as in processes=200,memory=2Gi",
                             name);

        int resource = resource_find(name, error);

        if (resource < 0 || resource_parse(resource, trim(text), &value, error) < 0)
            return -EINVAL;
        if (resources_has(&listed, resource))
            return error_set(error, -EINVAL, "\"%s\" is given twice", name);
        resources_set(&listed, resource, value);
    }
    resources_overlay(resources, &listed);
    return 0;
}

int resources_parse_option(struct resources *resources, const char *list, enum resource_scope scope,
                           struct error *error)
{
    int r = resources_parse_list(resources, list, error);

    for (enum resource i = 0; r == 0 && i < RESOURCE_COUNT; i++)
        if (resources_has(resources, i))
            r = resource_check_scope(i, scope, error)
                    ?: resource_check_form(i, resources->value[i], scope, error);
    return r;
}

bool resource_takes(enum resource resource, double number)
{
    const struct resource_kind *kind = &kinds[resource];

    if (!kind->quantity)
        return takes_action(resource, number);
    if (resource == RESOURCE_DISK_FREE && number >= 1 && number < 0x1p63)
        return number == floor(number) && disk_free_is_valid((uint64_t)number);
    return number == -1 ||
           (number >= !kind->may_be_zero && number <= (double)kind->quantity->max && number == floor(number));
}
