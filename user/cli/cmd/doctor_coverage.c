#include "cli/cmd/doctor_coverage.h"

#include <inttypes.h>
#include <pwd.h>

#include "base/json/json.h"
#include "base/mask.h"
#include "base/proc/command_words.h"
#include "base/proc/procfs.h"
#include "base/table.h"
#include "base/text.h"
#include "cli/common/daemon_query.h"
#include "profile/profile.h"
#include "transport/tap/find_servers.h"

#define GATE_COMMANDS " run exec agent proxy "
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"

enum {
    COMMAND_SHOWN = 80,
};

struct search {
    struct coverage *coverage;
    struct listed_processes processes;
    struct table by_pid;
    struct table covered;  /* the pids that the daemon fences */
    struct table profiles; /* the name of each program that a built-in profile has, to that profile's name */
    bool has_answer;
    bool shares_pids;
};

static bool take_answer(void *context, const struct query_answer *answer)
{
    struct search *search = context;

    search->has_answer = true;
    search->shares_pids = answer->done.pid_namespace == (int64_t)procfs_own_namespace("pid");
    search->coverage->rules = answer->done.fence_rules;
    for (size_t i = 0; i < answer->count; i++) {
        pid_t pid = (pid_t)fields_integer(answer->listed[i]->document, "pid", 0);

        if (answer->listed[i]->op == OP_LISTED_PROCESS && !table_get(&search->covered, &pid, sizeof(pid)))
            table_put(&search->covered, &pid, sizeof(pid), search);
    }
    return false;
}

static void read_profiles(struct table *profiles)
{
    struct profile *profile;

    for (size_t i = 0; (profile = profile_builtin(i)); i++) {
        PROFILE_FOREACH(program, profile->programs)
            table_put(profiles, program->text, strlen(program->text), memory_copy(profile->name));
        profile_free(profile);
    }
}

/* NULL after the last. */
static const char *next_word(const struct buffer *command, const char *word)
{
    word += strlen(word) + 1;
    return word < command->data + command->length ? word : NULL;
}

/* The word that names the process's own program or, under an interpreter, its script. It is NULL if a rule
 * would find no script, as in `python -m`. */
static const char *program_word(const struct buffer *command)
{
    const char *word = buffer_text(command);

    if (!classify_is_interpreter(command))
        return word;
    do
        word = next_word(command, word);
    while (word && text_starts_with(word, "--"));
    return word && *word != '-' ? word : NULL;
}

static const char *profile_of(const struct search *search, const struct listed_process *process)
{
    const char *name = basename(program_word(&process->command) ?: "");

    return table_get(&search->profiles, name, strlen(name));
}

static bool is_candidate(const struct search *search, const struct listed_process *process)
{
    return process->role >= ROLE_SERVER || profile_of(search, process);
}

static bool is_gate(const struct listed_process *process)
{
    const char *program = buffer_text(&process->command);
    const char *command = *program ? next_word(&process->command, program) : NULL;

    return command && text_starts_with(basename(program), "forkfence") &&
           command_words_include(GATE_COMMANDS, command, strlen(command));
}

/* A rule for an agent also covers what that has started, so only the outermost candidate needs one. */
static bool needs_rule(const struct search *search, const struct listed_process *process)
{
    if (!is_candidate(search, process) || table_get(&search->covered, &process->pid, sizeof(pid_t)))
        return false;
    for (int depth = 0; depth < PROCFS_MOST_ANCESTORS; depth++) {
        process = table_get(&search->by_pid, &process->parent, sizeof(pid_t));
        if (!process)
            break;
        if (is_gate(process) || process->role == ROLE_AGENT || profile_of(search, process))
            return false;
    }
    return true;
}

/* The path by which a rule can name the process, or NULL. */
static char *find_program(const struct listed_process *process)
{
    const char *word = program_word(&process->command);

    if (!word || *word == '/')
        return word ? memory_copy(word) : NULL;

    CLEANUP(freep)
    char *link = classify_is_interpreter(&process->command) ? procfs_path(process->pid, "cwd/%s", word)
                                                            : procfs_path(process->pid, "exe");

    return realpath(link, NULL);
}

static void add_yaml_text(struct buffer *out, const char *text)
{
    if (text[strspn(text, PLAIN_CHARACTERS)])
        json_add_string(out, text, strlen(text));
    else
        buffer_add_text(out, text);
}

static char *suggest_rule(const struct listed_process *process, const char *profile, uid_t uid,
                          const char *user)
{
    CLEANUP(freep) char *program = profile ? NULL : find_program(process);
    struct buffer rule = {0};

    buffer_add_text(&rule, profile ? "{agents: [" : program ? "{program: " : "{users: [");
    add_yaml_text(&rule, profile ?: program ?: user);
    buffer_add_text(&rule, program ? "" : "]");
    if (program && process->role == ROLE_SERVER)
        buffer_add_text(&rule, ", as: server");
    /* No rule takes a process of root's unless it names root. */
    if (uid == 0 && (profile || program))
        buffer_add_text(&rule, ", users: [root]");
    buffer_add_text(&rule, "}");
    return buffer_take(&rule);
}

