/* `approvals`, `approve` and `deny`. */
#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/common/actions.h"
#include "cli/common/commands.h"
#include "cli/common/daemon_query.h"
#include "cli/common/output.h"
#include "protocol/approval.h"

enum {
    APPROVALS_VERSION = 1,
};

static const struct query_syntax list_syntax = {
    .usage = "Usage: forkfence approvals [OPTIONS]\n\n"
             "Lists the calls that await approval, with their arguments. `forkfence approve`\n"
             "and `forkfence deny` decide them.\n",
    .has_json = true,
};

static bool on_answer(void *approvals, const struct query_answer *answer)
{
    int64_t left_out = answer->done.left_out;

    if (left_out)
        log_notice("%" PRId64 " newer calls do not fit in this list; decide some, and ask again", left_out);
    query_answer_add_documents(answer, approvals);
    return true;
}

static void print_json(const cJSON *approvals)
{
    const cJSON *approval;

    (void)printf("{\"v\":%d,\"approvals\":[", APPROVALS_VERSION);
    cJSON_ArrayForEach(approval, approvals) {
        CLEANUP(freep) char *text = approval_to_json(approval);

        (void)printf("%s%s", text, approval->next ? "," : "");
    }
    (void)puts("]}");
}

/* Not cut to the screen's width: what is approved must have been seen. */
static void print_field(const char *label, const char *text)
{
    CLEANUP(buffer_release) struct buffer line = {0};

    text_add_printable(&line, text ?: "", strlen(text ?: ""));
    (void)printf("  %-10s %s\n", label, buffer_text(&line));
}

static void print_approval(const struct output *screen, const cJSON *approval)
{
    CLEANUP(buffer_release) struct buffer left = {0};

    units_format_duration((uint64_t)(fields_integer(approval, "remaining_ms", 0) + 999) / 1000 * 1000, &left);
    output_print(screen, true, "%s  uid %" PRId64 ", %s left", fields_text(approval, "id") ?: "",
                 fields_integer(approval, "uid", -1), buffer_text(&left));
    print_field("server", fields_text(approval, "name"));
    print_field("grant", fields_text(approval, "grant"));
    print_field("tool", fields_text(approval, "tool"));
    print_field("arguments", fields_text(approval, "arguments"));
    if (fields_flag(approval, "truncated"))
        print_field("WARNING", "The arguments are longer than this, and the rest cannot be shown.");
}

int command_approvals(int argc, char **argv)
{
    struct query query;
    int status;

    if (!query_parse(&query, &list_syntax, argc, argv, &status))
        return status;

    CLEANUP(cJSON_Deletep) cJSON *approvals = cJSON_CreateArray();
    struct output screen = output_open();

    status = query_run(&query, &(struct control_message){.op = OP_APPROVALS}, on_answer, approvals);
    if (status && !approvals->child)
        return status;
    if (query.json)
        print_json(approvals);
    else if (!approvals->child)
        output_print(&screen, false, "No call awaits approval.");
    for (const cJSON *approval = approvals->child; approval && !query.json; approval = approval->next)
        print_approval(&screen, approval);
    return output_close(status);
}

static const struct query_syntax approve_syntax = {
    .usage = "Usage: forkfence approve [OPTIONS] ID\n\n"
             "Lets a waiting call go, by the ID that `forkfence approvals` shows. Exits with 1\n"
             "if no such call waits, or if you may not approve it.\n",
    .missing = "ID is missing",
};

static const struct query_syntax deny_syntax = {
    .usage = "Usage: forkfence deny [OPTIONS] ID\n\n"
             "Denies a waiting call, by the ID that `forkfence approvals` shows. Exits with 1\n"
             "if no such call waits.\n",
    .missing = "ID is missing",
    .has_reason = true,
};

int command_approve(int argc, char **argv)
{
    struct query query;
    int status;

    return query_parse(&query, &approve_syntax, argc, argv, &status) ? approve_call(&query) : status;
}

int command_deny(int argc, char **argv)
{
    struct query query;
    int status;

    return query_parse(&query, &deny_syntax, argc, argv, &status) ? deny_call(&query) : status;
}
