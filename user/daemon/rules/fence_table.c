#include "daemon/rules/fence_table.h"

#include <assert.h>
#include <errno.h>
#include <sys/stat.h>

#include "base/proc/command_words.h"
#include "base/text.h"
#include "policy/host_rules.h"
#include "profile/profile.h"

static_assert(POLICY_MAX_OVERRIDES == RULE_NO_OVERRIDE, "the probe has limits for each override");
static_assert(FENCE_MAX_NARROWED_RULES + 2 <= 64, "each of these rules has a bit of its own");
static_assert(FENCE_MAX_PROGRAM_BYTES < RULE_TEXT_SIZE - 1,
              "a path that was cut short must not match a file");

static struct rule_program *program_entry(struct fence_table *table, const char *text, bool is_prefix)
{
    for (size_t i = 0; i < table->program_count; i++) {
        if (table->programs[i].is_prefix == is_prefix && text_equal(table->programs[i].text, text))
            return &table->programs[i].program;
    }
    table->programs = memory_resize(table->programs, table->program_count + 1, sizeof(*table->programs));
    table->programs[table->program_count] = (struct fence_program_entry){memory_copy(text), is_prefix, {0}};
    return &table->programs[table->program_count++].program;
}

static void add_names(struct fence_table *table, const char *const *names, struct fence_user_entry entry)
{
    for (; (entry.name = *names); names++) {
        table->needs |= entry.is_group ? RULES_NEED_GROUPS : RULES_NEED_UID;
        table->users = memory_resize(table->users, table->user_count + 1, sizeof(*table->users));
        table->users[table->user_count++] = entry;
    }
}

static void add_users(struct fence_table *table, const struct user_selector *who, struct rule_user user)
{
    add_names(table, who->users, (struct fence_user_entry){.line = who->line, .user = user});
    add_names(table, who->groups,
              (struct fence_user_entry){.line = who->line, .is_group = true, .user = user});
}

/* The first rule that names a program says whether it is a server. */
static void cover(struct rule_program *program, uint64_t sets, bool as_server)
{
    if (!program->sets)
        program->as_server = as_server;
    program->sets |= sets;
}

/* The kernel knows a binary by its real path, so links among the directories are followed. A link that the
 * rule itself names is not: a virtual environment's python must not stand for every Python on the host. */
static void add_program(struct fence_table *table, const struct fence_rule *rule, uint64_t sets)
{
    const char *name = strrchr(rule->program, '/') + 1;
    CLEANUP(freep) char *directory = memory_copy_n(rule->program, (size_t)(name - rule->program));
    CLEANUP(freep) char *real = realpath(directory, NULL);
    CLEANUP(freep) char *resolved = real && real[1] ? memory_format("%s/%s", real, name) : NULL;

    table->needs |= RULES_NEED_PATH;
    cover(program_entry(table, rule->program, !*name), sets, rule->as_server);
    if (resolved && strlen(resolved) <= FENCE_MAX_PROGRAM_BYTES)
        cover(program_entry(table, resolved, !*name), sets, rule->as_server);
}

static void warn_of_directory(const struct fence_rule *rule, const char *file)
{
    struct stat status;

    if (strrchr(rule->program, '/')[1] && stat(rule->program, &status) == 0 && S_ISDIR(status.st_mode))
        log_notice("%s:%d: \"%s\" is a directory, so the rule takes nothing; add a final slash for the "
                   "programs below it",
                   file, rule->line, rule->program);
}

/* Adds the agent with this name, or with NULL every agent. Returns whether there was any. */
static bool add_agents(struct fence_table *table, const char *name, uint64_t sets)
{
    struct profile *profile;
    bool found = false;

    table->needs |= RULES_NEED_NAME;
    for (size_t i = 0; (profile = profile_builtin(i)); i++) {
        const struct node *programs = !name || text_equal(profile->name, name) ? profile->programs : NULL;

        PROFILE_FOREACH(program, programs) {
            cover(program_entry(table, program->text, false), sets, false);
            found = true;
        }
        profile_free(profile);
    }
    return found;
}

