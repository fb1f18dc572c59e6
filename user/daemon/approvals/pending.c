#include "daemon/approvals/pending.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/core/client.h"
#include "daemon/report/audit_events.h"
#include "protocol/approval.h"

enum {
    MAX_CALLS = 1024, /* for one user, as is the next */
    MAX_BYTES = 4 << 20,
};

struct approval {
    TAILQ_ENTRY(approval) link;
    struct connection *gate;
    int64_t number;
    char id[CALL_ID_SIZE];
    char *grant;
    char *tool;
    char *rule;
    char *arguments;
    bool truncated;
    size_t size;
    int64_t since;
    int64_t deadline;
};

static void approval_free(struct approval *approval)
{
    TAILQ_REMOVE(&approval->gate->daemon->approvals, approval, link);
    free(approval->grant);
    free(approval->tool);
    free(approval->rule);
    free(approval->arguments);
    free(approval);
}

static cJSON *describe(const struct approval *approval)
{
    const struct session *session = approval->gate->session;
    cJSON *description = fields_new("approval");
    int64_t now = clock_monotonic();

    fields_add_text(description, "id", approval->id);
    fields_add_text(description, "session", session->id);
    fields_add_text(description, "name", session->name);
    fields_add_text(description, "grant", approval->grant);
    fields_add_integer(description, "uid", session->uid);
    fields_add_text(description, "tool", approval->tool);
    fields_add_text(description, "rule", approval->rule);
    fields_add_integer(description, "waited_ms", now - approval->since);
    fields_add_integer(description, "remaining_ms", approval->deadline > now ? approval->deadline - now : 0);
    fields_add_flag(description, "truncated", approval->truncated);
    fields_add_text(description, "arguments", approval->arguments);
    return description;
}

static bool is_visible(const struct approval *approval, const struct connection *viewer)
{
    const struct session *session = approval->gate->session;

    return session && session->phase == SESSION_OPEN && approval->deadline > clock_monotonic() &&
           (viewer->is_approver || connection_owns(viewer, session));
}

void approval_list(const struct connection *viewer, cJSON *descriptions)
{
    const struct approval *approval;

    TAILQ_FOREACH(approval, &viewer->daemon->approvals, link) {
        if (is_visible(approval, viewer))
            cJSON_AddItemToArray(descriptions, describe(approval));
    }
}

size_t approval_count(const struct daemon *daemon)
{
    const struct approval *approval;
    size_t count = 0;

    TAILQ_FOREACH(approval, &daemon->approvals, link)
        count++;
    return count;
}

bool approval_is_open_to(const struct connection *decider)
{
    return !decider->daemon->approvers.name || decider->is_approver || decider->credentials.uid == 0;
}

static void send_ruling(const struct approval *approval, bool allow, const char *reason)
{
    cJSON *ruling = fields_new("ruling");

    fields_add_integer(ruling, "n", approval->number);
    fields_add_flag(ruling, "allow", allow);
    fields_add_text(ruling, "reason", reason);
    channel_send(approval->gate->channel, ruling);
}

int approval_decide(const struct connection *decider, const char *id, bool allow, const char *reason,
                    struct error *error)
{
    struct daemon *daemon = decider->daemon;
    struct approval *approval;

    TAILQ_FOREACH(approval, &daemon->approvals, link) {
        if (text_equal(approval->id, id) && is_visible(approval, decider))
            break;
    }
    if (!approval)
        return error_set(error, -ENOENT, "no such call awaits approval");
    if (connection_is_fenced(decider))
        return error_set(error, -EPERM,
                         "a fenced process may not approve or deny; run this outside the fence");
    if (allow && !approval_is_open_to(decider))
        return error_set(error, -EPERM, "only root and members of the group %s may approve calls here",
                         daemon->approvers.name);
    if (reason && strlen(reason) > APPROVAL_MAX_REASON)
        return error_set(error, -E2BIG, "a reason may have at most %d bytes", APPROVAL_MAX_REASON);
    record_approval(approval->gate->session, approval->number, allow ? "approved" : "denied",
                    &decider->credentials, reason);
    audit_flush(daemon->audit);
    send_ruling(approval, allow, reason);
    approval_free(approval);
    return 0;
}

