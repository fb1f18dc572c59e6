#include "daemon/rules/breach.h"

#include "daemon/rules/advice.h"
#include "policy/disk_values.h"

static const struct {
    const char *before; /* the number */
    const char *after;
    const char *advice;
} wordings[] = {
    [LIMIT_PROCESSES] = {"limit of ", " processes", "Run fewer at once."},
    [LIMIT_THREADS] = {"limit of ", " threads", "Use fewer threads."},
    [LIMIT_MEMORY] = {"memory limit of ", "", "Work on less at a time."},
    [LIMIT_CPU_TIME] = {"cpu_time limit of ", "", "Do less work in one call."},
    [LIMIT_SPAWN_RATE] = {"spawn_rate limit of ", " new processes a second", "Start processes more slowly."},
    [LIMIT_UNREAPED] = {"limit of ", " processes plus 1,024 children that nobody waited for",
                        "Wait for each child that ends."},
    [LIMIT_CAPACITY] = {"limit on processes before the usual ", ", because the probe's tables are full",
                        "Try again when fewer are running."},
    [LIMIT_DISK_WRITES] = {"disk_writes limit of ", "", "Write less, and delete what is not needed."},
    [LIMIT_DISK_FREE] = {"disk_free floor of ", "", "Delete files on that file system to make room."},
    [LIMIT_TIMEOUT] = {"timeout of ", "", "Split the work into shorter calls."},
};

static const struct {
    const char *name;
    const char *reached;
    const char *blame;
} levels[] = {
    [BREACH_CALL] = {"call", "it reached its ", ""},
    [BREACH_SHARED] = {"shared", "overlapping calls reached their combined ", ", and this used the most"},
    [BREACH_SANDBOX] = {"sandbox", "the sandbox reached its ", ", and this used the most"},
    [BREACH_SESSION] = {"session", "the session reached its ", ", and this used the most"},
    [BREACH_USER] = {"user", "this user's sessions together reached their ", ", and this used the most"},
    [BREACH_HOST] = {"host", "the host reached its ", ", and this used the most"},
};

struct breach breach_make(int limit, enum breach_level level, const struct limits *limits)
{
    enum resource resource = limit == LIMIT_TIMEOUT     ? RESOURCE_TIMEOUT
                             : limit == LIMIT_DISK_FREE ? RESOURCE_DISK_FREE
                                                        : limit_resource(limit);

    return (struct breach){limit, level, resource, .max = limits_value(limits, resource)};
}

uint64_t breach_amount(const struct breach *breach)
{
    if (breach->limit == LIMIT_DISK_FREE)
        return breach->floor_bytes;
    return breach->limit == LIMIT_DISK_WRITES ? disk_value_bytes(breach->max) : breach->max;
}

const char *breach_level_name(enum breach_level level)
{
    return levels[level].name;
}

static void add_limit(const struct breach *breach, struct buffer *text)
{
    buffer_add_text(text, levels[breach->level].reached);
    if (breach->limit == LIMIT_CAPACITY && breach->max == RESOURCE_UNLIMITED) {
        buffer_add_format(text, "limit on processes%s", wordings[LIMIT_CAPACITY].after);
        return;
    }
    buffer_add_text(text, breach->resource == RESOURCE_REPLY_TIMEOUT ? "reply_timeout of "
                                                                     : wordings[breach->limit].before);
    resource_format(breach->resource, breach->max, text);
    buffer_add_text(text, wordings[breach->limit].after);
}

char *breach_stop_text(const struct breach *breach, const char *what, struct culprit culprit)
{
    struct buffer text = {0};

    buffer_add_format(&text, "forkfence: stopped %s: ", what);
    add_limit(breach, &text);
    if (breach->limit != LIMIT_CPU_TIME && breach->limit != LIMIT_TIMEOUT &&
        breach->limit != LIMIT_DISK_WRITES && breach->limit != LIMIT_DISK_FREE)
        buffer_add_text(&text, levels[breach->level].blame);
    if (culprit.line && *culprit.line)
        buffer_add_format(&text, " (%s: %s)", culprit.used_most ? "most by" : "last", culprit.line);
    buffer_add_text(&text, ". ");
    if (*culprit.file)
        buffer_add_format(&text, "The file that grew most is %s. ", culprit.file);
    if (!advice_add(breach, &culprit, &text))
        buffer_add_text(&text, wordings[breach->limit].advice);
    return buffer_take(&text);
}

char *breach_overdue_text(const struct breach *breach, const char *what)
{
    struct buffer text = {0};

    buffer_add_format(&text, "forkfence: stopped waiting for %s: ", what);
    add_limit(breach, &text);
    buffer_add_text(&text,
                    ". The server's own work was not stopped and may have taken effect, so check before "
                    "you repeat the call.");
    return buffer_take(&text);
}

char *breach_refusal_text(const struct breach *breach, const char *what)
{
    struct buffer text = {0};

    buffer_add_format(&text, "forkfence: refused some of what %s tried to start: ", what);
    add_limit(breach, &text);
    buffer_add_format(&text, ". %s", wordings[breach->limit].advice);
    return buffer_take(&text);
}

char *breach_observed_text(const struct breach *breach, const char *what)
{
    struct buffer text = {0};

    buffer_add_format(&text, "forkfence: did not stop %s, because the limit is only observed: ", what);
    add_limit(breach, &text);
    buffer_add_text(&text, ".");
    return buffer_take(&text);
}