static void add_uncovered(const struct search *search, const struct listed_process *process, uid_t uid)
{
    const struct passwd *account = getpwuid(uid);
    const char *profile = profile_of(search, process);
    CLEANUP(freep) char *user = account ? memory_copy(account->pw_name) : memory_format("%u", uid);
    CLEANUP(freep) char *rule = suggest_rule(process, profile, uid, user);
    cJSON *item = cJSON_CreateObject();

    fields_add_integer(item, "pid", process->pid);
    fields_add_integer(item, "uid", uid);
    fields_add_text(item, "user", user);
    fields_add_text(item, "kind", profile || process->role == ROLE_AGENT ? "agent" : "server");
    fields_add(item, "command", mask_argv_array(buffer_text(&process->command), process->command.length));
    fields_add_text(item, "rule", rule);
    cJSON_AddItemToArray(search->coverage->uncovered, item);
}

/* The daemon shows a user only their own processes, so no others can be judged. */
static void find_uncovered(struct search *search)
{
    struct listed_process *end = search->processes.items + search->processes.count;
    uid_t uid;

    search->coverage->uncovered = cJSON_CreateArray();
    read_profiles(&search->profiles);
    for (struct listed_process *process = search->processes.items; process < end; process++)
        table_put(&search->by_pid, &process->pid, sizeof(pid_t), process);
    for (const struct listed_process *process = search->processes.items; process < end; process++) {
        if (needs_rule(search, process) && procfs_uid(process->pid, &uid) == 0 &&
            (geteuid() == 0 || geteuid() == uid))
            add_uncovered(search, process, uid);
    }
    table_release(&search->by_pid, NULL);
    table_release(&search->profiles, free);
}

/* The daemon is asked last, so that it knows of every process that was found. */
void coverage_read(struct coverage *coverage, const char *daemon, bool searches)
{
    struct search search = {.coverage = coverage};
    bool is_listed = searches && procfs_is_own() && find_servers_list(&search.processes) == 0;
    struct error ignored;

    *coverage = (struct coverage){0};
    if (daemon)
        (void)query_repeat(daemon, &(struct control_message){.op = OP_LIST}, take_answer, &search, &ignored);
    if (searches && !is_listed)
        coverage->obstacle = "/proc does not show the processes of this pid namespace";
    else if (searches && daemon && !search.shares_pids)
        coverage->obstacle = search.has_answer ? "the daemon is in another pid namespace"
                                               : "the daemon did not list its processes";
    else if (searches)
        find_uncovered(&search);
    table_release(&search.covered, NULL);
    find_servers_release(&search.processes);
}

void coverage_add_json(const struct coverage *coverage, cJSON *report)
{
    fields_add(report, "fence_rules",
               coverage->rules.is_set ? cJSON_CreateNumber((double)coverage->rules.value)
                                      : cJSON_CreateNull());
    fields_add(report, "uncovered",
               coverage->uncovered ? cJSON_Duplicate(coverage->uncovered, true) : cJSON_CreateNull());
}

static void add_process(const cJSON *item, struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer words = {0};
    CLEANUP(buffer_release) struct buffer user = {0};
    const char *rule = fields_text(item, "rule");
    const cJSON *word;

    cJSON_ArrayForEach(word, fields_get(item, "command"))
        buffer_add(&words, word->valuestring, strlen(word->valuestring) + 1);
    text_add_printable(&user, fields_text(item, "user"), strlen(fields_text(item, "user")));
    buffer_add_format(out, "%7" PRId64 "  %-10s  %-6s  ", fields_integer(item, "pid", 0), buffer_text(&user),
                      fields_text(item, "kind"));
    mask_argv_line(buffer_text(&words), words.length, COMMAND_SHOWN, out);
    buffer_add_format(out, "\n%29s- ", "");
    text_add_printable(out, rule, strlen(rule));
    buffer_add_text(out, "\n");
}

void coverage_add_text(const struct coverage *coverage, struct buffer *out)
{
    const char *whose = geteuid() == 0 ? "" : " of yours";
    const cJSON *item;

    if (coverage->rules.is_set || coverage->obstacle || coverage->uncovered)
        buffer_add_text(out, "\n");
    if (coverage->rules.is_set)
        buffer_add_format(out, "The daemon has %" PRId64 " `fence` rule%s.\n", coverage->rules.value,
                          coverage->rules.value == 1 ? "" : "s");
    if (coverage->obstacle)
        buffer_add_format(out, "Cannot tell which agents and servers are fenced: %s.\n", coverage->obstacle);
    if (!coverage->uncovered)
        return;
    if (!coverage->uncovered->child) {
        buffer_add_format(out, "No likely agent or MCP server%s runs outside a fence.\n", whose);
        return;
    }
    buffer_add_format(
        out,
        "No rule or gate covers these likely agents and MCP servers%s. Under each is a rule for "
        "the ceiling's `fence`.\n",
        whose);
    cJSON_ArrayForEach(item, coverage->uncovered)
        add_process(item, out);
}

void coverage_release(struct coverage *coverage)
{
    cJSON_Delete(coverage->uncovered);
}
