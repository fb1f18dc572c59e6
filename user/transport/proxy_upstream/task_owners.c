#include "transport/proxy_upstream/task_owners.h"

#include <errno.h>
#include <string.h>

#include "base/lru_cache.h"
#include "mcp/id.h"
#include "mcp/json_lenient.h"
#include "mcp/task_status.h"

#define TASK_METHODS "tasks/"

enum {
    CACHE_BYTES = 4 << 20,
};

struct task_owners {
    struct lru_cache by_task_id;
};

struct task_owner {
    const struct grant *grant;
};

struct task_owners *task_owners_new(void)
{
    struct task_owners *owners = memory_new(1, sizeof(*owners));

    owners->by_task_id.size = CACHE_BYTES;
    return owners;
}

void task_owners_free(struct task_owners *owners)
{
    if (owners)
        lru_cache_release(&owners->by_task_id);
    free(owners);
}

static void observe_one(struct task_owners *owners, const struct grant *grant, struct json message)
{
    CLEANUP(buffer_release) struct buffer id = {0};
    struct task_status task_status;
    struct reply reply;

    if (!reply_read(message, &reply))
        return;
    reply_read_result(&reply);
    if (task_status_read_start(&reply, &task_status) && id_is_valid(task_status.id) &&
        lenient_text(task_status.id, &id) == 0)
        *(struct task_owner *)lru_cache_put(&owners->by_task_id, buffer_text(&id),
                                            sizeof(struct task_owner)) = (struct task_owner){grant};
}

void task_owners_observe(struct task_owners *owners, const struct grant *grant, struct json message)
{
    if (!owners || !message.length)
        return;
    if (!lenient_opens(message, '['))
        observe_one(owners, grant, message);
    for (struct json item = {0}; lenient_opens(message, '[') && lenient_next(message, &item);)
        observe_one(owners, grant, item);
}

static bool is_foreign(struct task_owners *owners, const struct grant *grant, struct json task)
{
    CLEANUP(buffer_release) struct buffer id = {0};

    /* A server may take a number for the id that has its digits. */
    if (json_string(task, &id) == -EINVAL)
        buffer_add(&id, task.start, task.length);

    const struct task_owner *owner = lru_cache_get(&owners->by_task_id, buffer_text(&id));

    return owner && owner->grant != grant;
}

static const char *check_one(struct task_owners *owners, const struct http_request *request,
                             struct json message)
{
    static const char misspelt[] = "a key differs only by case from one that names a task; spell it exactly";
    static const char foreign[] = "the task is not known";
    CLEANUP(buffer_release) struct buffer method = {0};
    struct json params;
    struct json part;

    (void)json_member(message, "method", &part);
    (void)json_string(part, &method);
    (void)json_member(message, "params", &params);
    if (!request->mcp_session && json_string_is(part, TASK_METHODS "list"))
        return "tasks/list needs a session, or it would show the tasks of other grants";
    if (!request->mcp_session && json_string_is(part, "notifications/cancelled"))
        return "a cancellation in a batch needs a session, or it could name the request of another grant";
    if (strncmp(buffer_text(&method), TASK_METHODS, strlen(TASK_METHODS)) == 0) {
        if (json_member(params, "taskId", &part) < 0)
            return misspelt;
        return is_foreign(owners, request->grant, part) ? foreign : NULL;
    }
    if (!json_string_is(part, "subscriptions/listen"))
        return NULL;
    if (json_member(params, "notifications", &part) < 0 || json_member(part, "taskIds", &part) < 0)
        return misspelt;
    for (struct json task = {0}; json_type(part) == JSON_ARRAY && json_next_item(part, &task);) {
        if (is_foreign(owners, request->grant, task))
            return foreign;
    }
    return NULL;
}

const char *task_owners_check(struct task_owners *owners, const struct http_request *request)
{
    const char *cause = NULL;

    if (!owners)
        return NULL;
    if (!request->mcp_session && exchange_header(request->exchange, "Last-Event-ID"))
        return "Last-Event-ID needs a session, or it could name the stream of another grant";
    if (!request->is_batch)
        return check_one(owners, request, request->value);
    for (struct json item = {0}; !cause && json_next_item(request->value, &item);)
        cause = check_one(owners, request, item);
    return cause;
}
