#include "gate/sandboxes/destroy.h"

#include "base/clock.h"
#include "base/text.h"
#include "gate/sandboxes/call_effects.h"
#include "sandbox/destroy_call.h"

struct pending_destroy {
    TAILQ_ENTRY(pending_destroy) entry;
    struct host_policy *ceiling; /* NULL unless `kind` belongs to the ceiling */
    const struct sandbox_kind *kind;
    char *id;
    char *params;
    struct buffer request; /* the key of its id */
    int64_t began;
};

void destroy_calls_begin(struct destroy_calls *destroys, const struct destroy_order *order)
{
    const struct sandbox_kind *kind =
        policy_stack_find_kind(gate_client_stack(destroys->client), order->kind ?: "", order->ceiling);

    /* The ceiling may have been reloaded since the gate asked. */
    if (!order->id || !kind || !kind->destroy.tool)
        return;

    struct pending_destroy *destroy = memory_new(1, sizeof(*destroy));
    const struct pending_destroy *twin;

    *destroy = (struct pending_destroy){
        .ceiling = host_policy_hold(order->ceiling ? destroys->client->calls->ceiling : NULL),
        .kind = kind,
        .id = memory_copy(order->id),
        .params = destroy_call_params(kind, order->id, order->numeric),
        .began = clock_monotonic(),
    };
    /* One call serves the ceiling and the user's policy. */
    TAILQ_FOREACH(twin, &destroys->list, entry) {
        if (text_equal(twin->params, destroy->params))
            break;
    }
    if (twin)
        buffer_add(&destroy->request, twin->request.data, twin->request.length);
    else
        own_requests_destroy(destroys->own_requests, destroy->params, &destroy->request);
    TAILQ_INSERT_TAIL(&destroys->list, destroy, entry);
}

/* The other policy may track the same sandbox with a later deadline, so its entry is removed too. */
static void report_gone(struct destroy_calls *destroys, const struct pending_destroy *destroy)
{
    CLEANUP(buffer_release) struct buffer arguments = {0};

    sandbox_add_arguments(destroy->kind, destroy->id, false, &arguments);

    struct sandbox_effects *others = sandbox_effects_find(destroys->client, 0, destroy->kind->destroy.tool,
                                                          (struct json){arguments.data, arguments.length});

    sandbox_report_gone(destroys->client, destroy->kind, destroy->ceiling, destroy->id, NULL);
    for (size_t i = 0; others && i < others->count; i++) {
        const struct sandbox_effect *other = &others->items[i];

        if (other->id && other->kind != destroy->kind)
            sandbox_report_gone(destroys->client, other->kind, other->ceiling, other->id, NULL);
    }
    sandbox_effects_free(others);
}

static void report_failure(struct destroy_calls *destroys, const struct pending_destroy *destroy,
                           const char *failure)
{
    struct sandbox_message failed = {
        .what = "failed",
        .kind = destroy->kind->name,
        .ceiling = destroy->ceiling,
        .id = destroy->id,
        .error = failure,
    };

    log_notice("%s did not destroy the sandbox %s, which is overdue and will be tried again: %s",
               destroy->kind->destroy.tool, destroy->id, failure);
    sandbox_report(destroys->client, &failed);
}

/* `failure` is NULL if the sandbox is gone. */
static void finish(struct destroy_calls *destroys, struct pending_destroy *destroy, const char *failure)
{
    if (failure)
        report_failure(destroys, destroy, failure);
    else
        report_gone(destroys, destroy);
    TAILQ_REMOVE(&destroys->list, destroy, entry);
    host_policy_drop(destroy->ceiling);
    buffer_release(&destroy->request);
    free(destroy->params);
    free(destroy->id);
    free(destroy);
}

bool destroy_calls_see_reply(struct destroy_calls *destroys, const struct reply *reply)
{
    bool found = false;

    TAILQ_FOREACH_SAFE(destroy, &destroys->list, entry) {
        if (!own_requests_key_is(&destroy->request, reply->id))
            continue;

        CLEANUP(freep) char *failure = destroy_call_failure(reply, destroy->kind->gone_if);

        finish(destroys, destroy, failure);
        found = true;
    }
    return found;
}

void destroy_calls_expire(struct destroy_calls *destroys, int64_t timeout_ms)
{
    TAILQ_FOREACH_SAFE(destroy, &destroys->list, entry) {
        if (clock_monotonic() - destroy->began >= timeout_ms)
            finish(destroys, destroy, "the server did not answer");
    }
}
