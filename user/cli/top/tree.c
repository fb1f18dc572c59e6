/* The tree of sessions, calls, processes and sandboxes. */
#include <inttypes.h>

#include "base/table.h"
#include "base/text.h"
#include "bpf/contract.h"
#include "cli/common/columns.h"
#include "cli/top/rows.h"

enum {
    TIGHT_PERCENT = 80,
};

struct tree {
    struct top_list list;
    struct table by_key;
};

static struct top_row *find(const struct tree *tree, const char *key)
{
    return key ? table_get(&tree->by_key, key, strlen(key)) : NULL;
}

static const char *state_of(enum top_kind kind, const cJSON *item)
{
    if (kind == TOP_WAIT)
        return NULL;
    if (kind == TOP_CALL)
        return column_call_state(item);
    return fields_text(item, kind == TOP_PROCESS ? "evidence" : "state");
}

static struct top_row *add(struct tree *tree, enum top_kind kind, const cJSON *item, char *key,
                           struct top_row *parent)
{
    struct top_row *row = top_list_add(&tree->list, kind, item, key);

    row->parent = parent;
    table_put(&tree->by_key, key, strlen(key), row);
    buffer_add_text(&row->cells[TOP_STATE], state_of(kind, item) ?: "");
    return row;
}

static void set_share(struct top_row *row, enum top_column column, int64_t use, int64_t max,
                      cell_writer *writer)
{
    column_add_share(&row->cells[column], use, max, writer);
    row->amounts[column] = use;
    if (max > 0 && (double)use * 100 >= (double)max * TIGHT_PERCENT)
        row->tight |= 1U << column;
}

static void set_use(struct top_row *row, enum top_column column, const char *name, cell_writer *writer)
{
    set_share(row, column, fields_integer(fields_get(row->item, "usage"), name, -1),
              fields_integer(fields_get(row->item, "limits"), name, -1), writer);
}

static struct top_row *add_budget(struct tree *tree, const cJSON *item, struct top_row *session)
{
    struct top_row *row = add(tree, session ? TOP_CALL : TOP_SESSION, item,
                              memory_copy(fields_text(item, "id") ?: ""), session);

    set_use(row, TOP_CPU, "cpu_ms", column_add_duration);
    set_use(row, TOP_PROCESSES, "processes", column_add_count);
    set_use(row, TOP_MEMORY, "memory_bytes", column_add_size);
    set_use(row, TOP_WRITTEN, "disk_write_bytes", column_add_size);
    return row;
}

static void add_call(struct tree *tree, const cJSON *call, struct top_row *session)
{
    struct top_row *row = add_budget(tree, call, session);

    column_add_call(&row->name, row->key);
    buffer_add_format(&row->name, " %s", fields_text(call, "tool") ?: "");
    set_share(row, TOP_TIME, fields_integer(call, "duration_ms", 0) / 1000 * 1000,
              fields_integer(fields_get(call, "limits"), "timeout_ms", -1), column_add_duration);
    if (fields_text(call, "waiting"))
        column_add_wait(&add(tree, TOP_WAIT, call, memory_format("%s wait", row->key), row)->name, call);
}

static char *process_key(const struct top_row *session, const cJSON *process, const char *member)
{
    return memory_format("%s pid %" PRId64, session->key, fields_integer(process, member, 0));
}

static void add_process(struct tree *tree, const cJSON *process, struct top_row *session)
{
    struct top_row *row = add(tree, TOP_PROCESS, process, process_key(session, process, "pid"),
                              find(tree, fields_text(process, "call")) ?: session);

    buffer_add_format(&row->name, "%" PRId64 " ", fields_integer(process, "pid", 0));
    if (fields_text(process, "container"))
        buffer_add_format(&row->name, "[%.*s] ", CONTAINER_SHORT_ID, fields_text(process, "container"));
    column_add_command(&row->name, process);
    set_share(row, TOP_MEMORY, fields_integer(process, "memory_bytes", 0), -1, column_add_size);
}

/* Under its parent, if that is charged to the same call. A pid that was reused could close a ring. */
static void nest_process(const struct tree *tree, struct top_row *row, const struct top_row *session)
{
    CLEANUP(freep) char *key = process_key(session, row->item, "ppid");
    struct top_row *parent = find(tree, key);
    const struct top_row *above = parent;

    while (above && above != row && above->kind == TOP_PROCESS)
        above = above->parent;
    if (above == row->parent)
        row->parent = parent;
}

