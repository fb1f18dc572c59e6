#include "base/io/settings_file.h"

#include <errno.h>

#include "base/lookalike.h"
#include "base/text.h"

/* The line may hold a secret, so the warning does not quote it. */
static void warn_of_lookalikes(const char *path, const char *text)
{
    for (unsigned number = 1; *text; number++) {
        const char *end = strchrnul(text, '\n');
        struct lookalike found;

        if (text[strspn(text, " \t")] != '#' && lookalike_find(text, end, &found))
            log_notice("%s:%u: column %u has %s, which is taken as it is; retype it unless you mean it", path,
                       number, text_locate(text, found.at).column, found.name);
        text = *end ? end + 1 : end;
    }
}

int settings_file_read(struct buffer *text, const char *what, const char *path, size_t limit,
                       struct error *error)
{
    CLEANUP(buffer_release) struct buffer file = {0};
    int r = buffer_read_file(&file, path, limit);
    const char *at = buffer_text(&file);

    if (r < 0)
        return error_set(error, r, "cannot read %s %s: %s", what, path, strerror(-r));
    if (strlen(at) != file.length)
        return error_set(error, -EINVAL, "%s is UTF-16, or not text; save it as UTF-8", path);
    at += text_byte_order_mark(at, file.length);
    for (; *at; at++) {
        if (*at != '\r' || at[1] != '\n')
            buffer_add(text, *at == '\r' ? "\n" : at, 1);
    }
    warn_of_lookalikes(path, buffer_text(text));
    return 0;
}
