#include "daemon/dashboard/processes.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "protocol/fields.h"

static struct process_record *process_record_new(const struct session *session, const char *command)
{
    struct process_record *process = memory_new(1, sizeof(*process) + strlen(command) + 1);

    memcpy(process->session, session->id, sizeof(process->session));
    memcpy(process->command, command, strlen(command) + 1);
    return process;
}

static size_t process_record_size(const struct process_record *process)
{
    return sizeof(*process) + strlen(process->command) + 1;
}

const char *process_records_add(struct process_records *processes, const struct session *session,
                                const cJSON *record)
{
    CLEANUP(buffer_release) struct buffer command = {0};
    const cJSON *argv = fields_get(record, "argv");
    int pid = (int)fields_integer(record, "pid", 0);

    free(table_remove(&processes->running, &pid, sizeof(pid)));
    if (processes->running.count >= PROCESS_RECORDS_MAX_RUNNING) {
        processes->missed_at = clock_monotonic();
        return NULL;
    }
    for (const cJSON *word = argv->child; word && command.length <= PROCESS_RECORDS_LONGEST_COMMAND;
         word = word->next)
        buffer_add_format(&command, "%s%s", word == argv->child ? "" : " ", word->valuestring);
    if (command.length > PROCESS_RECORDS_LONGEST_COMMAND) {
        buffer_resize(&command, text_fit(command.data, command.length, PROCESS_RECORDS_LONGEST_COMMAND));
        buffer_add_text(&command, "...");
    }

    struct process_record *process = process_record_new(session, buffer_text(&command));

    table_put(&processes->running, &pid, sizeof(pid), process);
    return process->command;
}

/* After a lost exit, the pid may be another user's by now. */
const char *process_records_command(const struct process_records *processes, const struct session *session,
                                    int pid)
{
    const struct process_record *process = table_get(&processes->running, &pid, sizeof(pid));

    return process && text_equal(process->session, session->id) ? process->command : "";
}

struct process_record *process_records_take(struct process_records *processes, const struct session *session,
                                            const cJSON *record)
{
    int pid = (int)fields_integer(record, "pid", 0);
    struct process_record *process =
        process_record_new(session, process_records_command(processes, session, pid));

    free(table_remove(&processes->running, &pid, sizeof(pid)));
    (void)snprintf(process->evidence, sizeof(process->evidence), "%s", fields_text(record, "evidence"));
    process->pid = pid;
    process->ppid = (int)fields_integer(record, "ppid", 0);
    process->status = (int)fields_integer(record, "status", 0);
    process->signal = (int)fields_integer(record, "signal", 0);
    return process;
}

static bool keep_others(void *value, void *id)
{
    struct process_record *process = value;

    if (!text_equal(process->session, id))
        return true;
    free(process);
    return false;
}

void process_records_forget(struct process_records *processes, const struct session *session)
{
    table_filter(&processes->running, keep_others, (void *)session->id);
}

void process_records_release(struct process_records *processes)
{
    table_release(&processes->running, free);
}

/* Marks the parent of `added`, and `added` itself if it has a child in the list. */
static void mark_parents(const struct exited_processes *exited, struct process_record *added)
{
    for (size_t i = 0; i < exited->count; i++) {
        exited->items[i]->is_parent |= exited->items[i]->pid == added->ppid;
        added->is_parent |= exited->items[i]->ppid == added->pid;
    }
}

/* A parent holds the tree together. Of the others, a bare fork says least. The first command may be the one
 * that began a storm, whose children have yet to end. */
static size_t least_telling(const struct exited_processes *exited)
{
    size_t found = 0;

    for (size_t i = 0; i < exited->count; i++) {
        if (exited->items[i]->is_parent)
            continue;
        if (!exited->items[i]->command[0])
            return i;
        found = found ?: i;
    }
    return found ?: exited->count - 1;
}

static void drop_one(struct exited_processes *exited)
{
    size_t at = least_telling(exited);

    exited->size -= process_record_size(exited->items[at]);
    free(exited->items[at]);
    memmove(exited->items + at, exited->items + at + 1,
            (--exited->count - at) * sizeof(struct process_record *));
}

void exited_processes_add(struct exited_processes *exited, const struct process_record *process,
                          bool may_grow)
{
    exited->left_out += !may_grow || exited->count == EXITED_PROCESSES_MAX;
    if (!may_grow)
        return;

    struct process_record *copy =
        memcpy(memory_new(1, process_record_size(process)), process, process_record_size(process));

    mark_parents(exited, copy);
    if (exited->count == EXITED_PROCESSES_MAX)
        drop_one(exited);
    exited->items = memory_resize(exited->items, exited->count + 1, sizeof(struct process_record *));
    exited->items[exited->count++] = copy;
    exited->size += process_record_size(process);
}

void exited_processes_release(struct exited_processes *exited)
{
    for (size_t i = 0; i < exited->count; i++)
        free(exited->items[i]);
    free(exited->items);
}