static void add_session(struct tree *tree, const cJSON *session, bool with_processes)
{
    struct top_row *row = add_budget(tree, session, NULL);
    const cJSON *processes = with_processes ? fields_get(session, "processes") : NULL;
    const cJSON *calls = fields_get(session, "calls");
    const cJSON *item;

    column_add_session(&row->name, session);
    cJSON_ArrayForEach(item, calls)
        add_call(tree, item, row);

    size_t first_process = tree->list.count;

    cJSON_ArrayForEach(item, processes)
        add_process(tree, item, row);
    for (size_t i = first_process; i < tree->list.count; i++)
        nest_process(tree, tree->list.rows[i], row);
}

static void add_sandbox(struct tree *tree, const cJSON *sandbox)
{
    const char *kind = fields_text(sandbox, "kind") ?: "";
    const char *call = fields_text(sandbox, "call") ?: "";
    const char *container = fields_flag(sandbox, "container") ? fields_text(sandbox, "id") : NULL;
    struct top_row *parent = find(tree, call) ?: find(tree, fields_text(sandbox, "session"));
    struct top_row *row =
        add(tree, TOP_SANDBOX, sandbox,
            memory_format("%s %d %s", call, fields_flag(sandbox, "ceiling"), container ?: kind), parent);
    int64_t age = fields_integer(sandbox, "age_ms", 0);
    int64_t left = fields_integer(sandbox, "remaining_ms", -1);

    if (container)
        buffer_add_format(&row->name, "container %.*s", CONTAINER_SHORT_ID, container);
    else
        buffer_add_format(&row->name, "sandbox %s %s", kind, fields_text(sandbox, "id") ?: "");
    if (!parent)
        buffer_add_format(&row->name, " of %s", fields_text(sandbox, "name") ?: "");
    set_share(row, TOP_TIME, age / 1000 * 1000, left > 0 ? (age + left + 500) / 1000 * 1000 : -1,
              column_add_duration);
}

/* A session's own processes come before its calls, and a call's before its sandboxes. What a call waits for
 * comes first of all. */
static int kind_order(const struct top_row *row)
{
    if (row->kind == TOP_WAIT)
        return -1;
    return row->kind == TOP_PROCESS ? 0 : row->kind == TOP_SANDBOX ? 2 : 1;
}

static size_t parent_key(const struct top_row *row)
{
    return row->parent ? row->parent->order + 1 : 0;
}

static int compare_rows(const void *a, const void *b)
{
    const struct top_row *first = *(struct top_row *const *)a;
    const struct top_row *second = *(struct top_row *const *)b;

    if (parent_key(first) != parent_key(second))
        return parent_key(first) < parent_key(second) ? -1 : 1;
    if (kind_order(first) != kind_order(second))
        return kind_order(first) - kind_order(second);
    if (first->rank != second->rank)
        return first->rank > second->rank ? -1 : 1;
    return first->order < second->order ? -1 : 1;
}

/* The list is sorted by parent. A stack stands in for recursion, since processes nest to any depth. */
static void unfold(struct top_list *list)
{
    CLEANUP(freep) size_t *ends = memory_new(list->count + 1, sizeof(*ends));
    CLEANUP(freep) struct top_row **stack = (struct top_row **)memory_new(list->count, sizeof(void *));
    struct top_row **unfolded = (struct top_row **)memory_new(list->count, sizeof(void *));
    size_t height = 0;
    size_t count = 0;

    for (size_t i = 0; i < list->count; i++)
        ends[parent_key(list->rows[i])] = i + 1;
    for (size_t next = 0;;) {
        for (size_t i = ends[next]; i > 0 && parent_key(list->rows[i - 1]) == next; i--)
            stack[height++] = list->rows[i - 1];
        if (!height)
            break;

        struct top_row *row = stack[--height];

        row->depth = row->parent ? row->parent->depth + 1 : 0;
        unfolded[count++] = row;
        next = row->order + 1;
    }
    free((void *)list->rows);
    list->rows = unfolded;
}

struct top_list top_list_tree(const struct top_snapshot *snapshot, enum top_column sort, bool with_processes)
{
    struct tree tree = {0};
    const cJSON *item;

    cJSON_ArrayForEach(item, snapshot->sessions)
        add_session(&tree, item, with_processes);
    cJSON_ArrayForEach(item, snapshot->sandboxes)
        add_sandbox(&tree, item);
    table_release(&tree.by_key, NULL);
    if (!tree.list.count)
        return tree.list;
    for (size_t i = 0; i < tree.list.count; i++)
        tree.list.rows[i]->rank = tree.list.rows[i]->amounts[sort];
    qsort((void *)tree.list.rows, tree.list.count, sizeof(void *), compare_rows);
    unfold(&tree.list);
    return tree.list;
}
