/* The short texts that `ps` and `top` put into their columns. Each appends to `out`. */
#pragma once

#include "base/buffer.h"
#include "protocol/fields.h"

typedef void cell_writer(struct buffer *out, int64_t amount);

/* The last two give at most four characters, for any likely amount. */
cell_writer column_add_count;
cell_writer column_add_size;
cell_writer column_add_duration;

/* "USE/MAX". Either is negative if there is none. */
void column_add_share(struct buffer *out, int64_t use, int64_t max, cell_writer *add);
/* The same for one member of the `usage` and `limits` of a session or a call. */
void column_add_use(struct buffer *out, const cJSON *item, const char *name, cell_writer *add);
void column_add_command(struct buffer *out, const cJSON *process);
void column_add_session(struct buffer *out, const cJSON *session);
/* "#4": the part of a call's id that tells it from the session's others. */
void column_add_call(struct buffer *out, const char *id);
/* A call's `state`, or "held" or "paused" while it waits for room. NULL if the call has none. */
const char *column_call_state(const cJSON *call);
/* "has waited 12s for ...". It adds nothing unless the call waits now. */
void column_add_wait(struct buffer *out, const cJSON *call);
