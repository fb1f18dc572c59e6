/* The table of control messages. A gate outlives an upgrade of its daemon, so no name in it may change. */
#include "protocol/messages.h"

#include <assert.h>
#include <errno.h>

#include "base/text.h"
#include "protocol/codec.h"
#include "protocol/fields.h"

enum {
    START_TIMEOUT_MS = 60000, /* loading the probe is slow under emulation */
    CLOSE_TIMEOUT_MS = 10000,
};

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and paths of members

/* A member's C type selects its kind, so the two cannot disagree. */
#define KIND_OF(value) _Generic(value, \
    const char *: CODEC_TEXT, \
    int64_t: CODEC_INTEGER, \
    struct optional_integer: CODEC_OPTIONAL, \
    bool: CODEC_FLAG, \
    const char *const *: CODEC_TEXTS, \
    struct resources: CODEC_RESOURCES, \
    const struct cJSON *: CODEC_DOCUMENT)
#define MEMBER(type, wire, member, ...) \
    {.name = wire, .offset = offsetof(type, member), .kind = KIND_OF(((type *)0)->member), __VA_ARGS__}
#define NESTED(type, wire, member, of_kind, item, pointer, ...) \
    {.name = wire, .offset = offsetof(type, member), .kind = of_kind, .inner = &item, \
     .inner_size = sizeof(*((type *)0)->pointer), __VA_ARGS__}
#define FIELDS(...) ((const struct codec_field[]){__VA_ARGS__, {0}})

/* The members of a message. MAYBE leaves out one that is zero, and so does `.optional`. */
#define ALWAYS(wire, member) MEMBER(struct control_message, wire, member, .optional = false)
#define MAYBE(wire, member) MEMBER(struct control_message, wire, member, .optional = true)
#define LIST(wire, member, item, ...) \
    NESTED(struct control_message, wire, member, CODEC_LIST, item, member.items, __VA_ARGS__)
#define POINTER(wire, member, item) \
    NESTED(struct control_message, wire, member, CODEC_POINTER, item, member, .optional = true)

#define CALL_SUMMARY(call) \
    ALWAYS("n", call.number), MAYBE("request_id", call.request_id), ALWAYS("tool", call.tool), \
    MAYBE("rule", call.rule), MAYBE("waited", call.waited), MAYBE("traceparent", call.traceparent)
#define POLICY_SUMMARY(policy) \
    ALWAYS("cpus", policy.cpus), ALWAYS("resources", policy.resources), \
    MEMBER(struct control_message, "helpers", policy.helpers, .complaint = "a helper is not a string"), \
    MAYBE("path", policy.stamp.path), MAYBE("digest", policy.stamp.digest), \
    MAYBE("inode", policy.stamp.inode), MAYBE("view", policy.stamp.view)
#define OPENING(open) \
    ALWAYS("v", open.version), ALWAYS("name", open.name), ALWAYS("grant", open.grant), \
    ALWAYS("command", open.command), ALWAYS("observe", open.observe), POLICY_SUMMARY(open.policy), \
    MAYBE("reloads", open.reloads)

// NOLINTEND(bugprone-macro-parentheses)

static const struct codec_field integer_item = {.kind = CODEC_INTEGER};
static const struct codec_field charge_item = {.kind = CODEC_CHARGE};
static const struct codec_field resources_item = {.kind = CODEC_RESOURCES};
static const struct codec_field program_item = MEMBER(struct program_resources, NULL, resources);

static const struct codec_field kind_item = {.kind = CODEC_OBJECT, .inner = FIELDS(
    MEMBER(struct kind_description, "kind", name),
    MEMBER(struct kind_description, "ceiling", ceiling),
    MEMBER(struct kind_description, "one_per_session", one_per_session, .optional = true),
    MEMBER(struct kind_description, "max_time_ms", max_time_ms, .optional = true),
    MEMBER(struct kind_description, "first_use", first_use, .optional = true),
    MEMBER(struct kind_description, "failed_if", failed_if, .optional = true),
    MEMBER(struct kind_description, "idle", has_idle_ttl, .optional = true),
    MEMBER(struct kind_description, "max_live", max_live, .optional = true),
    MEMBER(struct kind_description, "gone_if", gone_if, .optional = true))};

