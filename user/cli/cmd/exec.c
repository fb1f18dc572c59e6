#include <stdio.h>

#include "base/proc/exit_code.h"
#include "base/text.h"
#include "cli/common/commands.h"
#include "cli/common/exit_status.h"
#include "cli/common/session_flags.h"
#include "gate/calls/reports.h"

static const struct options_syntax syntax = {
    .usage = "Usage: forkfence exec [OPTIONS] --tool NAME -- COMMAND [ARGUMENT...]\n\n"
             "Runs a command as one call of the tool NAME. Exits as the command did; with 1\n"
             "if the call is denied; and never with 0 if it is stopped (137 when killed).\n",
    .needs_tool = true,
};

/* The texts that are meant for an agent begin with "forkfence:" already. */
static void tell(const char *text)
{
    CLEANUP(buffer_release) struct buffer line = {0};

    text_add_printable(&line, text, strlen(text));
    (void)fprintf(stderr, "%s\n", buffer_text(&line));
}

static void tell_once(void *has_told, const char *text)
{
    if (!*(bool *)has_told)
        tell(text);
    *(bool *)has_told = true;
}

static void tell_denial(const struct gate_call *call)
{
    struct told_list told = {0};

    told_list_add_call(&told, call);
    tell(call->text);
    told_list_report(&told, !ferror(stderr));
}

static void add_arguments(struct buffer *arguments, char *const *command)
{
    CLEANUP(buffer_release) struct buffer line = {0};

    for (char *const *word = command; *word; word++)
        buffer_add_format(&line, "%s%s", word == command ? "" : " ", *word);
    shell_command_add_arguments(arguments, buffer_text(&line));
}

static void run_command(struct gate_session *session, struct gate_call *call)
{
    gate_session_start(session, call->admitted ? call->number : 0, -1, -1);
    while (session->state == GATE_SESSION_OPEN && !session->child.exited)
        gate_session_step(session);
    if (session->state != GATE_SESSION_OPEN)
        return;
    gate_call_end(call, session->child.status ? "error" : "ok");
    while (call->state == CALL_ENDING)
        gate_session_step(session);
}

/* Returns whether the call was denied or stopped. */
static bool run_call(struct gate_session *session, const char *tool)
{
    CLEANUP(buffer_release) struct buffer arguments = {0};
    bool has_told_of_wait = false;

    add_arguments(&arguments, session->options->command);

    struct gate_call_options options = {tool, .arguments = {arguments.data, arguments.length},
                                        .waits = tell_once, .owner = &has_told_of_wait};

    (void)traceparent_read(&options.traceparent, getenv(TRACEPARENT_VARIABLE));

    CLEANUP(gate_call_freep) struct gate_call *call = gate_call_start(&session->calls.own, &options);

    if (call->state == CALL_HELD)
        log_notice("%s waits for a person's approval", tool);
    while (gate_call_is_waiting(call) || call->state == CALL_ADMITTING)
        gate_session_step(session);

    bool is_denied = call->state == CALL_DENIED;

    if (is_denied)
        tell_denial(call);
    else if (session->state == GATE_SESSION_OPEN)
        run_command(session, call);
    gate_session_finish(session);
    if (call->text && !is_denied)
        tell(call->text);
    for (char *note; (note = gate_client_take_note(&session->calls.own)); free(note))
        tell(note);
    return call->text;
}

int command_exec(int argc, char **argv)
{
    CLEANUP(options_release) struct options options = {.session.interactive = true};
    struct gate_session session;
    int status;

    if (!options_parse(&options, &syntax, argc, argv, &status))
        return status;
    options_set_unenforced(&options.session, 1U << RESOURCE_SHUTDOWN_GRACE,
                           "exec does not close its command's input");

    bool refused = gate_session_open(&session, &options.session) && run_call(&session, options.tool);

    status = gate_session_end(&session);
    if (refused)
        return exit_code_of(status) ?: EXIT_FAILURE;
    return exit_status_pass_on(status);
}
