/* Calls that await approval. Their gates keep them too, and repeat them to the next daemon. */
#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/approvals/approvers.h"
#include "daemon/conn/call_check.h"
#include "daemon/conn/session_log.h"
#include "protocol/approval.h"

enum {
    MAX_CALLS = 1024, /* for one user, as is the next */
    MAX_BYTES = 4 << 20,
    MAX_LISTING_BYTES = 12 << 20, /* a channel closes once much more is unsent */
};

struct approval {
    TAILQ_ENTRY(approval) link;
    struct connection *gate;
    uid_t uid; /* of its session, which is not that of a rule gate */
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

struct approvals {
    TAILQ_HEAD(, approval) held; /* oldest first */
    struct approvers approvers;
};

extern struct feature approvals_feature;

static struct approvals *approvals_of(const struct daemon *daemon)
{
    return FEATURE_DATA(daemon, approvals_feature);
}

/* `decider` and `reason` may be NULL. */
static void log_outcome(const struct session *session, int64_t number, const char *outcome,
                        const struct credentials *decider, const char *reason)
{
    cJSON *record = session_log_begin(session, "approval");
    char id[CALL_ID_SIZE];

    if (!record)
        return;
    call_format_id(session, number, id);
    fields_add_text(record, "call", id);
    fields_add_text(record, "outcome", outcome);
    fields_add(record, "uid", decider ? cJSON_CreateNumber(decider->uid) : cJSON_CreateNull());
    fields_add_text(record, "reason", reason);
    session_log_commit(session, record);
}

static void approval_free(struct approval *approval)
{
    TAILQ_REMOVE(&approvals_of(approval->gate->daemon)->held, approval, link);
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

static void list_held_calls(const struct connection *viewer, cJSON *descriptions)
{
    const struct approval *approval;

    TAILQ_FOREACH(approval, &approvals_of(viewer->daemon)->held, link) {
        if (is_visible(approval, viewer))
            cJSON_AddItemToArray(descriptions, describe(approval));
    }
}

static size_t count_held_calls(const struct daemon *daemon)
{
    const struct approval *approval;
    size_t count = 0;

    TAILQ_FOREACH(approval, &approvals_of(daemon)->held, link)
        count++;
    return count;
}

static bool may_approve(const struct connection *decider)
{
    return !approvals_of(decider->daemon)->approvers.name || decider->is_approver ||
           decider->credentials.uid == 0;
}

static int decide_held_call(const struct connection *decider, const struct decide_message *decide,
                            bool *found, struct error *error)
{
    const char *reason = decide->reason;
    struct daemon *daemon = decider->daemon;
    struct approval *approval;

    TAILQ_FOREACH(approval, &approvals_of(daemon)->held, link) {
        if (text_equal(approval->id, decide->id ?: "") && is_visible(approval, decider))
            break;
    }
    *found = approval;
    if (!approval)
        return 0;
    if (connection_is_fenced(decider))
        return error_set(error, -EPERM,
                         "a fenced process may not approve or deny; run this outside the fence");
    if (decide->allow && !may_approve(decider))
        return error_set(error, -EPERM, "only root and members of the group %s may approve calls here",
                         approvals_of(daemon)->approvers.name);
    if (reason && strlen(reason) > APPROVAL_MAX_REASON)
        return error_set(error, -E2BIG, "a reason may have at most %d bytes", APPROVAL_MAX_REASON);
    log_outcome(approval->gate->session, approval->number, decide->allow ? "approved" : "denied",
                &decider->credentials, reason);
    session_log_flush(approval->gate->session);
    SEND(approval->gate, OP_DECISION, .decision = {approval->number, decide->allow, reason});
    approval_free(approval);
    return 0;
}

static bool has_room(const struct session *session, size_t size)
{
    const struct approval *approval;
    size_t count = 0;

    TAILQ_FOREACH(approval, &approvals_of(session->daemon)->held, link) {
        if (approval->uid == session->uid && pod_is(approval->gate->pod, session->pod)) {
            count++;
            size += approval->size;
        }
    }
    return count < MAX_CALLS && size <= MAX_BYTES;
}

static void drop(struct connection *gate, int64_t number)
{
    TAILQ_FOREACH_SAFE(approval, &approvals_of(gate->daemon)->held, link) {
        if (approval->gate == gate && approval->number == number)
            approval_free(approval);
    }
}

/* NULL if the user has too many. */
static struct approval *approval_new(const struct control_request *request)
{
    const struct hold_message *hold = &request->message->hold;
    const char *arguments = hold->arguments ?: "{}";
    const char *rule = hold->call.rule ?: "";
    size_t size = strlen(arguments) + strlen(hold->call.tool) + strlen(rule);
    int64_t since = clock_monotonic() - hold->waited_ms;

    if (!has_room(request->session, size))
        return NULL;

    struct approval *approval = memory_new(1, sizeof(*approval));

    *approval = (struct approval){
        .gate = request->connection,
        .uid = request->session->uid,
        .number = hold->call.number,
        .grant = memory_copy(request->client->grant),
        .tool = memory_copy(hold->call.tool),
        .rule = memory_copy(rule),
        .arguments = memory_copy(arguments),
        .truncated = hold->truncated,
        .size = size,
        .since = since,
        .deadline = since + hold->timeout_ms,
    };
    call_format_id(request->session, approval->number, approval->id);
    TAILQ_INSERT_TAIL(&approvals_of(request->session->daemon)->held, approval, link);
    return approval;
}

static int on_hold(const struct control_request *request, struct error *error)
{
    const struct hold_message *hold = &request->message->hold;
    struct connection *gate = request->connection;
    int r = call_check(gate, &hold->call, false, error);

    if (r < 0)
        return r;
    /* A cut through a character adds a few bytes. More would spoil other users' listings. */
    if (strlen(hold->arguments ?: "") > APPROVAL_MAX_ARGUMENTS + sizeof(uint64_t))
        return error_set(error, -E2BIG, "a held call shows at most %d bytes", APPROVAL_MAX_ARGUMENTS);
    drop(gate, hold->call.number);

    const struct approval *approval = approval_new(request);
    struct call_decision decision = call_decision_of(&hold->call, approval ? approval->rule : "capacity");
    /* A call that has waited was logged and announced by an earlier daemon. */
    CLEANUP(cJSON_Deletep) cJSON *description = approval && !hold->call.waited ? describe(approval) : NULL;

    decision.is_held = approval;
    if (!approval || description)
        client_announce_decision(request->client, &decision);
    else
        TELL_FEATURES(gate->daemon, hold_repeated, request->client, hold);
    if (description)
        notifier_announce(services_of(gate->daemon)->notifier, description);
    SEND(gate, OP_HELD, .held.number = hold->call.number, .held.approval = description,
         .held.reason = approval ? NULL : "too many of this user's calls await approval. Try again later.");
    return 0;
}

static int on_withdraw(const struct control_request *request, struct error *error)
{
    const struct withdraw_message *withdraw = &request->message->withdraw;
    bool timed_out = text_equal(withdraw->outcome ?: "", "timeout");

    (void)error;
    drop(request->connection, withdraw->number);
    /* It is logged even if only an earlier daemon knew the call. */
    if (request->session)
        log_outcome(request->session, withdraw->number, timed_out ? "timeout" : "cancelled", NULL, NULL);
    SEND(request->connection, OP_WITHDRAWN, .withdrawn.number = withdraw->number);
    return 0;
}

static int on_approvals(const struct control_request *request, struct error *error)
{
    CLEANUP(cJSON_Deletep) cJSON *descriptions = cJSON_CreateArray();

    (void)error;
    list_held_calls(request->connection, descriptions);
    for (size_t sent = 0; descriptions->child && sent < MAX_LISTING_BYTES;) {
        CLEANUP(freep) char *text = fields_print(descriptions->child);

        sent += strlen(text);
        connection_send_document(request->connection, OP_LISTED_APPROVAL,
                                 cJSON_DetachItemFromArray(descriptions, 0));
    }
    SEND(request->connection, OP_DONE, .done.left_out = cJSON_GetArraySize(descriptions));
    return 0;
}

static int on_decide(const struct control_request *request, struct error *error)
{
    bool found;
    int r = decide_held_call(request->connection, &request->message->decide, &found, error);

    if (r == 0)
        SEND(request->connection, OP_DONE, .done.found = found);
    return r;
}

static void on_connection_opened(struct connection *connection, int socket)
{
    connection->is_approver = approvers_include(&approvals_of(connection->daemon)->approvers, socket);
}

static void on_connection_closing(struct connection *gate)
{
    TAILQ_FOREACH_SAFE(approval, &approvals_of(gate->daemon)->held, link) {
        if (approval->gate != gate)
            continue;
        if (gate->session)
            log_outcome(gate->session, approval->number, "cancelled", NULL, NULL);
        approval_free(approval);
    }
}

static int find_approvers(const struct daemon_options *options, struct approvers *approvers,
                          struct error *error)
{
    int r = options->approvers ? approvers_find(options->approvers, approvers, error) : 0;

    if (r < 0 && options->has_started_before)
        return error_set(error, r, "%s. Until a restart finds it, only root may approve calls", error->text);
    return r;
}

static int check_files(const struct daemon_options *options, struct error *error)
{
    return find_approvers(options, &(struct approvers){0}, error);
}

/* A group that an earlier daemon has found may only be away with its directory server. */
static int check_options(const struct daemon_options *options, struct error *error)
{
    return options->has_started_before ? 0 : check_files(options, error);
}

static int start(struct services *services, const struct daemon_options *options, struct error *error)
{
    struct approvals *approvals = memory_new(1, sizeof(*approvals));

    TAILQ_INIT(&approvals->held);
    FEATURE_DATA(&services->daemon, approvals_feature) = approvals;

    int r = find_approvers(options, &approvals->approvers, error);

    return r < 0 && options->has_started_before ? log_error(0, "%s", error->text) : r;
}

static void release(struct services *services)
{
    free(approvals_of(&services->daemon));
}

struct feature approvals_feature = {
    .requests[OP_HOLD] = on_hold,
    .requests[OP_WITHDRAW] = on_withdraw,
    .requests[OP_APPROVALS] = on_approvals,
    .requests[OP_DECIDE] = on_decide,
    .check_options = check_options,
    .check_files = check_files,
    .start = start,
    .release = release,
    .connection_opened = on_connection_opened,
    .connection_closing = on_connection_closing,
    .list_held_calls = list_held_calls,
    .count_held_calls = count_held_calls,
    .may_approve = may_approve,
    .decide_held_call = decide_held_call,
};
