#include "daemon/dashboard/processes.h"

#include <stdio.h>

#include "base/text.h"
#include "protocol/fields.h"

static struct life *life_new(const struct session *session, const char *command)
{
    struct life *life = memory_new(1, sizeof(*life) + strlen(command) + 1);

    memcpy(life->session, session->id, sizeof(life->session));
    memcpy(life->command, command, strlen(command) + 1);
    return life;
}

static size_t life_size(const struct life *life)
{
    return sizeof(*life) + strlen(life->command) + 1;
}

const char *lineage_add(struct lineage *lineage, const struct session *session, const cJSON *record)
{
    CLEANUP(buffer_release) struct buffer command = {0};
    const cJSON *argv = fields_get(record, "argv");
    int pid = (int)fields_integer(record, "pid", 0);

    free(table_remove(&lineage->running, &pid, sizeof(pid)));
    if (lineage->running.count >= LINEAGE_MAX_RUNNING)
        return NULL;
    for (const cJSON *word = argv->child; word && command.length <= LINEAGE_LONGEST_COMMAND;
         word = word->next)
        buffer_add_format(&command, "%s%s", word == argv->child ? "" : " ", word->valuestring);
    if (command.length > LINEAGE_LONGEST_COMMAND) {
        buffer_resize(&command, LINEAGE_LONGEST_COMMAND);
        buffer_add_text(&command, "...");
    }

    struct life *life = life_new(session, buffer_text(&command));

    table_put(&lineage->running, &pid, sizeof(pid), life);
    return life->command;
}

/* After a lost exit, the pid may be another user's by now. */
const char *lineage_command(const struct lineage *lineage, const struct session *session, int pid)
{
    const struct life *life = table_get(&lineage->running, &pid, sizeof(pid));

    return life && text_equal(life->session, session->id) ? life->command : "";
}

struct life *lineage_take(struct lineage *lineage, const struct session *session, const cJSON *record)
{
    int pid = (int)fields_integer(record, "pid", 0);
    struct life *life = life_new(session, lineage_command(lineage, session, pid));

    free(table_remove(&lineage->running, &pid, sizeof(pid)));
    (void)snprintf(life->evidence, sizeof(life->evidence), "%s", fields_text(record, "evidence"));
    life->pid = pid;
    life->ppid = (int)fields_integer(record, "ppid", 0);
    life->status = (int)fields_integer(record, "status", 0);
    life->signal = (int)fields_integer(record, "signal", 0);
    return life;
}

static bool keep_others(void *value, void *id)
{
    struct life *life = value;

    if (!text_equal(life->session, id))
        return true;
    free(life);
    return false;
}

void lineage_forget(struct lineage *lineage, const struct session *session)
{
    table_filter(&lineage->running, keep_others, (void *)session->id);
}

void lineage_release(struct lineage *lineage)
{
    table_release(&lineage->running, free);
}

/* A bare fork says least, and the command that began a storm most. */
static void drop_one(struct offspring *offspring)
{
    size_t at = 0;

    while (at < offspring->count && offspring->lives[at]->command[0])
        at++;
    at = at < offspring->count ? at : 0;
    offspring->size -= life_size(offspring->lives[at]);
    free(offspring->lives[at]);
    memmove(offspring->lives + at, offspring->lives + at + 1,
            (--offspring->count - at) * sizeof(struct life *));
}

void offspring_add(struct offspring *offspring, const struct life *life, bool may_grow)
{
    if (offspring->count == OFFSPRING_MAX || !may_grow) {
        offspring->left_out++;
        if (!may_grow)
            return;
        drop_one(offspring);
    }
    offspring->lives = memory_resize(offspring->lives, offspring->count + 1, sizeof(struct life *));
    offspring->lives[offspring->count++] = memcpy(memory_new(1, life_size(life)), life, life_size(life));
    offspring->size += life_size(life);
}

void offspring_release(struct offspring *offspring)
{
    for (size_t i = 0; i < offspring->count; i++)
        free(offspring->lives[i]);
    free(offspring->lives);
}
