/* Reads a small file with one setting on each line, in whatever form an editor has saved it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends its text, with no byte order mark and with LF for every line's end. `what` names it in an error.
 * A character that is not what it looks like draws a warning on stderr, unless its line is a comment. */
int settings_file_read(struct buffer *text, const char *what, const char *path, size_t limit,
                       struct error *error);
