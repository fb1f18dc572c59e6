#include "cli/ps_table.h"

#include <inttypes.h>
#include <pwd.h>

#include "cli/screen.h"
#include "control/fields.h"
#include "util/text.h"

enum {
    NARROWEST_ID = 15,
};

struct ps_table {
    struct screen screen;
    int id_width;
};

struct row {
    const char *id;
    struct buffer processes;
    struct buffer memory;
    const char *state;
    struct buffer name;
};

static void row_release(struct row *row)
{
    buffer_release(&row->processes);
    buffer_release(&row->memory);
    buffer_release(&row->name);
}

static void row_print(const struct ps_table *table, bool bold, const char *id, const char *processes,
                      const char *memory, const char *state, const char *name)
{
    screen_print(&table->screen, bold, "%-*s %9s %10s  %-8s  %s", table->id_width, id ?: "", processes,
                 memory, state ?: "", name);
}

static void row_finish(const struct ps_table *table, bool bold, const struct row *row)
{
    row_print(table, bold, row->id, buffer_text(&row->processes), buffer_text(&row->memory), row->state,
              buffer_text(&row->name));
}

static void add_count(struct buffer *out, int64_t count)
{
    buffer_add_format(out, "%" PRId64, count);
}

/* At most four characters. */
static void add_size(struct buffer *out, int64_t bytes)
{
    const char *unit = "KMGTPE";
    double size = (double)bytes / 1024;

    for (; size >= 999.5; unit++)
        size /= 1024;
    buffer_add_format(out, "%.*f%c", bytes && size < 9.95, size, *unit);
}

static void add_use(struct buffer *out, const cJSON *item, const char *name,
                    void (*add)(struct buffer *out, int64_t amount))
{
    int64_t use = fields_integer(fields_get(item, "usage"), name, -1);
    int64_t max = fields_integer(fields_get(item, "limits"), name, -1);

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

static struct row budget_row(const cJSON *item, const char *name_key)
{
    struct row row = {.id = fields_text(item, "id"), .state = fields_text(item, "state")};

    add_use(&row.processes, item, "processes", add_count);
    add_use(&row.memory, item, "memory_bytes", add_size);
    buffer_add_text(&row.name, fields_text(item, name_key) ?: "");
    return row;
}

static void print_process(const struct ps_table *table, const cJSON *process)
{
    CLEANUP(freep) char *id = memory_format("  pid %" PRId64, fields_integer(process, "pid", 0));
    CLEANUP(row_release) struct row row = {.id = id, .state = fields_text(process, "evidence")};
    const cJSON *command = fields_get(process, "command");
    const cJSON *word;

    add_size(&row.memory, fields_integer(process, "memory_bytes", 0));
    if (fields_text(process, "job"))
        buffer_add_format(&row.name, "%s: ", fields_text(process, "job"));
    cJSON_ArrayForEach(word, command) {
        const char *slash = word == command->child ? strrchr(word->valuestring, '/') : NULL;
        bool is_path = slash && !strchr(word->valuestring, ' ');

        buffer_add_format(&row.name, "%s%s", word == command->child ? "" : " ",
                          is_path ? slash + 1 : word->valuestring);
    }
    if (!row.name.length)
        buffer_add_text(&row.name, "?");
    row_finish(table, false, &row);
}

/* `call` is "" for those of no call. */
static void print_processes(const struct ps_table *table, const cJSON *session, const char *call)
{
    const cJSON *processes = fields_get(session, "processes");
    const cJSON *process;

    cJSON_ArrayForEach(process, processes) {
        if (text_equal(fields_text(process, "call") ?: "", call))
            print_process(table, process);
    }
}

static void print_session(const struct ps_table *table, const cJSON *session)
{
    CLEANUP(row_release) struct row row = budget_row(session, "name");
    uid_t uid = (uid_t)fields_integer(session, "uid", 0);
    const struct passwd *user = getpwuid(uid);
    CLEANUP(freep) char *owner = user ? memory_copy(user->pw_name) : memory_format("%u", uid);
    CLEANUP(freep) char *name = buffer_take(&row.name);
    const cJSON *calls = fields_get(session, "calls");
    const cJSON *call;

    /* The owner comes first, so that no name can push it off the line. */
    buffer_add_format(&row.name, "%s: %s%s", owner, name,
                      fields_flag(session, "observe") ? " (observe)" : "");
    row_finish(table, true, &row);
    print_processes(table, session, "");
    cJSON_ArrayForEach(call, calls) {
        CLEANUP(row_release) struct row call_row = budget_row(call, "tool");

        row_finish(table, false, &call_row);
        if (call_row.id)
            print_processes(table, session, call_row.id);
    }
}

static int widest_id(const cJSON *sessions)
{
    size_t width = NARROWEST_ID;
    const cJSON *session;
    const cJSON *call;

    cJSON_ArrayForEach(session, sessions) {
        const cJSON *calls = fields_get(session, "calls");

        cJSON_ArrayForEach(call, calls) {
            size_t length = strlen(fields_text(call, "id") ?: "");

            width = length > width ? length : width;
        }
    }
    return (int)width;
}

void ps_table_print(const cJSON *sessions)
{
    struct ps_table table = {screen_open(), widest_id(sessions)};
    const cJSON *session;

    row_print(&table, false, "ID", "PROCESSES", "MEMORY", "STATE", "NAME");
    cJSON_ArrayForEach(session, sessions)
        print_session(&table, session);
}
