#include "daemon/core/culprit.h"

#include <string.h>

#include "base/proc/procfs.h"
#include "daemon/core/disk_usage.h"
#include "daemon/core/probe_events.h"
#include "daemon/core/reaper.h"
#include "daemon/rules/advice.h"

enum {
    MOST_ANCESTORS = 16,
    MOST_CPU_READINGS = 256,
    TELLING_SHARE = 16, /* a process with less than this part of a memory limit does not explain it */
};

struct running_command {
    uint32_t pid;
    uint32_t ppid;
    uint32_t job; /* its index, and then its serial */
    uint32_t serial;
    uint32_t pages;
    enum sizing sizing;
    size_t children; /* valid only during a search */
    char *line;
};

/* A search among the processes of one job, or of one call. */
struct search {
    struct session *session;
    const struct call *call;
    const struct job *job;
    struct running_command **commands;
    size_t count;
};

static struct running_command *command_of(const struct session *session, uint32_t pid)
{
    return table_get(&session->running_commands, &pid, sizeof(pid));
}

static void command_free(void *value)
{
    struct running_command *command = value;

    if (command)
        free(command->line);
    free(command);
}

static struct running_command *remember(const struct job *job, const struct probe_event *event,
                                        const char *line, enum sizing sizing)
{
    struct running_command *command = memory_new(1, sizeof(*command));

    *command = (struct running_command){event->pid,  event->ppid,      event->job,
                                        job->serial, .sizing = sizing, .line = memory_copy(line)};
    command_free(table_put(&job->session->running_commands, &event->pid, sizeof(event->pid), command));
    return command;
}

void culprit_follow(const struct job *job, const struct probe_event *event, const char *argv, size_t length)
{
    struct session *session = job->session;

    if (event->kind == EVENT_EXIT) {
        command_free(table_remove(&session->running_commands, &event->pid, sizeof(event->pid)));
    } else if (event->kind == EVENT_EXEC) {
        remember(job, event, job->last_command, advice_read_sizing(argv, length));
    } else {
        struct running_command *command = command_of(session, event->pid);
        const struct running_command *parent = command_of(session, event->ppid);

        /* A child that has not exec'd runs the program of its parent. */
        if (!command && parent)
            command = remember(job, event, parent->line, parent->sizing);
        if (command)
            command->pages = event->output;
    }
}

static bool rename_if_of_job(void *value, void *context)
{
    struct running_command *command = value;
    const struct job *job = context;

    if (command->serial == job->serial) {
        free(command->line);
        command->line = memory_copy(job->last_command);
    }
    return true;
}

void culprit_rename_all(struct job *job, const char *text)
{
    job_remember_command(job, text, strlen(text));
    table_filter(&job->session->running_commands, rename_if_of_job, job);
}

static bool keep_if_job_lives(void *value, void *daemon)
{
    const struct running_command *command = value;
    const struct job *job = ((struct daemon *)daemon)->jobs[command->job];
    bool lives = job && job->serial == command->serial && job->live;

    if (!lives)
        command_free(value);
    return lives;
}

void culprit_sweep(struct session *session)
{
    table_filter(&session->running_commands, keep_if_job_lives, session->daemon);
}

void culprit_release(struct session *session)
{
    table_release(&session->running_commands, command_free);
}

static bool is_searched(const struct search *search, uint32_t index)
{
    const struct job *job = search->session->daemon->jobs[index];

    return job && (search->job ? job == search->job : job->call == search->call);
}

static bool collect(void *value, void *context)
{
    struct running_command *command = value;
    struct search *search = context;

    command->children = 0;
    if (is_searched(search, command->job) &&
        search->session->daemon->jobs[command->job]->serial == command->serial)
        search->commands[search->count++] = command;
    return true;
}

static void count_child(const struct search *search, uint32_t ppid)
{
    struct running_command *parent = command_of(search->session, ppid);

    if (parent)
        parent->children++;
}

