#include "gate/link/pending.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    START_TIMEOUT_MS = 60000, /* loading the probe is slow under emulation */
    CLOSE_TIMEOUT_MS = 10000,
};

/* The ops that the daemon answers. Any other message is kept only until it is sent. */
static const struct pending_request_kind {
    const char *op;
    const char *answer;
    int64_t least_wait_ms; /* even if the gate's own wait is shorter */
} kinds[] = {
    {"admit", "verdict", 0},
    {"end", "fate", 0},
    {"hold", "held", 0},
    {"withdraw", "withdrawn", 0},
    {"sandbox", "noted", 0},
    {"due", "orders", 0},
    {"leave", "left", 0},
    {"share", "shared", START_TIMEOUT_MS},
    {"ready", "ready", 0},
    {"open", "opened", START_TIMEOUT_MS},
    {"enrol", "enrolled", START_TIMEOUT_MS},
    {"seize", "seized", START_TIMEOUT_MS},
    {"remote", "enrolled", START_TIMEOUT_MS},
    {"close", "closed", CLOSE_TIMEOUT_MS},
};

void answer_ignore(void *context, int64_t number, const cJSON *answer)
{
    (void)context, (void)number, (void)answer;
}

static struct pending_request_kind find_kind(const char *op)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (text_equal(kinds[i].op, op))
            return kinds[i];
    }
    return (struct pending_request_kind){.op = op};
}

struct pending_request *pending_request_new(cJSON *message, int64_t wait_ms, answer_callback *callback,
                                            void *context)
{
    struct pending_request_kind kind = find_kind(fields_text(message, "op"));
    struct pending_request *request = memory_new(1, sizeof(*request));

    *request = (struct pending_request){
        .message = message,
        .op = kind.op,
        .answer = kind.answer,
        .number = fields_integer(message, "n", 0),
        .deadline = clock_monotonic() + MAX(wait_ms, kind.least_wait_ms),
        .callback = callback,
        .context = context,
    };
    return request;
}

void pending_request_free(struct pending_request *request)
{
    cJSON_Delete(request->message);
    free(request);
}

bool pending_request_is(const struct pending_request *request, const char *op)
{
    return text_equal(request->op, op);
}

void pending_request_send(struct pending_request *request, struct channel *channel, int fd)
{
    if (request->sent && pending_request_is(request, "admit") && !fields_flag(request->message, "again"))
        fields_add_flag(request->message, "again", true);
    request->sent = true;

    cJSON *reference = cJSON_CreateObjectReference(request->message->child);

    if (fd < 0)
        channel_send(channel, reference);
    else
        channel_send_fd(channel, reference, fd);
}

void pending_request_withdraw(struct pending_request *request)
{
    CLEANUP(cJSON_Deletep) cJSON *admit = request->message;
    const char *request_id = fields_text(admit, "request_id");

    request->op = "deny";
    request->answer = NULL;
    request->message = fields_new(request->op);
    fields_add_integer(request->message, "n", request->number);
    if (request_id)
        fields_add_text(request->message, "request_id", request_id);
    fields_add_integer(request->message, "party", fields_integer(admit, "party", 0));
    fields_add_text(request->message, "grant", fields_text(admit, "grant"));
    fields_add_text(request->message, "tool", fields_text(admit, "tool"));
    fields_add_text(request->message, "rule", RULE_UNAVAILABLE);
    fields_add_flag(request->message, "waited", fields_flag(admit, "waited"));
}