static const struct codec_field order_item = {.kind = CODEC_OBJECT, .inner = FIELDS(
    MEMBER(struct destroy_order, "kind", kind),
    MEMBER(struct destroy_order, "ceiling", ceiling),
    MEMBER(struct destroy_order, "id", id),
    MEMBER(struct destroy_order, "numeric", numeric),
    MEMBER(struct destroy_order, "params", params),
    MEMBER(struct destroy_order, "one_per_session", one_per_session, .optional = true),
    MEMBER(struct destroy_order, "reason", reason, .optional = true))};

static const struct codec_field warning_item = {.kind = CODEC_OBJECT, .inner = FIELDS(
    MEMBER(struct destroy_warning, "kind", kind),
    MEMBER(struct destroy_warning, "id", id),
    MEMBER(struct destroy_warning, "reason", reason),
    MEMBER(struct destroy_warning, "in_ms", in_ms),
    MEMBER(struct destroy_warning, "one_per_session", one_per_session, .optional = true))};

static const struct codec_field process_item = {.kind = CODEC_OBJECT, .inner = FIELDS(
    MEMBER(struct process_rule, "is", kind),
    MEMBER(struct process_rule, "match", pattern),
    MEMBER(struct process_rule, "after_wrapper", after_wrapper, .optional = true))};

static const struct codec_field agent_item = {.kind = CODEC_OBJECT, .inner = FIELDS(
    MEMBER(struct agent_rules, "program", program),
    MEMBER(struct agent_rules, "profile", profile, .optional = true),
    NESTED(struct agent_rules, "processes", processes, CODEC_LIST, process_item, processes.items,
           .optional = true),
    MEMBER(struct agent_rules, "unannounced", unannounced, .optional = true),
    MEMBER(struct agent_rules, "resources", resources),
    NESTED(struct agent_rules, "programs", programs, CODEC_MAP, program_item, programs.items,
           .complaint = "an agent's programs are an object"),
    MEMBER(struct agent_rules, "through", through))};

/* Any message may have these. */
static const struct codec_field client_fields[] = {
    ALWAYS("party", client.number), ALWAYS("grant", client.grant), {0}};

/* A field with no name stands for the whole line. */
static const struct codec_field whole_document[] = {ALWAYS(NULL, document), {0}};

