/* What `top` shows, as rows of text. */
#pragma once

#include "base/buffer.h"
#include "cli/common/daemon_query.h"

/* The answers of every daemon concerned. Each member is an array. */
struct top_snapshot {
    cJSON *sessions;
    cJSON *sandboxes;
    cJSON *approvals;
    cJSON *stops;
    int64_t left_out; /* approvals */
    bool failed;      /* stderr has been told why */
};

/* It may block for as long as a daemon or a process's command line does. */
struct top_snapshot top_snapshot_take(const struct query *query);
void top_snapshot_release(struct top_snapshot *snapshot);

enum top_column {
    TOP_TIME,
    TOP_CPU,
    TOP_PROCESSES,
    TOP_MEMORY,
    TOP_WRITTEN,
    TOP_STATE,
    TOP_COLUMN_COUNT,
};

enum top_kind {
    TOP_SESSION,
    TOP_CALL,
    TOP_WAIT, /* says what the call above it waits for */
    TOP_PROCESS,
    TOP_SANDBOX,
    TOP_APPROVAL,
    TOP_STOP,
};

struct top_row {
    enum top_kind kind;
    const cJSON *item; /* in the snapshot */
    char *key;         /* the same in the next snapshot */
    int depth;
    struct buffer name;
    struct buffer cells[TOP_COLUMN_COUNT];
    int64_t amounts[TOP_COLUMN_COUNT];
    unsigned tight; /* a bit for each column that is near its limit, or over it */

    size_t order; /* of arrival */
    int64_t rank;
    struct top_row *parent;
};

struct top_list {
    struct top_row **rows;
    size_t count;
};

void top_list_release(struct top_list *list);
/* Adds an empty row, and takes over `key`. */
struct top_row *top_list_add(struct top_list *list, enum top_kind kind, const cJSON *item, char *key);

/* Each row is followed by those under it, the largest in `sort` first. */
struct top_list top_list_tree(const struct top_snapshot *snapshot, enum top_column sort, bool with_processes);
struct top_list top_list_approvals(const struct top_snapshot *snapshot);
struct top_list top_list_stops(const struct top_snapshot *snapshot);
