/* A small file of settings, one a line, as any editor may have saved it. */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

/* Appends its text, with no byte order mark and with LF for every line's end. `what` names it in an error. */
int lines_read(struct buffer *text, const char *what, const char *path, size_t limit, struct error *error);