static int refuse_agent(const char *file, const struct fence_rule *rule, const char *name,
                        struct error *error)
{
    CLEANUP(buffer_release) struct buffer known = {0};
    struct profile *profile;

    for (size_t i = 0; (profile = profile_builtin(i)); i++) {
        if (profile->programs)
            buffer_add_format(&known, "%s, ", profile->name);
        profile_free(profile);
    }
    return error_set(error, -EINVAL, "%s:%d: no agent is named \"%s\": write %sor all, or name its program",
                     file, rule->line, name, buffer_text(&known));
}

static int add_rule(struct fence_table *table, const struct fence_rule *rule, uint64_t *next_set,
                    const char *file, struct error *error)
{
    bool by_user = !fence_rule_names_programs(rule);
    uint64_t sets = by_user ? USERS_FENCED : USERS_BUT_ROOT;

    /* Which pods these select is in a map of its own: see probe/pod_rules.h. */
    if (rule->is_for_pods) {
        table->needs |= RULES_BY_POD;
        return 0;
    }
    if (!by_user && !user_selector_is_empty(&rule->who))
        sets = *next_set <<= 1;
    add_users(table, &rule->who, (struct rule_user){sets, RULE_NO_OVERRIDE});
    if (rule->program) {
        add_program(table, rule, sets);
        warn_of_directory(rule, file);
    }
    /* An agent among all that a user runs has calls of its own. */
    if (rule->all_agents || by_user)
        add_agents(table, NULL, sets);
    /* The probe needs the path to recognise the daemon's own file. */
    table->needs |= by_user ? RULES_BY_USER | RULES_NEED_PATH : 0;
    for (const char *const *name = rule->agents; *name; name++) {
        if (!add_agents(table, *name, sets))
            return refuse_agent(file, rule, *name, error);
    }
    return 0;
}

/* The probe finds only the longest entry, so each also gets the users of the directories above it. */
static void inherit_from_directories(struct fence_table *table)
{
    for (size_t i = 0; i < table->program_count; i++) {
        for (size_t j = 0; j < table->program_count; j++) {
            const struct fence_program_entry *above = &table->programs[j];

            if (above->is_prefix && text_starts_with(table->programs[i].text, above->text))
                table->programs[i].program.sets |= above->program.sets;
        }
    }
}

/* With `any_version`, "python" also stands for "python3.12". */
static void add_interpreters(struct fence_table *table, const char *word, bool any_version)
{
    for (size_t length; (length = strcspn(word += strspn(word, " "), " ")); word += length) {
        CLEANUP(freep) char *name = memory_copy_n(word, length);

        program_entry(table, name, any_version)->is_interpreter = true;
    }
}

static void spare_daemon(struct fence_table *table)
{
    CLEANUP(freep) char *path = realpath("/proc/self/exe", NULL);

    if (path)
        *program_entry(table, path, false) = (struct rule_program){.is_daemon = true};
}

int fence_table_build(const struct policy *policy, const char *file, struct fence_table *table,
                      struct error *error)
{
    const struct user_selector *who;
    const struct fence_rule *rule;
    uint64_t next_set = USERS_FENCED;
    int r = 0;

    *table = (struct fence_table){0};
    for (size_t i = 0; r == 0 && (rule = policy_fence_rule(policy, i)); i++)
        r = add_rule(table, rule, &next_set, file, error);
    if (r < 0 || !table->needs)
        return r;
    for (size_t i = 0; (who = policy_override_selector(policy, i)); i++)
        add_users(table, who, (struct rule_user){.override = i});
    inherit_from_directories(table);
    add_interpreters(table, PROGRAM_SHELLS, false);
    add_interpreters(table, PROGRAM_INTERPRETERS, true);
    spare_daemon(table);
    if (table->user_count > PROBE_MAX_RULE_ENTRIES)
        return error_set(error, -E2BIG,
                         "%s: the rules and overrides name more than %d users and groups: use groups", file,
                         PROBE_MAX_RULE_ENTRIES);
    return 0;
}

void fence_table_release(struct fence_table *table)
{
    for (size_t i = 0; i < table->program_count; i++)
        free(table->programs[i].text);
    free(table->programs);
    free(table->users);
    *table = (struct fence_table){0};
}
