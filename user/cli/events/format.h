/* An event as one line for a person. */
#pragma once

#include "audit/record.h"

/* Whether a word of --event names the event, or the family before its dot. */
bool event_line_fits(const char *event, const char *word, size_t length);
/* Whether it names any event that this version writes. */
bool event_line_knows(const char *word, size_t length);

/* Appends a harmless line, without its newline. `tool` may be NULL. */
void event_line_add(struct buffer *out, const struct record *entry, const char *tool, bool styled);
