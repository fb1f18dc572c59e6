#include <stdio.h>

#include "cli/cmd/ps_table.h"
#include "cli/common/commands.h"
#include "cli/common/output.h"
#include "cli/common/session_query.h"

enum {
    PS_VERSION = 1,
};

static const struct query_syntax syntax = {
    .usage = "Usage: forkfence ps [OPTIONS]\n\n"
             "Lists your sessions, their calls and their processes, with what each uses\n"
             "against its limits. Root sees everyone's.\n",
    .has_json = true,
};

int command_ps(int argc, char **argv)
{
    struct query query;
    int status;

    if (!query_parse(&query, &syntax, argc, argv, &status))
        return status;

    CLEANUP(cJSON_Deletep) cJSON *listing = cJSON_CreateObject();
    cJSON *sessions = cJSON_CreateArray();

    fields_add_integer(listing, "v", PS_VERSION);
    fields_add(listing, "sessions", sessions);
    status = session_query(&query, sessions);
    if (status && !sessions->child)
        return status;
    if (query.json) {
        CLEANUP(freep) char *text = fields_print(listing);

        (void)puts(text);
    } else {
        ps_table_print(sessions);
    }
    return output_close(status);
}
