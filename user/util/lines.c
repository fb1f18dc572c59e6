#include "util/lines.h"

#include <errno.h>

#include "util/text.h"

int lines_read(struct buffer *text, const char *what, const char *path, size_t limit, struct error *error)
{
    CLEANUP(buffer_release) struct buffer file = {0};
    int r = buffer_read_file(&file, path, limit);
    const char *at = buffer_text(&file);

    if (r < 0)
        return error_set(error, r, "cannot read %s %s: %s", what, path, strerror(-r));
    if (strlen(at) != file.length)
        return error_set(error, -EINVAL, "%s is UTF-16, or not text; save it as UTF-8", path);
    if (strncmp(at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        at += strlen(BYTE_ORDER_MARK);
    for (; *at; at++) {
        if (*at != '\r' || at[1] != '\n')
            buffer_add(text, *at == '\r' ? "\n" : at, 1);
    }
    return 0;
}
