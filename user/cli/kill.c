#include "cli/commands.h"
#include "cli/query.h"
#include "util/error.h"

static const struct query_syntax syntax = {
    .usage = "Usage: forkfence kill [OPTIONS] ID\n\n"
             "Stops a session or a call, by the ID that `forkfence ps` shows, and tells the\n"
             "agent that an operator did. Exits with 1 if you have no such session or call.\n",
    .missing = "ID is missing",
};

static bool on_answer(void *context, cJSON *answer)
{
    bool *found = context;

    *found = fields_flag(query_done(answer), "found");
    return !*found;
}

int command_kill(int argc, char **argv)
{
    struct query query;
    bool found = false;
    int status;

    if (!query_parse(&query, &syntax, argc, argv, &status))
        return status;

    cJSON *request = fields_new("kill");

    fields_add_text(request, "id", query.operand);
    status = query_run(&query, request, on_answer, &found);
    if (found)
        return EXIT_SUCCESS;
    return status
               ?: log_error(EXIT_FAILURE, "%s not found; `forkfence ps` lists your sessions and calls",
                            query.operand);
}
