/* The history: an index of the calls in an audit log, in the file DIR/history.db. It keeps calls for longer
 * than the log does, and is rebuilt from the log if it is lost. docs/internals/storage.md describes it. Every
 * function here may block, and only one thread at a time may use an index. */
#pragma once

#include "history/query.h"

#define HISTORY_DEFAULT_AGE_MS (INT64_C(90) * 24 * 60 * 60 * 1000)
#define HISTORY_DEFAULT_SIZE (INT64_C(512) << 20)

struct history_retention {
    int64_t age_ms;
    int64_t size;
};

struct history_index;

/* This touches no file. */
struct history_index *history_index_new(const char *directory, const char *log_path,
                                        struct history_retention retention);
void history_index_free(struct history_index *index);

/* For about `work_ms`, adds the log's new lines and removes what has expired. Returns 1 if more is to be
 * done, 0 if not, or a negative errno, whose cause it has also said on stderr unless the last call failed. */
int history_index_update(struct history_index *index, int64_t now, int64_t work_ms, struct error *error);
/* Gives a NULL `answer` for a call that the viewer cannot find. Returns 1 if the answer is incomplete,
 * because the file has been lost or found corrupt since the last update. */
int history_index_answer(struct history_index *index, const struct history_query *query, int64_t now,
                         cJSON **answer, struct error *error);
