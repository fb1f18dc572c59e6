#include "history/log_report.h"

#include <sys/param.h>

#include "audit/carry_over.h"
#include "audit/context.h"
#include "audit/merge.h"

enum {
    SANDBOX_CACHE_SIZE = 4 << 20,
    MARK_COUNTED = 1,
};

struct open_sandbox {
    struct report_group *group;
    int64_t created;
};

struct log_report {
    struct report *report;
    struct audit_context context;
    struct lru_cache sandboxes; /* struct open_sandbox, by past_call_sandbox_key() */
};

/* A `call.end` says whose call it was, unless an early release wrote it. For any other record, the starts of
 * its session and its call say so. */
static struct report_group *group_of(struct log_report *log, const struct record *record)
{
    const struct audit_context_session *session = log->context.session;
    enum report_by by = log->report->by;
    int64_t uid = session ? (int64_t)session->uid : PAST_CALL_NO_USER;
    CLEANUP(freep)
    char *name = by == REPORT_BY_USER
                     ? NULL
                     : past_call_text(record, by == REPORT_BY_TOOL ? "tool" : "name", PAST_CALL_LONGEST_NAME);

    if (record_is(record, "call.end"))
        uid = record_integer(record, "uid", uid);
    uid = record_integer(record, AUDIT_OWNER_KEY, uid);

    struct report_group *group = report_group_of(log->report, uid,
                                                 name
                                                     ?: session ? session->name
                                                                : "",
                                                 name
                                                     ?: log->context.call ? log->context.call->tool
                                                                          : "");

    if (!group->name && group != &log->report->others) {
        CLEANUP(freep) char *namespace = past_call_text(record, "namespace", PAST_CALL_LONGEST_NAME);

        group->name = past_call_user_name(uid, namespace);
    }
    return group;
}

static void count_call(struct log_report *log, const struct record *record)
{
    struct audit_context_call *call = log->context.call;
    enum past_state state = past_state_after(record, log->context.session && log->context.session->observe);
    struct past_usage usage = {0};

    if (state == PAST_OPEN || (call && call->marks & MARK_COUNTED))
        return;
    if (call)
        call->marks |= MARK_COUNTED;
    if (record->time < log->report->since || record->time > log->report->until)
        return;
    if (record_is(record, "call.end"))
        usage = past_usage_read(record);
    report_add_call(log->report, group_of(log, record), record->time, state, &usage);
}

/* A create counts the sandbox to the end of the period, and its destroy takes the surplus back. So one whose
 * destroy never comes need not be remembered. */
static void count_sandbox(struct log_report *log, const struct record *record, bool is_create)
{
    CLEANUP(freep) char *key = past_call_sandbox_key(record);
    struct open_sandbox *open = lru_cache_get(&log->sandboxes, key);
    struct report *report = log->report;

    if (is_create && !open && record->time <= report->until) {
        open = lru_cache_put(&log->sandboxes, key, sizeof(*open));
        *open = (struct open_sandbox){group_of(log, record), record->time};
        report_add_sandbox(report, open->group, record->time, INT64_MAX, 1);
        report->open_sandboxes++;
    } else if (!is_create && open) {
        report_add_sandbox(report, open->group, MAX(record->time, open->created), INT64_MAX, -1);
        report->open_sandboxes--;
        lru_cache_remove(&log->sandboxes, key);
    }
}

static bool on_record(void *context, const struct record *record)
{
    struct log_report *log = context;
    bool is_create = record_is(record, "sandbox.create");

    log->report->begins = MIN(log->report->begins ?: INT64_MAX, record->time);
    audit_context_update(&log->context, record);
    if (is_create || record_is(record, "sandbox.destroy")) {
        count_sandbox(log, record, is_create);
    } else if (record_is(record, "session.start")) {
        /* A sandbox's record has no namespace, so a user's group gets its name here. */
        if (log->report->by == REPORT_BY_USER)
            (void)group_of(log, record);
    } else if (*record->call) {
        count_call(log, record);
    }
    return true;
}

int log_report_read(char *const *paths, struct report *report, struct error *error)
{
    struct log_report log = {report, audit_context_begin(), {.size = SANDBOX_CACHE_SIZE}};
    int r = audit_merge_walk_without_processes(paths, on_record, &log, error);

    audit_context_release(&log.context);
    lru_cache_release(&log.sandboxes);
    return r;
}
