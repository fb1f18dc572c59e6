#include "mcp/progress_sequence.h"

#include <math.h>

#include "mcp/edit.h"
#include "mcp/json_lenient.h"

/* A step is too small to move a progress bar, and large enough to show in 15 digits. */
static const double SMALLEST_STEP = 1e-9;
static const double RELATIVE_STEP = 1e-13;

/* Appends a value that is just above the last, and makes it the last. */
static bool add_next_value(struct progress_sequence *sequence, struct buffer *out)
{
    double next = sequence->last + fmax(SMALLEST_STEP, fabs(sequence->last) * RELATIVE_STEP);

    buffer_add_format(out, "%.15g", next);
    if (!isfinite(next) || json_number(edit_span(out), &next) < 0)
        return false;
    sequence->last = next;
    sequence->last_is_own = true;
    return true;
}

bool progress_sequence_add_own(struct progress_sequence *sequence, struct json token, const char *text,
                               struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer value = {0};

    if (!add_next_value(sequence, &value))
        return false;
    buffer_add_text(out, "{\"progressToken\":");
    buffer_add(out, token.start, token.length);
    buffer_add_format(out, ",\"progress\":%s", value.data);
    /* Without the total, a client's progress bar would lose its place. */
    if (sequence->total > 0 && sequence->total >= sequence->last)
        buffer_add_format(out, ",\"total\":%.17g", sequence->total);
    buffer_add_text(out, ",\"message\":");
    json_add_string(out, text, strlen(text));
    buffer_add_text(out, "}");
    return true;
}

static bool read_number(struct json text, double *number)
{
    return text.length && json_scan(text.start, text.length, 0, &text, &(struct json_fault){0}) == 0 &&
           json_number(text, number) == 0;
}

bool progress_sequence_follow(struct progress_sequence *sequence, struct json params, struct buffer *out)
{
    static const char *const names[] = {"progress", "total"};
    CLEANUP(buffer_release) struct buffer raised = {0};
    struct json values[ARRAY_SIZE(names)];
    double value;

    if (!lenient_members(params, names, values, ARRAY_SIZE(names)) || !read_number(values[0], &value))
        return false;
    if (!read_number(values[1], &sequence->total))
        sequence->total = 0;
    if (!sequence->last_is_own || value > sequence->last) {
        sequence->last = value;
        sequence->last_is_own = false;
        return false;
    }
    if (!add_next_value(sequence, &raised))
        return false;
    edit_object(out, params, &(struct edit_change){"progress", edit_span(&raised)}, 1);
    return true;
}
