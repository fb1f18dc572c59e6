/* The W3C trace context under which a client has made a call. */
#pragma once

#include <stdbool.h>

#include "base/json/json.h"

#define TRACEPARENT_VARIABLE "TRACEPARENT"

enum {
    TRACE_ID_DIGITS = 32,
    SPAN_ID_DIGITS = 16,
    TRACE_ID_OFFSET = sizeof("00-") - 1,
    SPAN_ID_OFFSET = TRACE_ID_OFFSET + TRACE_ID_DIGITS + 1,
    TRACE_FLAGS_OFFSET = SPAN_ID_OFFSET + SPAN_ID_DIGITS + 1,
    TRACEPARENT_LENGTH = TRACE_FLAGS_OFFSET + 2,
};

/* A zeroed struct is no trace. */
struct traceparent {
    char text[TRACEPARENT_LENGTH + 1]; /* 00-TRACE-SPAN-FLAGS */
};

/* Each returns false, and leaves `parent` as it was, unless the value is valid. `text` may be NULL. */
bool traceparent_read(struct traceparent *parent, const char *text);
bool traceparent_read_json(struct traceparent *parent, struct json value);

/* NULL if there is none. */
static inline const char *traceparent_text(const struct traceparent *parent)
{
    return *parent->text ? parent->text : NULL;
}
