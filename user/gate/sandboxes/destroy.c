#include "gate/sandboxes/destroy.h"

#include "base/clock.h"
#include "base/text.h"
#include "gate/sandboxes/call_effects.h"

struct errand {
    TAILQ_ENTRY(errand) entry;
    struct host_policy *ceiling; /* if the kind is its */
    const struct sandbox_kind *kind;
    char *id;
    char *params;
    struct buffer request; /* the key of its id */
    int64_t began;
};

void errands_begin(struct errands *errands, const cJSON *order)
{
    struct host_policy *ceiling = fields_flag(order, "ceiling") ? errands->party->calls->ceiling : NULL;
    const struct sandbox_kind *kind = policy_find_sandbox(ceiling ? ceiling->policy : errands->party->policy,
                                                          fields_text(order, "kind") ?: "");
    const char *id = fields_text(order, "id");

    /* The ceiling may have been reloaded since the gate asked. */
    if (!id || !kind || !kind->destroy.tool || fields_flag(order, "ceiling") != (ceiling != NULL))
        return;

    struct errand *errand = memory_new(1, sizeof(*errand));
    const struct errand *twin;

    *errand = (struct errand){
        .ceiling = host_policy_hold(ceiling),
        .kind = kind,
        .id = memory_copy(id),
        .params = stake_destroy_params(kind, id, fields_flag(order, "numeric")),
        .began = clock_monotonic(),
    };
    /* One call serves the ceiling and the user's policy. */
    TAILQ_FOREACH(twin, &errands->list, entry) {
        if (text_equal(twin->params, errand->params))
            break;
    }
    if (twin)
        buffer_add(&errand->request, twin->request.data, twin->request.length);
    else
        voice_ask(errands->voice, "tools/call", errand->params, &errand->request);
    TAILQ_INSERT_TAIL(&errands->list, errand, entry);
}

/* The other policy may list the same sandbox, with a later time. */
static void report_gone(struct errands *errands, const struct errand *errand)
{
    CLEANUP(buffer_release) struct buffer arguments = {0};

    sandbox_add_arguments(errand->kind, errand->id, false, &arguments);

    struct stakes *others = stakes_find(errands->party, 0, errand->kind->destroy.tool,
                                        (struct json){arguments.data, arguments.length});

    stake_report(errands->party, stake_describe(errand->kind, errand->ceiling), "gone", errand->id);
    for (size_t i = 0; others && i < others->count; i++) {
        const struct stake *other = &others->items[i];

        if (other->id && other->kind != errand->kind)
            stake_report(errands->party, stake_describe(other->kind, other->ceiling), "gone", other->id);
    }
    stakes_free(others);
}

static void report_failure(struct errands *errands, const struct errand *errand, const char *failure)
{
    cJSON *message = stake_describe(errand->kind, errand->ceiling);

    log_notice("%s did not destroy the sandbox %s, which is overdue and will be tried again: %s",
               errand->kind->destroy.tool, errand->id, failure);
    fields_add_text(message, "error", failure);
    stake_report(errands->party, message, "failed", errand->id);
}

/* `failure` is NULL if the sandbox is gone. */
static void finish(struct errands *errands, struct errand *errand, const char *failure)
{
    if (failure)
        report_failure(errands, errand, failure);
    else
        report_gone(errands, errand);
    TAILQ_REMOVE(&errands->list, errand, entry);
    host_policy_drop(errand->ceiling);
    buffer_release(&errand->request);
    free(errand->params);
    free(errand->id);
    free(errand);
}

bool errands_see_reply(struct errands *errands, const struct reply *reply)
{
    bool found = false;

    TAILQ_FOREACH_SAFE(errand, &errands->list, entry) {
        if (!voice_key_is(&errand->request, reply->id))
            continue;

        CLEANUP(sandbox_reply_release) struct sandbox_reply report;
        struct reply read = *reply;

        reply_read_result(&read);
        sandbox_reply_read(&read, NULL, &report);
        finish(errands, errand,
               sandbox_reply_shows_gone(&report, errand->kind->gone_if) ? NULL : sandbox_reply_excerpt(&report));
        found = true;
    }
    return found;
}

void errands_expire(struct errands *errands, int64_t timeout_ms)
{
    TAILQ_FOREACH_SAFE(errand, &errands->list, entry) {
        if (clock_monotonic() - errand->began >= timeout_ms)
            finish(errands, errand, "the server did not answer");
    }
}
