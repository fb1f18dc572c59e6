#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/common/columns.h"
#include "cli/common/commands.h"
#include "cli/common/output.h"
#include "cli/common/policy_changes.h"
#include "cli/common/session_query.h"

enum {
    PS_VERSION = 1,
    NARROWEST_ID = 15,
    WRITTEN_WIDTH = 10, /* with the gap before it */
    NOTABLE_WRITE_BYTES = 1 << 20,
};

static const struct query_syntax syntax = {
    .usage = "Usage: forkfence ps [OPTIONS]\n\n"
             "Lists your sessions, their calls and their processes, with what each uses\n"
             "against its limits. Root sees everyone's. A session is marked if its policy file\n"
             "has changed since it was loaded.\n",
    .has_json = true,
    .has_pod = true,
};

struct ps_table {
    struct output screen;
    int id_width;
    bool has_written; /* the column WRITTEN, which leaves less room for names */
};

struct ps_row {
    const char *id;
    struct buffer processes;
    struct buffer memory;
    struct buffer written;
    const char *state;
    struct buffer name;
};

static void row_release(struct ps_row *row)
{
    buffer_release(&row->processes);
    buffer_release(&row->memory);
    buffer_release(&row->written);
    buffer_release(&row->name);
}

static void row_print(const struct ps_table *table, bool bold, const char *id, const char *processes,
                      const char *memory, const char *written, const char *state, const char *name)
{
    output_print(&table->screen, bold, "%-*s %9s %10s%*s  %-8s  %s", table->id_width, id ?: "", processes,
                 memory, table->has_written ? WRITTEN_WIDTH : 0, table->has_written ? written : "",
                 state ?: "", name);
}

static void row_finish(const struct ps_table *table, bool bold, const struct ps_row *row)
{
    row_print(table, bold, row->id, buffer_text(&row->processes), buffer_text(&row->memory),
              buffer_text(&row->written), row->state, buffer_text(&row->name));
}

static struct ps_row budget_row(const cJSON *item)
{
    struct ps_row row = {.id = fields_text(item, "id"), .state = fields_text(item, "state")};

    column_add_use(&row.processes, item, "processes", column_add_count);
    column_add_use(&row.memory, item, "memory_bytes", column_add_size);
    column_add_use(&row.written, item, "disk_write_bytes", column_add_size);
    return row;
}

static void print_process(const struct ps_table *table, const cJSON *process)
{
    CLEANUP(freep) char *id = memory_format("  pid %" PRId64, fields_integer(process, "pid", 0));
    CLEANUP(row_release) struct ps_row row = {.id = id, .state = fields_text(process, "evidence")};

    column_add_size(&row.memory, fields_integer(process, "memory_bytes", 0));
    column_add_command(&row.name, process);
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

static void print_call(const struct ps_table *table, const cJSON *session, const cJSON *call)
{
    CLEANUP(row_release) struct ps_row row = budget_row(call);
    CLEANUP(buffer_release) struct buffer wait = {0};

    row.state = column_call_state(call);
    buffer_add_text(&row.name, fields_text(call, "tool") ?: "");
    row_finish(table, false, &row);
    column_add_wait(&wait, call);
    if (wait.length)
        output_print(&table->screen, false, "  %s", wait.data);
    if (row.id)
        print_processes(table, session, row.id);
}

static void print_session(const struct ps_table *table, const cJSON *session)
{
    CLEANUP(row_release) struct ps_row row = budget_row(session);
    const cJSON *policy = fields_get(session, "policy");
    const cJSON *calls = fields_get(session, "calls");
    const cJSON *call;

    column_add_session(&row.name, session);
    row_finish(table, true, &row);
    if (fields_flag(policy, "changed"))
        output_print(&table->screen, false, "  policy changed since it was loaded: %s",
                     fields_text(policy, "path"));
    print_processes(table, session, "");
    cJSON_ArrayForEach(call, calls)
        print_call(table, session, call);
}

static bool has_notable_writes(const cJSON *item)
{
    return fields_integer(fields_get(item, "usage"), "disk_write_bytes", 0) >= NOTABLE_WRITE_BYTES ||
           fields_integer(fields_get(item, "limits"), "disk_write_bytes", -1) >= 0;
}

static struct ps_table table_for(const cJSON *sessions)
{
    size_t width = NARROWEST_ID;
    bool has_written = false;
    const cJSON *session;
    const cJSON *call;

    cJSON_ArrayForEach(session, sessions) {
        const cJSON *calls = fields_get(session, "calls");

        has_written |= has_notable_writes(session);
        cJSON_ArrayForEach(call, calls) {
            size_t length = strlen(fields_text(call, "id") ?: "");

            width = length > width ? length : width;
            has_written |= has_notable_writes(call);
        }
    }
    return (struct ps_table){output_open(), (int)width, has_written};
}

static void print_table(const cJSON *sessions)
{
    struct ps_table table = table_for(sessions);
    const cJSON *session;

    row_print(&table, false, "ID", "PROCESSES", "MEMORY", "WRITTEN", "STATE", "NAME");
    cJSON_ArrayForEach(session, sessions)
        print_session(&table, session);
}

int command_ps(int argc, char **argv)
{
    struct query query;
    int status;

    if (!query_parse(&query, &syntax, argc, argv, &status))
        return status;

    CLEANUP(cJSON_Deletep) cJSON *listing = cJSON_CreateObject();
    cJSON *sessions = cJSON_CreateArray();

    fields_add_integer(listing, "v", PS_VERSION);
    fields_add(listing, "sessions", sessions);
    status = session_query(&query, sessions);
    if (status && !sessions->child)
        return status;
    policy_changes_mark(sessions);
    if (query.json) {
        CLEANUP(freep) char *text = fields_print(listing);

        (void)puts(text);
    } else {
        print_table(sessions);
    }
    return output_close(status);
}
