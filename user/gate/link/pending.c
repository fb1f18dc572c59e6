#include "gate/link/pending.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    START_TIMEOUT_MS = 60000, /* loading the probe is slow under emulation */
    CLOSE_TIMEOUT_MS = 10000,
};

/* The ops that the daemon answers. Any other message is kept only until it is sent. */
static const struct question_kind {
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

void question_ignore(void *context, int64_t number, const cJSON *answer)
{
    (void)context, (void)number, (void)answer;
}

static struct question_kind find_kind(const char *op)
{
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (text_equal(kinds[i].op, op))
            return kinds[i];
    }
    return (struct question_kind){.op = op};
}

struct question *question_new(cJSON *message, int64_t wait_ms, question_callback *callback, void *context)
{
    struct question_kind kind = find_kind(fields_text(message, "op"));
    struct question *question = memory_new(1, sizeof(*question));

    *question = (struct question){
        .message = message,
        .op = kind.op,
        .answer = kind.answer,
        .number = fields_integer(message, "n", 0),
        .deadline = clock_monotonic() + MAX(wait_ms, kind.least_wait_ms),
        .callback = callback,
        .context = context,
    };
    return question;
}

void question_free(struct question *question)
{
    cJSON_Delete(question->message);
    free(question);
}

bool question_is(const struct question *question, const char *op)
{
    return text_equal(question->op, op);
}

void question_send(struct question *question, struct channel *channel, int fd)
{
    if (question->sent && question_is(question, "admit") && !fields_flag(question->message, "again"))
        fields_add_flag(question->message, "again", true);
    question->sent = true;

    cJSON *reference = cJSON_CreateObjectReference(question->message->child);

    if (fd < 0)
        channel_send(channel, reference);
    else
        channel_send_fd(channel, reference, fd);
}

void question_withdraw(struct question *question)
{
    CLEANUP(cJSON_Deletep) cJSON *admit = question->message;
    const char *request_id = fields_text(admit, "request_id");

    question->op = "deny";
    question->answer = NULL;
    question->message = fields_new(question->op);
    fields_add_integer(question->message, "n", question->number);
    if (request_id)
        fields_add_text(question->message, "request_id", request_id);
    fields_add_integer(question->message, "party", fields_integer(admit, "party", 0));
    fields_add_text(question->message, "grant", fields_text(admit, "grant"));
    fields_add_text(question->message, "tool", fields_text(admit, "tool"));
    fields_add_text(question->message, "rule", RULE_UNAVAILABLE);
    fields_add_flag(question->message, "waited", fields_flag(admit, "waited"));
}