static bool has_room(const struct connection *gate, size_t size)
{
    const struct approval *approval;
    size_t count = 0;

    TAILQ_FOREACH(approval, &gate->daemon->approvals, link) {
        if (approval->gate->credentials.uid == gate->credentials.uid) {
            count++;
            size += approval->size;
        }
    }
    return count < MAX_CALLS && size <= MAX_BYTES;
}

static void drop(struct connection *gate, int64_t number)
{
    TAILQ_FOREACH_SAFE(approval, &gate->daemon->approvals, link) {
        if (approval->gate == gate && approval->number == number)
            approval_free(approval);
    }
}

/* NULL if the user has too many. */
static struct approval *approval_new(struct connection *gate, const cJSON *message)
{
    const char *arguments = fields_text(message, "arguments") ?: "{}";
    const char *tool = fields_text(message, "tool");
    const char *rule = fields_text(message, "rule") ?: "";
    size_t size = strlen(arguments) + strlen(tool) + strlen(rule);
    int64_t since = clock_monotonic() - fields_integer(message, "waited_ms", 0);

    if (!has_room(gate, size))
        return NULL;

    struct approval *approval = memory_new(1, sizeof(*approval));

    *approval = (struct approval){
        .gate = gate,
        .number = fields_integer(message, "n", 0),
        .grant = memory_copy(client_grant(gate->session)),
        .tool = memory_copy(tool),
        .rule = memory_copy(rule),
        .arguments = memory_copy(arguments),
        .truncated = fields_flag(message, "truncated"),
        .size = size,
        .since = since,
        .deadline = since + fields_integer(message, "timeout_ms", 0),
    };
    call_format_id(gate->session, approval->number, approval->id);
    TAILQ_INSERT_TAIL(&gate->daemon->approvals, approval, link);
    return approval;
}

int approval_hold(struct connection *gate, const cJSON *message, struct error *error)
{
    int64_t number = fields_integer(message, "n", 0);
    const char *request_id = fields_text(message, "request_id");

    /* A cut through a character adds a few bytes. More would spoil other users' listings. */
    if (strlen(fields_text(message, "arguments") ?: "") > APPROVAL_MAX_ARGUMENTS + sizeof(uint64_t))
        return error_set(error, -E2BIG, "a held call shows at most %d bytes", APPROVAL_MAX_ARGUMENTS);
    drop(gate, number);

    cJSON *answer = fields_new("held");
    const struct approval *approval = approval_new(gate, message);

    fields_add_integer(answer, "n", number);
    if (!approval) {
        record_call_start(gate->session, number, request_id, fields_text(message, "tool"), "capacity");
        fields_add_text(answer, "reason", "too many of this user's calls await approval. Try again later.");
    } else if (!fields_flag(message, "waited")) {
        cJSON *description = describe(approval);

        record_call_hold(gate->session, number, request_id, approval->tool, approval->rule);
        notifier_announce(gate->daemon->notifier, description);
        fields_add(answer, "approval", description);
    }
    channel_send(gate->channel, answer);
    return 0;
}

int approval_withdraw(struct connection *gate, const cJSON *message, struct error *error)
{
    int64_t number = fields_integer(message, "n", 0);
    bool timed_out = text_equal(fields_text(message, "outcome") ?: "", "timeout");
    cJSON *answer = fields_new("withdrawn");

    (void)error;
    drop(gate, number);
    /* Even for a call that only an earlier daemon knew. */
    if (gate->session)
        record_approval(gate->session, number, timed_out ? "timeout" : "cancelled", NULL, NULL);
    fields_add_integer(answer, "n", number);
    channel_send(gate->channel, answer);
    return 0;
}

void approval_forget(struct connection *gate)
{
    TAILQ_FOREACH_SAFE(approval, &gate->daemon->approvals, link) {
        if (approval->gate != gate)
            continue;
        if (gate->session)
            record_approval(gate->session, approval->number, "cancelled", NULL, NULL);
        approval_free(approval);
    }
}
