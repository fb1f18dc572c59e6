#include "policy/shell_command.h"

#include <strings.h>
#include <sys/param.h>

#include "policy/model.h"

struct judging {
    const struct policy *policy;
    const struct shell_command *command;
    struct verdict *verdict;
    struct table *judged; /* each tool, with its line if a rule reads that */
};

struct shell_command *shell_command_new(const char *script, const char *agent_tool)
{
    struct shell_command *command = memory_new(1, sizeof(*command));

    command->script = memory_copy(script);
    command->agent_tool = memory_copy(agent_tool);
    programs_read_script(script, &command->programs);
    return command;
}

void shell_command_add_arguments(struct buffer *out, const char *line)
{
    buffer_add_text(out, "{\"command\":");
    json_add_string(out, line, strlen(line));
    buffer_add_text(out, "}");
}

void shell_command_free(struct shell_command *command)
{
    if (!command)
        return;
    programs_release(&command->programs);
    free(command->agent_tool);
    free(command->script);
    free(command);
}

static void add_charge(struct verdict *total, const struct charge *charge, const struct limit *limit)
{
    size_t at = 0;

    while (at < total->charge_count && total->limits[at] != limit)
        at++;
    if (at == POLICY_MAX_CHARGES) {
        total->decision = DECISION_DENY;
        total->rule = limit->rule;
        buffer_add_format(&total->reason,
                          "denied the command: its programs have more than %d counters. Split it up.",
                          POLICY_MAX_CHARGES);
    } else if (at == total->charge_count) {
        total->charges[total->charge_count] = *charge;
        total->limits[total->charge_count++] = limit;
    } else {
        total->charges[at].amount = MAX(total->charges[at].amount, charge->amount);
    }
}

static void merge(struct verdict *total, struct verdict *one)
{
    if (one->decision == DECISION_DENY) {
        *total = *one;
        return;
    }
    if (one->decision == DECISION_HOLD &&
        (total->decision == DECISION_ALLOW || one->approval_timeout < total->approval_timeout)) {
        total->decision = DECISION_HOLD;
        total->rule = one->rule;
        total->approval_timeout = one->approval_timeout;
    }
    for (size_t i = 0; i < one->charge_count && total->decision != DECISION_DENY; i++)
        add_charge(total, &one->charges[i], one->limits[i]);
    verdict_release(one);
}

static bool path_reads(const struct argument_path *path, const char *argument)
{
    return path->text && strncasecmp(path->text, argument, strlen(argument)) == 0;
}

static bool conditions_read(const struct conditions *conditions, const char *argument)
{
    for (size_t i = 0; i < conditions->count; i++) {
        if (path_reads(&conditions->items[i].path, argument))
            return true;
    }
    return false;
}

static bool tool_reads(const struct tool *tool, const char *argument)
{
    for (size_t i = 0; tool && i < tool->rule_count; i++) {
        if (conditions_read(&tool->rules[i].conditions, argument))
            return true;
    }
    for (size_t i = 0; tool && i < tool->limit_count; i++) {
        if (conditions_read(&tool->limits[i].when, argument) ||
            path_reads(&tool->limits[i].amount_from, argument))
            return true;
    }
    return false;
}

static bool can_read(const struct policy *policy, const char *tool, const char *argument)
{
    return tool_reads(policy_find_tool(policy, tool), argument) || tool_reads(&policy->all, argument);
}

/* A long script may have thousands of programs. So each gets only the arguments that a rule can read, and a
 * call that looks the same to the rules is judged once. */
static void judge(const struct judging *judging, const char *tool, const char *line)
{
    const struct policy *policy = judging->policy;
    const char *script = judging->command->script;
    CLEANUP(buffer_release) struct buffer arguments = {0};
    CLEANUP(buffer_release) struct buffer key = {0};
    struct verdict one;

    if (judging->verdict->decision == DECISION_DENY)
        return;
    if (!can_read(policy, tool, "args.command"))
        line = "";
    buffer_add(&key, tool, strlen(tool) + 1);
    buffer_add_text(&key, line);
    if (table_put(judging->judged, key.data, key.length, judging->verdict))
        return;
    buffer_add_text(&arguments, "{\"command\":");
    json_add_string(&arguments, line, strlen(line));
    if (can_read(policy, tool, "args.script")) {
        buffer_add_text(&arguments, ",\"script\":");
        json_add_string(&arguments, script, strlen(script));
    }
    buffer_add_text(&arguments, "}");
    policy_decide(policy, tool, (struct json){arguments.data, arguments.length}, &one);
    merge(judging->verdict, &one);
}

static bool is_named(const struct policy *policy, const char *tool)
{
    return tool && (policy_find_tool(policy, tool) || table_get(&policy->hidden, tool, strlen(tool)));
}

/* Applies only the rules for all tools, to a command that starts no program. */
static void judge_without_listing(struct judging judging, const struct program *program)
{
    struct policy general = *judging.policy;

    general.deny_unlisted = false;
    general.tools_by_name = (struct table){0};
    judging.policy = &general;
    judge(&judging, program->name, program->line);
}

/* `default: deny` and the rules for all tools pass over wrappers and builtins, and accept a script whose
 * interpreter is listed. If the command has nothing else, the rules for all tools still apply, and so does
 * `default: deny` if it sources a file. */
static void judge_program(const struct judging *judging, const struct program *program, bool is_main)
{
    bool by_interpreter = is_named(judging->policy, program->interpreter);
    bool needs_listing =
        program->rank >= RANK_UTILITY || (is_main && judging->command->programs.sources_file);

    if (by_interpreter)
        judge(judging, program->interpreter, program->line);
    if ((program->rank != RANK_NONE && is_named(judging->policy, program->name)) ||
        (needs_listing && !by_interpreter))
        judge(judging, program->name, program->line);
    else if (is_main && !by_interpreter)
        judge_without_listing(*judging, program);
    if (program->is_unknown && judging->verdict->decision == DECISION_DENY)
        buffer_add_text(&judging->verdict->reason,
                        " Here " PROGRAM_UNKNOWN
                        " stands for a program that the command does not spell out.");
}

void shell_command_decide(const struct policy *policy, const struct shell_command *command,
                          struct verdict *verdict)
{
    struct table judged = {0};
    const struct judging judging = {policy, command, verdict, &judged};
    const struct program *named = programs_main(&command->programs);

    *verdict = (struct verdict){.decision = DECISION_ALLOW};
    if (is_named(policy, command->agent_tool))
        judge(&judging, command->agent_tool, command->script);
    for (size_t i = 0; i < command->programs.count && verdict->decision != DECISION_DENY; i++)
        judge_program(&judging, &command->programs.items[i], &command->programs.items[i] == named);
    table_release(&judged, NULL);
}

void shell_command_end_reason(const struct shell_command *command, struct buffer *reason)
{
    if (programs_has_several_commands(&command->programs))
        buffer_add_text(reason, " Nothing of the command ran.");
}
