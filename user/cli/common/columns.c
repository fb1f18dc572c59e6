#include "cli/common/columns.h"

#include <inttypes.h>
#include <pwd.h>
#include <string.h>

void column_add_count(struct buffer *out, int64_t amount)
{
    buffer_add_format(out, "%" PRId64, amount);
}

void column_add_size(struct buffer *out, int64_t amount)
{
    const char *unit = "KMGTPE";
    double size = (double)amount / 1024;

    for (; size >= 999.5; unit++)
        size /= 1024;
    buffer_add_format(out, "%.*f%c", amount && size < 9.95, size, *unit);
}

void column_add_duration(struct buffer *out, int64_t amount)
{
    static const struct {
        int64_t length;
        char name;
    } units[] = {{86400000, 'd'}, {3600000, 'h'}, {60000, 'm'}, {1000, 's'}};
    size_t i = 0;

    while (i + 1 < ARRAY_SIZE(units) && amount < 2 * units[i].length && amount != units[i].length)
        i++;

    int64_t tenths = amount / (units[i].length / 10);

    if (tenths < 100 && tenths % 10)
        buffer_add_format(out, "%" PRId64 ".%" PRId64 "%c", tenths / 10, tenths % 10, units[i].name);
    else
        buffer_add_format(out, "%" PRId64 "%c", tenths / 10, units[i].name);
}

void column_add_share(struct buffer *out, int64_t use, int64_t max, cell_writer *add)
{
    if (use < 0) {
        buffer_add_text(out, "-");
        return;
    }
    add(out, use);
    if (max >= 0) {
        buffer_add_text(out, "/");
        add(out, max);
    }
}

void column_add_use(struct buffer *out, const cJSON *item, const char *name, cell_writer *add)
{
    column_add_share(out, fields_integer(fields_get(item, "usage"), name, -1),
                     fields_integer(fields_get(item, "limits"), name, -1), add);
}

void column_add_command(struct buffer *out, const cJSON *process)
{
    const cJSON *command = fields_get(process, "command");
    size_t start = out->length;
    const cJSON *word;

    if (fields_text(process, "job"))
        buffer_add_format(out, "%s: ", fields_text(process, "job"));
    cJSON_ArrayForEach(word, command) {
        const char *slash = word == command->child ? strrchr(word->valuestring, '/') : NULL;
        bool is_path = slash && !strchr(word->valuestring, ' ');

        buffer_add_format(out, "%s%s", word == command->child ? "" : " ",
                          is_path ? slash + 1 : word->valuestring);
    }
    if (out->length == start)
        buffer_add_text(out, "?");
}

/* The owner comes first, so that no name can push it off the line. */
void column_add_session(struct buffer *out, const cJSON *session)
{
    uid_t uid = (uid_t)fields_integer(session, "uid", 0);
    const struct passwd *user = getpwuid(uid);

    if (fields_text(session, "pod"))
        buffer_add_format(out, "%s/%s", fields_text(session, "namespace") ?: "", fields_text(session, "pod"));
    else if (user)
        buffer_add_text(out, user->pw_name);
    else
        column_add_count(out, uid);
    buffer_add_format(out, ": %s%s", fields_text(session, "name") ?: "",
                      fields_flag(session, "observe") ? " (observe)" : "");
}

void column_add_call(struct buffer *out, const char *id)
{
    const char *dash = strrchr(id, '-');

    buffer_add_format(out, "#%s", dash ? dash + 1 : id);
}

const char *column_call_state(const cJSON *call)
{
    return fields_text(call, "waiting") ?: fields_text(call, "state");
}

void column_add_wait(struct buffer *out, const cJSON *call)
{
    if (!fields_text(call, "waiting"))
        return;
    buffer_add_text(out, "has waited ");
    column_add_duration(out, fields_integer(call, "waited_ms", 0) / 1000 * 1000);
    buffer_add_format(out, " for %s", fields_text(call, "waits_for") ?: "room");
}
