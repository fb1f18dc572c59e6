/* Answers questions about the programs that program.c has found in a command. */
#include "base/proc/program.h"
#include "base/proc/shell_script.h"
#include "base/table.h"
#include "base/text.h"

/* A utility that the command runs directly comes before any secondary program. */
static int precedence(const struct program *program)
{
    return (int)program->rank + (program->rank >= RANK_UTILITY && !program->is_secondary ? RANK_PROGRAM : 0);
}

const struct program *programs_main(const struct programs *programs)
{
    const struct program *best = programs->items;

    for (size_t i = 1; i < programs->count; i++) {
        if (precedence(&programs->items[i]) > precedence(best))
            best = &programs->items[i];
    }
    return best;
}

bool programs_is_simple(const struct programs *programs)
{
    size_t count = 0;

    for (size_t i = 0; i < programs->count; i++)
        count += programs->items[i].rank != RANK_WRAPPER && !text_equal(programs->items[i].name, "cd");
    return count <= 1 && !(programs->constructs & (SHELL_LOOP | SHELL_FUNCTION));
}

/* Whether the limits of the programs that are spelled out would bound what the command uses. */
static bool can_be_covered(const struct programs *programs)
{
    if (programs->repeats || programs->sources_file ||
        programs->constructs & (SHELL_LOOP | SHELL_BACKGROUND | SHELL_FUNCTION))
        return false;
    for (size_t i = 0; i < programs->count; i++) {
        const struct program *at = &programs->items[i];

        /* A shell or a wrapper has this rank if what it runs could not be seen. */
        if (at->is_unknown ||
            (at->rank == RANK_PROGRAM && (program_is_shell(at->name) || program_is_wrapper(at->name))))
            return false;
    }
    return true;
}

void programs_list_covering(const struct programs *programs, struct buffer *names)
{
    const struct program *named = programs_main(programs);
    struct table listed = {0};

    if (!can_be_covered(programs))
        return;
    for (size_t i = 0; i < programs->count; i++) {
        const struct program *at = &programs->items[i];

        if (at->rank == RANK_PROGRAM && !table_put(&listed, at->name, strlen(at->name), at->name))
            buffer_add(names, at->name, strlen(at->name) + 1);
    }
    if (!listed.count && named->rank == RANK_UTILITY)
        buffer_add(names, named->name, strlen(named->name) + 1);
    table_release(&listed, NULL);
}

bool programs_has_several_commands(const struct programs *programs)
{
    return programs->constructs & SHELL_SEVERAL_COMMANDS;
}