/* A child that never execs sends no event, so only the probe's list has it. */
static void count_silent_children(const struct search *search)
{
    const struct process_list *list = reaper_list_processes(search->session->daemon);

    for (const struct process *one = list->processes; one < list->processes + list->count; one++) {
        if (is_searched(search, one->job) && !one->surplus && !command_of(search->session, one->pid))
            count_child(search, one->ppid);
    }
}

static uint64_t measure(const struct running_command *command, int limit)
{
    struct procfs_stat stat = {0};

    if (limit == LIMIT_CPU_TIME)
        return procfs_stat((pid_t)command->pid, &stat) < 0 ? 0 : stat.cpu_ticks;
    return limit == LIMIT_MEMORY ? command->pages : command->children;
}

static const struct running_command *find_largest(const struct search *search, int limit)
{
    const struct running_command *largest = NULL;
    uint64_t most = 0;

    for (size_t i = 0; i < search->count && (limit != LIMIT_CPU_TIME || i < MOST_CPU_READINGS); i++) {
        uint64_t use = measure(search->commands[i], limit);

        if (use > most) {
            most = use;
            largest = search->commands[i];
        }
    }
    return largest;
}

/* The parallel build that the process is part of, or NULL. */
static const struct running_command *find_build(const struct search *search,
                                                const struct running_command *command)
{
    for (int i = 0; command && i < MOST_ANCESTORS && is_searched(search, command->job); i++) {
        if (command->sizing == SIZING_JOBS && command->children > 1)
            return command;
        command = command_of(search->session, command->ppid);
    }
    return NULL;
}

static const struct running_command *find_by_memory(const struct search *search, uint64_t limit_pages)
{
    const struct running_command *largest = find_largest(search, LIMIT_MEMORY);
    const struct running_command *build =
        find_build(search, largest ?: find_largest(search, LIMIT_PROCESSES));
    uint64_t pages = largest ? largest->pages : 0;

    if (build && pages < limit_pages / 2)
        return build;
    return pages >= limit_pages / TELLING_SHARE ? largest : NULL;
}

static const struct running_command *find(struct search *search, const struct breach *breach)
{
    table_filter(&search->session->running_commands, collect, search);
    for (size_t i = 0; i < search->count; i++)
        count_child(search, search->commands[i]->ppid);
    switch (breach->limit) {
    case LIMIT_MEMORY:
        return find_by_memory(search, breach->max / (uint64_t)getpagesize());
    case LIMIT_PROCESSES:
        count_silent_children(search);
        return find_largest(search, LIMIT_PROCESSES);
    case LIMIT_CPU_TIME:
        return find_largest(search, LIMIT_CPU_TIME);
    case LIMIT_THREADS:
    case LIMIT_SPAWN_RATE:
    case LIMIT_UNREAPED:
        /* The probe counts these only by job, and whoever starts most is the likeliest to reach the limit. */
        for (size_t i = 0; i < search->count; i++) {
            if (search->commands[i]->pid == search->session->pid_at_limit)
                return search->commands[i];
        }
        return NULL;
    default:
        return NULL;
    }
}

struct culprit culprit_find(const struct breach *breach, const struct call *call, const struct job *job)
{
    struct session *session = job ? job->session : call->session;
    CLEANUP(freep)
    struct running_command **commands =
        memory_new(session->running_commands.count + 1, sizeof(struct running_command *));
    struct search search = {session, call, job, commands, 0};
    const struct running_command *found = session->running_commands.count ? find(&search, breach) : NULL;
    struct culprit culprit = {.line = job ? job->last_command : call->last_command};

    if (found)
        culprit = (struct culprit){found->line, .used_most = true, found->sizing, found->children};
    if (breach->limit == LIMIT_DISK_WRITES || breach->limit == LIMIT_DISK_FREE) {
        const struct running_command *writer =
            command_of(session, disk_usage_name_file(call, job, breach->device, culprit.file));

        culprit.line = writer ? writer->line : culprit.line;
        culprit.used_most = writer;
    }
    return culprit;
}
