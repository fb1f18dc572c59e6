#include "gate/sandboxes/destroy.h"

#include "base/clock.h"
#include "base/text.h"
#include "gate/sandboxes/call_effects.h"

struct destroy_call {
    TAILQ_ENTRY(destroy_call) entry;
    struct host_policy *ceiling; /* if the kind is its */
    const struct sandbox_kind *kind;
    char *id;
    char *params;
    struct buffer request; /* the key of its id */
    int64_t began;
};

void destroy_calls_begin(struct destroy_calls *destroy_calls, const cJSON *order)
{
    struct host_policy *ceiling =
        fields_flag(order, "ceiling") ? destroy_calls->client->calls->ceiling : NULL;
    const struct sandbox_kind *kind = policy_find_sandbox(
        ceiling ? ceiling->policy : destroy_calls->client->policy, fields_text(order, "kind") ?: "");
    const char *id = fields_text(order, "id");

    /* The ceiling may have been reloaded since the gate asked. */
    if (!id || !kind || !kind->destroy.tool || fields_flag(order, "ceiling") != (ceiling != NULL))
        return;

    struct destroy_call *destroy_call = memory_new(1, sizeof(*destroy_call));
    const struct destroy_call *twin;

    *destroy_call = (struct destroy_call){
        .ceiling = host_policy_hold(ceiling),
        .kind = kind,
        .id = memory_copy(id),
        .params = sandbox_effect_destroy_params(kind, id, fields_flag(order, "numeric")),
        .began = clock_monotonic(),
    };
    /* One call serves the ceiling and the user's policy. */
    TAILQ_FOREACH(twin, &destroy_calls->list, entry) {
        if (text_equal(twin->params, destroy_call->params))
            break;
    }
    if (twin)
        buffer_add(&destroy_call->request, twin->request.data, twin->request.length);
    else
        own_requests_ask(destroy_calls->own_requests, "tools/call", destroy_call->params,
                         &destroy_call->request);
    TAILQ_INSERT_TAIL(&destroy_calls->list, destroy_call, entry);
}

/* The other policy may list the same sandbox, with a later time. */
static void report_gone(struct destroy_calls *destroy_calls, const struct destroy_call *destroy_call)
{
    CLEANUP(buffer_release) struct buffer arguments = {0};

    sandbox_add_arguments(destroy_call->kind, destroy_call->id, false, &arguments);

    struct effects *others = sandbox_effects_find(destroy_calls->client, 0, destroy_call->kind->destroy.tool,
                                                  (struct json){arguments.data, arguments.length});

    sandbox_effect_report(destroy_calls->client,
                          sandbox_effect_describe(destroy_call->kind, destroy_call->ceiling), "gone",
                          destroy_call->id);
    for (size_t i = 0; others && i < others->count; i++) {
        const struct effect *other = &others->items[i];

        if (other->id && other->kind != destroy_call->kind)
            sandbox_effect_report(destroy_calls->client, sandbox_effect_describe(other->kind, other->ceiling),
                                  "gone", other->id);
    }
    sandbox_effects_free(others);
}

static void report_failure(struct destroy_calls *destroy_calls, const struct destroy_call *destroy_call,
                           const char *failure)
{
    cJSON *message = sandbox_effect_describe(destroy_call->kind, destroy_call->ceiling);

    log_notice("%s did not destroy the sandbox %s, which is overdue and will be tried again: %s",
               destroy_call->kind->destroy.tool, destroy_call->id, failure);
    fields_add_text(message, "error", failure);
    sandbox_effect_report(destroy_calls->client, message, "failed", destroy_call->id);
}

/* `failure` is NULL if the sandbox is gone. */
static void finish(struct destroy_calls *destroy_calls, struct destroy_call *destroy_call,
                   const char *failure)
{
    if (failure)
        report_failure(destroy_calls, destroy_call, failure);
    else
        report_gone(destroy_calls, destroy_call);
    TAILQ_REMOVE(&destroy_calls->list, destroy_call, entry);
    host_policy_drop(destroy_call->ceiling);
    buffer_release(&destroy_call->request);
    free(destroy_call->params);
    free(destroy_call->id);
    free(destroy_call);
}

bool destroy_calls_see_reply(struct destroy_calls *destroy_calls, const struct reply *reply)
{
    bool found = false;

    TAILQ_FOREACH_SAFE(destroy_call, &destroy_calls->list, entry) {
        if (!own_requests_key_is(&destroy_call->request, reply->id))
            continue;

        CLEANUP(sandbox_reply_release) struct sandbox_reply report;
        struct reply read = *reply;

        reply_read_result(&read);
        sandbox_reply_read(&read, NULL, &report);
        finish(destroy_calls, destroy_call,
               sandbox_reply_shows_gone(&report, destroy_call->kind->gone_if)
                   ? NULL
                   : sandbox_reply_excerpt(&report));
        found = true;
    }
    return found;
}

void destroy_calls_expire(struct destroy_calls *destroy_calls, int64_t timeout_ms)
{
    TAILQ_FOREACH_SAFE(destroy_call, &destroy_calls->list, entry) {
        if (clock_monotonic() - destroy_call->began >= timeout_ms)
            finish(destroy_calls, destroy_call, "the server did not answer");
    }
}