/* Where an op has `n`, that is its first field. The most frequent ops of each direction come first. */
static const struct control_op_info ops[OP_COUNT] = {
    [OP_ADMIT] = {"admit", TO_DAEMON, .answer = OP_VERDICT, .needs_session = true, .fields = FIELDS(
        CALL_SUMMARY(admit.call), MAYBE("hold", admit.hold), MAYBE("turn", admit.turn),
        ALWAYS("resources", admit.resources), LIST("charges", admit.charges, charge_item),
        LIST("sandboxes", admit.sandboxes, kind_item, .optional = true), ALWAYS("words", admit.words),
        MAYBE("at", admit.at_us), MAYBE("again", admit.again), MAYBE("command", admit.command),
        MAYBE("can_wait", admit.can_wait), MAYBE("waited_ms", admit.waited_ms))},
    [OP_END] = {"end", TO_DAEMON, .answer = OP_FATE, .fields = FIELDS(
        ALWAYS("n", end.number), ALWAYS("outcome", end.outcome), MAYBE("latency_us", end.latency_us),
        MAYBE("at", end.at_us), MAYBE("calm", end.fast_reply))},
    [OP_LOAN_USED] = {"loan_used", TO_DAEMON},
    [OP_IDLE] = {"idle", TO_DAEMON, .fields = FIELDS(
        MAYBE("timeout_ms", idle.timeout_ms), MAYBE("observed", idle.observed))},
    [OP_DENY] = {"deny", TO_DAEMON, .needs_session = true, .fields = FIELDS(CALL_SUMMARY(deny))},
    [OP_OPEN] = {"open", TO_DAEMON, .answer = OP_OPENED, .least_wait_ms = START_TIMEOUT_MS,
        .fields = FIELDS(OPENING(open))},
    [OP_RESUME] = {"resume", TO_DAEMON, .answer = OP_OPENED, .fields = FIELDS(
        OPENING(resume.open), MAYBE("session", resume.session), POINTER("agent", resume.agent, agent_item),
        LIST("calls", resume.calls, integer_item))},
    [OP_JOIN] = {"join", TO_DAEMON, .answer = OP_OPENED, .least_wait_ms = START_TIMEOUT_MS},
    [OP_SHARE] = {"share", TO_DAEMON, .answer = OP_SHARED, .least_wait_ms = START_TIMEOUT_MS,
        .fields = FIELDS(ALWAYS("sessions", share.sessions))},
    [OP_ENROL] = {"enrol", TO_DAEMON, .answer = OP_ENROLLED, .needs_session = true,
        .least_wait_ms = START_TIMEOUT_MS, .fields = FIELDS(MAYBE("n", enrol.number))},
    [OP_AGENT] = {"agent", TO_DAEMON, .needs_session = true, .fields = FIELDS(
        POINTER("agent", agent, agent_item))},
    [OP_ATTACH] = {"seize", TO_DAEMON, .answer = OP_ATTACHED, .needs_session = true,
        .least_wait_ms = START_TIMEOUT_MS, .fields = FIELDS(
        ALWAYS("resources", attach.resources), ALWAYS("kill_calls", attach.kill_calls),
        POINTER("tap", attach.tap, resources_item))},
    [OP_REMOTE] = {"remote", TO_DAEMON, .answer = OP_ENROLLED, .needs_session = true,
        .least_wait_ms = START_TIMEOUT_MS},
    [OP_READY] = {"ready", TO_DAEMON, .answer = OP_READY_ANSWER, .needs_session = true},
    [OP_SYNCED] = {"synced", TO_DAEMON},
    [OP_HOLD] = {"hold", TO_DAEMON, .answer = OP_HELD, .needs_session = true, .fields = FIELDS(
        CALL_SUMMARY(hold.call), ALWAYS("arguments", hold.arguments), ALWAYS("truncated", hold.truncated),
        ALWAYS("timeout_ms", hold.timeout_ms), ALWAYS("waited_ms", hold.waited_ms))},
    [OP_WITHDRAW] = {"withdraw", TO_DAEMON, .answer = OP_WITHDRAWN, .fields = FIELDS(
        ALWAYS("n", withdraw.number), ALWAYS("outcome", withdraw.outcome))},
    [OP_SANDBOX] = {"sandbox", TO_DAEMON, .answer = OP_NOTED, .needs_session = true, .fields = FIELDS(
        MAYBE("n", sandbox.number), ALWAYS("what", sandbox.what), MAYBE("kind", sandbox.kind),
        MAYBE("ceiling", sandbox.ceiling), ALWAYS("id", sandbox.id), MAYBE("numeric", sandbox.numeric),
        MAYBE("params", sandbox.params), MAYBE("ttl_ms", sandbox.ttl_ms),
        MAYBE("ends", sandbox.ends_with_session), MAYBE("reason", sandbox.reason),
        MAYBE("error", sandbox.error), MAYBE("one_per_session", sandbox.one_per_session),
        MAYBE("idle_ttl_ms", sandbox.idle_ttl_ms), MAYBE("time_window_ms", sandbox.time_window_ms))},
    [OP_DUE] = {"due", TO_DAEMON, .answer = OP_ORDERS, .needs_session = true, .fields = FIELDS(
        LIST("sandboxes", due.sandboxes, kind_item, .optional = true), MAYBE("ending", due.ending),
        MAYBE("eager", due.eager), MAYBE("bequeaths", due.offers_pipes), MAYBE("meta", due.meta),
        MAYBE("pipe", due.pipe), MAYBE("called", due.called), MAYBE("names", due.names),
        MAYBE("names_all", due.names_all))},
    [OP_TOOL] = {"tool", TO_DAEMON, .fields = FIELDS(
        ALWAYS("tool", tool.name), ALWAYS("for", tool.grant), ALWAYS("listed", tool.listed),
        ALWAYS("class", tool.class), ALWAYS("risk", tool.risk), ALWAYS("guess", tool.guess),
        ALWAYS("action", tool.action), ALWAYS("rules", tool.rules), ALWAYS("resources", tool.resources),
        MAYBE("sandbox_limits", tool.sandbox_limits))},
    [OP_QUEUED] = {"queued", TO_DAEMON, .fields = FIELDS(
        ALWAYS("n", queued.number), MAYBE("cancelled", queued.is_cancelled), MAYBE("tool", queued.tool),
        MAYBE("for", queued.grant), MAYBE("waited_ms", queued.waited_ms))},
    [OP_TOLD] = {"told", TO_DAEMON, .fields = FIELDS(
        MAYBE("n", told.number), ALWAYS("text", told.text), MAYBE("for", told.grant),
        MAYBE("note", told.is_note), MAYBE("written", told.is_written))},
    [OP_PROPOSE] = {"propose", TO_DAEMON, .fields = FIELDS(
        ALWAYS("reload", propose.number), MAYBE("refusal", propose.refusal),
        MAYBE("bad_file", propose.bad_file), POLICY_SUMMARY(propose.policy), ALWAYS("call", propose.call),
        ALWAYS("loosest_call", propose.loosest_call), MAYBE("unenforced", propose.unenforced))},
    [OP_SWITCHED] = {"switched", TO_DAEMON, .fields = FIELDS(ALWAYS("reload", reload.number))},
    [OP_LEAVE] = {"leave", TO_DAEMON, .answer = OP_LEFT, .fields = FIELDS(MAYBE("reason", leave.reason))},
    [OP_CLOSE] = {"close", TO_DAEMON, .answer = OP_CLOSED, .least_wait_ms = CLOSE_TIMEOUT_MS,
        .fields = FIELDS(MAYBE("grace_ms", close.grace_ms), MAYBE("reason", close.reason))},

    [OP_LIST] = {"list", TO_DAEMON, .answer = OP_DONE},
    [OP_STOPS] = {"stops", TO_DAEMON, .answer = OP_DONE},
    [OP_EVENTS] = {"events", TO_DAEMON, .answer = OP_DONE, .fields = FIELDS(ALWAYS("follow", events.follow))},
    [OP_KILL] = {"kill", TO_DAEMON, .answer = OP_DONE, .fields = FIELDS(
        ALWAYS("id", target.id), MAYBE("container", target.of_container))},
    [OP_RELOAD] = {"reload", TO_DAEMON, .answer = OP_DONE, .fields = FIELDS(ALWAYS("id", target.id))},
    [OP_SANDBOXES] = {"sandboxes", TO_DAEMON, .answer = OP_DONE},
    [OP_CONDEMN] = {"condemn", TO_DAEMON, .answer = OP_DONE, .fields = FIELDS(ALWAYS("id", target.id))},
    [OP_FORGET] = {"forget", TO_DAEMON, .answer = OP_DONE, .fields = FIELDS(ALWAYS("id", target.id))},
    [OP_APPROVALS] = {"approvals", TO_DAEMON, .answer = OP_DONE},
    [OP_DECIDE] = {"decide", TO_DAEMON, .answer = OP_DONE, .fields = FIELDS(
        ALWAYS("allow", decide.allow), ALWAYS("reason", decide.reason), ALWAYS("id", decide.id))},
    [OP_DASHBOARD] = {"dashboard", TO_DAEMON, .answer = OP_DONE, .fields = FIELDS(
        MAYBE("control", dashboard.control))},
    [OP_REPORT] = {"report", TO_DAEMON, .answer = OP_DONE, .fields = FIELDS(
        ALWAYS("since", report.since), ALWAYS("until", report.until), ALWAYS("by", report.by))},
    [OP_HOOK] = {"hook", TO_DAEMON, .answer = OP_DONE},
    [OP_FIND_SERVER] = {"find_server", TO_DAEMON, .answer = OP_DONE, .fields = FIELDS(
        ALWAYS("port", find_server.port), LIST("sockets", find_server.sockets, integer_item))},

    [OP_VERDICT] = {"verdict", FROM_DAEMON, .fields = FIELDS(
        ALWAYS("n", verdict.number), MAYBE("reason", verdict.reason), MAYBE("sandbox", verdict.sandbox),
        MAYBE("sandbox_limit", verdict.sandbox_limit), MAYBE("charge", verdict.charge),
        MAYBE("retry_after", verdict.retry_after_ms), MAYBE("wait", verdict.wait),
        MAYBE("calm", verdict.fast_reply), MAYBE("pulse", verdict.activity), ALWAYS("allow", verdict.allow))},
    [OP_FATE] = {"fate", FROM_DAEMON, .fields = FIELDS(
        ALWAYS("n", fate.number), ALWAYS("notes", fate.notes), MAYBE("stopped", fate.stopped))},
    [OP_OPENED] = {"opened", FROM_DAEMON, .fields = FIELDS(
        ALWAYS("session", opened.session), ALWAYS("mechanism", opened.mechanism),
        MAYBE("watched", opened.watched), ALWAYS("ceiling", opened.ceiling),
        MAYBE("full_ledger", opened.full_ledger), MAYBE("takes_reports", opened.takes_reports))},
    [OP_SHARED] = {"shared", FROM_DAEMON, .fields = FIELDS(ALWAYS("address", shared.address))},
    [OP_ENROLLED] = {"enrolled", FROM_DAEMON},
    [OP_ATTACHED] = {"seized", FROM_DAEMON},
    [OP_READY_ANSWER] = {"ready", FROM_DAEMON, .fields = FIELDS(
        MAYBE("pulse_at", ready_answer.activity_index))},
    [OP_HELD] = {"held", FROM_DAEMON, .fields = FIELDS(
        ALWAYS("n", held.number), MAYBE("reason", held.reason), MAYBE("approval", held.approval))},
    [OP_WITHDRAWN] = {"withdrawn", FROM_DAEMON, .fields = FIELDS(ALWAYS("n", withdrawn.number))},
    [OP_NOTED] = {"noted", FROM_DAEMON},
    [OP_ORDERS] = {"orders", FROM_DAEMON, .fields = FIELDS(
        MAYBE("wants", orders.wants), LIST("orders", orders.orders, order_item),
        MAYBE("unread", orders.unread), MAYBE("next_ms", orders.next_ms),
        LIST("warnings", orders.warnings, warning_item, .optional = true))},
    [OP_LEFT] = {"left", FROM_DAEMON},
    [OP_CLOSED] = {"closed", FROM_DAEMON, .fields = FIELDS(MAYBE("left_sandboxes", closed.left_sandboxes))},

    [OP_LOAN] = {"loan", FROM_DAEMON, .fields = FIELDS(
        ALWAYS("n", loan.number), ALWAYS("activity", loan.activity), MAYBE("calls", loan.calls),
        MAYBE("until_ms", loan.until_ms))},
    [OP_STOPPED] = {"stopped", FROM_DAEMON, .fields = FIELDS(
        ALWAYS("n", stopped.number), ALWAYS("text", stopped.text))},
    [OP_ROOM] = {"room", FROM_DAEMON, .fields = FIELDS(ALWAYS("n", room.number))},
    [OP_WAITING] = {"waiting", FROM_DAEMON, .fields = FIELDS(
        ALWAYS("n", waiting.number), ALWAYS("text", waiting.text))},
    [OP_DECISION] = {"ruling", FROM_DAEMON, .fields = FIELDS(
        ALWAYS("n", decision.number), ALWAYS("allow", decision.allow), ALWAYS("reason", decision.reason))},
    [OP_CEILING] = {"ceiling", FROM_DAEMON, .fields = FIELDS(ALWAYS("ceiling", ceiling.present))},
    [OP_REREAD] = {"reread", FROM_DAEMON, .fields = FIELDS(ALWAYS("reload", reload.number))},
    [OP_SWITCH] = {"switch", FROM_DAEMON, .fields = FIELDS(
        ALWAYS("reload", reload.number), ALWAYS("accepted", reload.accepted))},
    [OP_SPAWNS] = {"habit", FROM_DAEMON, .fields = FIELDS(
        ALWAYS("tool", spawns.tool), ALWAYS("spawns", spawns.spawns))},
    [OP_NOTE] = {"note", FROM_DAEMON, .fields = FIELDS(MAYBE("n", note.number), ALWAYS("text", note.text))},
    [OP_NOTICE] = {"notice", FROM_DAEMON, .fields = FIELDS(ALWAYS("text", text))},
    [OP_ERROR] = {"error", FROM_DAEMON, .fields = FIELDS(ALWAYS("message", text))},
    [OP_SYNC] = {"sync", FROM_DAEMON},
    [OP_RECORD] = {"record", FROM_DAEMON, .fields = FIELDS(MAYBE("record", document))},

    [OP_DONE] = {"done", FROM_DAEMON, .fields = FIELDS(
        MAYBE("pid_namespace", done.pid_namespace), MAYBE("found", done.found),
        MAYBE("left_out", done.left_out), MAYBE("lines", done.lines), MAYBE("more", done.more),
        MAYBE("skipped", done.skipped), MAYBE("gaps", done.gaps), MAYBE("link", done.link), MAYBE("url", done.url),
        MAYBE("token", done.token), MAYBE("control", done.control), MAYBE("pid", done.pid),
        MAYBE("refusal", done.refusal), MAYBE("bad_file", done.bad_file),
        MAYBE("policy", done.policy), MAYBE("unenforced", done.unenforced),
        MAYBE("warning", done.warning), MAYBE("policy_fault", done.policy_fault),
        MAYBE("config_fault", done.config_fault), MAYBE("fence_rules", done.fence_rules))},
    [OP_LISTED_SESSION] = {"session", FROM_DAEMON, .fields = whole_document},
    [OP_LISTED_USAGE] = {"usage", FROM_DAEMON, .fields = whole_document},
    [OP_LISTED_CALL] = {"call", FROM_DAEMON, .fields = whole_document},
    [OP_LISTED_PROCESS] = {"process", FROM_DAEMON, .fields = whole_document},
    [OP_LISTED_STOP] = {"stop", FROM_DAEMON, .fields = whole_document},
    [OP_LISTED_APPROVAL] = {"approval", FROM_DAEMON, .fields = whole_document},
    [OP_LISTED_SANDBOX] = {"", FROM_DAEMON, .fields = whole_document},
};
// clang-format on

