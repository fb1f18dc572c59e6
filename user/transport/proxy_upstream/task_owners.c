#include "transport/proxy_upstream/task_owners.h"

#include <errno.h>
#include <string.h>

#include "base/lru_cache.h"
#include "mcp/id.h"
#include "mcp/json_lenient.h"
#include "mcp/task_status.h"

#define TASK_METHODS "tasks/"

enum {
    MEMORY = 4 << 20,
};

struct tenure {
    struct lru_cache owners; /* by the task's id */
};

struct owner {
    const struct grant *grant;
};

struct tenure *tenure_new(void)
{
    struct tenure *tenure = memory_new(1, sizeof(*tenure));

    tenure->owners.size = MEMORY;
    return tenure;
}

void tenure_free(struct tenure *tenure)
{
    if (tenure)
        lru_cache_release(&tenure->owners);
    free(tenure);
}

static void hear_one(struct tenure *tenure, const struct grant *grant, struct json message)
{
    CLEANUP(buffer_release) struct buffer id = {0};
    struct task_status task_status;
    struct reply reply;

    if (!reply_read(message, &reply))
        return;
    reply_read_result(&reply);
    if (task_status_read_start(&reply, &task_status) && id_is_valid(task_status.id) &&
        lenient_text(task_status.id, &id) == 0)
        *(struct owner *)lru_cache_put(&tenure->owners, buffer_text(&id), sizeof(struct owner)) =
            (struct owner){grant};
}

void tenure_hear(struct tenure *tenure, const struct grant *grant, struct json message)
{
    if (!tenure || !message.length)
        return;
    if (!lenient_opens(message, '['))
        hear_one(tenure, grant, message);
    for (struct json item = {0}; lenient_opens(message, '[') && lenient_next(message, &item);)
        hear_one(tenure, grant, item);
}

static bool is_foreign(struct tenure *tenure, const struct grant *grant, struct json task)
{
    CLEANUP(buffer_release) struct buffer id = {0};

    /* A server may take a number for the id that has its digits. */
    if (json_string(task, &id) == -EINVAL)
        buffer_add(&id, task.start, task.length);

    const struct owner *owner = lru_cache_get(&tenure->owners, buffer_text(&id));

    return owner && owner->grant != grant;
}

static const char *check_one(struct tenure *tenure, const struct visit *visit, struct json message)
{
    static const char misspelt[] = "a key differs only by case from one that names a task; spell it exactly";
    static const char foreign[] = "the task is not known";
    CLEANUP(buffer_release) struct buffer method = {0};
    struct json params;
    struct json part;

    (void)json_member(message, "method", &part);
    (void)json_string(part, &method);
    (void)json_member(message, "params", &params);
    if (!visit->seat && json_string_is(part, TASK_METHODS "list"))
        return "tasks/list needs a session, or it would show the tasks of other grants";
    if (!visit->seat && json_string_is(part, "notifications/cancelled"))
        return "a cancellation in a batch needs a session, or it could name the request of another grant";
    if (strncmp(buffer_text(&method), TASK_METHODS, strlen(TASK_METHODS)) == 0) {
        if (json_member(params, "taskId", &part) < 0)
            return misspelt;
        return is_foreign(tenure, visit->grant, part) ? foreign : NULL;
    }
    if (!json_string_is(part, "subscriptions/listen"))
        return NULL;
    if (json_member(params, "notifications", &part) < 0 || json_member(part, "taskIds", &part) < 0)
        return misspelt;
    for (struct json task = {0}; json_type(part) == JSON_ARRAY && json_next_item(part, &task);) {
        if (is_foreign(tenure, visit->grant, task))
            return foreign;
    }
    return NULL;
}

const char *tenure_check(struct tenure *tenure, const struct visit *visit)
{
    const char *cause = NULL;

    if (!tenure)
        return NULL;
    if (!visit->seat && exchange_header(visit->exchange, "Last-Event-ID"))
        return "Last-Event-ID needs a session, or it could name the stream of another grant";
    if (!visit->is_batch)
        return check_one(tenure, visit, visit->value);
    for (struct json item = {0}; !cause && json_next_item(visit->value, &item);)
        cause = check_one(tenure, visit, item);
    return cause;
}
