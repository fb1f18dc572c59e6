#include "cli/top/rows.h"

#include <inttypes.h>

#include "base/text.h"
#include "cli/common/columns.h"
#include "cli/common/sandbox_query.h"
#include "cli/common/session_query.h"

struct collected_snapshot {
    cJSON *items;
    int64_t left_out;
};

static bool on_answer(void *context, const struct query_answer *answer)
{
    struct collected_snapshot *collected = context;

    collected->left_out += answer->done.left_out;
    query_answer_add_documents(answer, collected->items);
    return true;
}

static bool has_session(const cJSON *sessions, const char *id)
{
    const cJSON *session;

    cJSON_ArrayForEach(session, sessions) {
        if (id && text_equal(fields_text(session, "id") ?: "", id))
            return true;
    }
    return false;
}

static void keep_those_of(const cJSON *sessions, cJSON *items)
{
    for (cJSON *item = items->child, *next; item; item = next) {
        next = item->next;
        if (!has_session(sessions, fields_text(item, "session")))
            cJSON_Delete(cJSON_DetachItemViaPointer(items, item));
    }
}

struct top_snapshot top_snapshot_take(const struct query *query)
{
    struct collected_snapshot approvals = {cJSON_CreateArray(), 0};
    struct collected_snapshot stops = {cJSON_CreateArray(), 0};
    struct top_snapshot snapshot = {cJSON_CreateArray(), cJSON_CreateArray(), approvals.items,
                                    .stops = stops.items};

    snapshot.failed = session_query(query, snapshot.sessions) != 0;
    if (snapshot.failed && !snapshot.sessions->child)
        return snapshot;
    (void)query_run(query, &(struct control_message){.op = OP_APPROVALS}, on_answer, &approvals);
    (void)query_run(query, &(struct control_message){.op = OP_STOPS}, on_answer, &stops);
    (void)sandbox_query(query, OP_SANDBOXES, snapshot.sandboxes);
    snapshot.left_out = approvals.left_out;
    if (query->pod) {
        keep_those_of(snapshot.sessions, snapshot.approvals);
        keep_those_of(snapshot.sessions, snapshot.stops);
        keep_those_of(snapshot.sessions, snapshot.sandboxes);
    }
    return snapshot;
}

void top_snapshot_release(struct top_snapshot *snapshot)
{
    cJSON_Delete(snapshot->sessions);
    cJSON_Delete(snapshot->sandboxes);
    cJSON_Delete(snapshot->approvals);
    cJSON_Delete(snapshot->stops);
}

void top_list_release(struct top_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct top_row *row = list->rows[i];

        for (size_t column = 0; column < TOP_COLUMN_COUNT; column++)
            buffer_release(&row->cells[column]);
        buffer_release(&row->name);
        free(row->key);
        free(row);
    }
    free((void *)list->rows);
}

struct top_row *top_list_add(struct top_list *list, enum top_kind kind, const cJSON *item, char *key)
{
    struct top_row *row = memory_new(1, sizeof(*row));

    *row = (struct top_row){.kind = kind, .item = item, .order = list->count};
    row->key = key;
    if (!(list->count & (list->count - 1)))
        list->rows =
            (struct top_row **)memory_resize((void *)list->rows, 2 * list->count + 1, sizeof(void *));
    list->rows[list->count++] = row;
    return row;
}

static int compare_times(const void *a, const void *b)
{
    const struct top_row *first = *(struct top_row *const *)a;
    const struct top_row *second = *(struct top_row *const *)b;

    if (first->rank != second->rank)
        return first->rank < second->rank ? -1 : 1;
    return first->order < second->order ? -1 : 1;
}

static struct top_list sorted(struct top_list list)
{
    if (list.count)
        qsort((void *)list.rows, list.count, sizeof(void *), compare_times);
    return list;
}

static void add_seconds(struct buffer *out, int64_t milliseconds, const char *after)
{
    column_add_duration(out, milliseconds / 1000 * 1000);
    buffer_add_text(out, after);
}

struct top_list top_list_approvals(const struct top_snapshot *snapshot)
{
    struct top_list list = {0};
    const cJSON *item;

    cJSON_ArrayForEach(item, snapshot->approvals) {
        struct top_row *row =
            top_list_add(&list, TOP_APPROVAL, item, memory_copy(fields_text(item, "id") ?: ""));

        row->rank = -fields_integer(item, "waited_ms", 0);
        column_add_session(&row->name, item);
        buffer_add_format(&row->name, ": %s %.512s", fields_text(item, "tool") ?: "",
                          fields_text(item, "arguments") ?: "");
        add_seconds(&row->cells[TOP_STATE], fields_integer(item, "remaining_ms", 0), " left");
    }
    return sorted(list);
}

struct top_list top_list_stops(const struct top_snapshot *snapshot)
{
    struct top_list list = {0};
    const cJSON *item;

    cJSON_ArrayForEach(item, snapshot->stops) {
        const char *tool = fields_text(item, "tool");
        int64_t count = fields_integer(item, "count", 1);
        struct top_row *row = top_list_add(&list, TOP_STOP, item,
                                           memory_format("%s %s %s", fields_text(item, "session") ?: "",
                                                         tool ?: "", fields_text(item, "reason") ?: ""));

        row->rank = fields_integer(item, "age_ms", 0);
        buffer_add_format(&row->name, "%-7s %.24s", fields_text(item, "action") ?: "",
                          fields_text(item, "name") ?: "");
        if (tool) {
            buffer_add_text(&row->name, " ");
            column_add_call(&row->name, fields_text(item, "call") ?: "");
            buffer_add_format(&row->name, " %.32s", tool);
        }
        buffer_add_format(&row->name, ": %s", fields_text(item, "reason") ?: "");
        if (count > 1)
            buffer_add_format(&row->name, " (%" PRId64 " times)", count);
        add_seconds(&row->cells[TOP_STATE], row->rank, " ago");
    }
    return sorted(list);
}