struct message_copy {
    struct control_message message; /* first, so that it converts to the whole */
    struct arena_block *arena;
};

const struct control_op_info *control_op_info(enum control_op op)
{
    assert(op < OP_COUNT);
    return &ops[op];
}

bool control_op_is_listed(enum control_op op)
{
    return control_op_info(op)->fields == whole_document;
}

int64_t control_message_number(const struct control_message *message)
{
    const struct codec_field *first = control_op_info(message->op)->fields;
    int64_t number = 0;

    if (first && first->name && text_equal(first->name, "n"))
        memcpy(&number, (const char *)message + first->offset, sizeof(number));
    return number;
}

/* Puts the op before the document's members, unless the document has it already. */
static void encode_document(const char *op, const cJSON *document, struct buffer *out)
{
    assert(cJSON_IsObject(document) && document->child);
    if (!*op || fields_get(document, "op")) {
        codec_write_document(document, out);
        return;
    }
    buffer_add_format(out, "{\"op\":\"%s\"", op);

    size_t brace = out->length;

    codec_write_document(document, out);
    out->data[brace] = ',';
}

void control_message_encode(const struct control_message *message, struct buffer *out)
{
    const struct control_op_info *info = control_op_info(message->op);

    assert(info->name);
    if (control_op_is_listed(message->op)) {
        encode_document(info->name, message->document, out);
        buffer_add_text(out, "\n");
        return;
    }
    buffer_add_text(out, "{\"op\":\"");
    buffer_add_text(out, info->name);
    buffer_add_text(out, "\"");
    if (message->client.number)
        codec_write_members(client_fields, message, out);
    codec_write_members(info->fields, message, out);
    buffer_add_text(out, "}\n");
}

static enum control_op find_op(const char *name, enum control_direction direction)
{
    for (enum control_op op = OP_UNKNOWN + 1; op < OP_COUNT; op++) {
        if (ops[op].direction == direction && text_equal(ops[op].name, name))
            return op;
    }
    return OP_UNKNOWN;
}

int control_message_decode(const char *line, size_t length, enum control_direction direction,
                           struct control_storage *storage, struct control_message *message,
                           struct error *error)
{
    assert(!storage->tree);
    memset(message, 0, sizeof(*message));
    storage->tree = cJSON_ParseWithLength(line, length);
    if (!cJSON_IsObject(storage->tree))
        return -EBADMSG;

    const char *name = fields_text(storage->tree, "op") ?: "";

    message->op = find_op(name, direction);
    if (message->op == OP_UNKNOWN)
        return error_set(error, -ENOSYS,
                         direction == TO_DAEMON ? "the daemon does not know the request \"%s\""
                                                : "the daemon sent the unknown message \"%s\"",
                         name);
    if (fields_integer(storage->tree, "party", 0))
        (void)codec_read_members(client_fields, storage->tree, message, &storage->blocks, error);
    return codec_read_members(ops[message->op].fields, storage->tree, message, &storage->blocks, error);
}

void control_storage_release(struct control_storage *storage)
{
    cJSON_Delete(TAKE(storage->tree));
    codec_free_arena(TAKE(storage->blocks));
}

struct control_message *control_message_copy(const struct control_message *message)
{
    struct message_copy *copy = memory_new(1, sizeof(*copy));

    copy->message = *message;
    codec_copy_members(client_fields, &copy->message, &copy->arena);
    codec_copy_members(control_op_info(message->op)->fields, &copy->message, &copy->arena);
    return &copy->message;
}

void control_message_free(struct control_message *message)
{
    struct message_copy *copy = (struct message_copy *)message;

    if (copy)
        codec_free_arena(copy->arena);
    free(copy);
}
