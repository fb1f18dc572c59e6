#include <stdio.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/common/commands.h"
#include "cli/common/daemon_query.h"
#include "cli/common/output.h"

static const struct query_syntax syntax = {
    .usage = "Usage: forkfence dashboard [OPTIONS]\n\n"
             "Prints a link to the dashboard of each daemon that serves one. A link works\n"
             "once, within 5 minutes, and shows what you may see. With --control, the page\n"
             "may also do what `forkfence kill` and `forkfence sandboxes forget` may. Exits\n"
             "with 1 if no daemon serves one, or if it runs inside a fence.\n",
    .has_control = true,
    .has_json = true,
};

static bool on_answer(void *dashboards, const struct query_answer *answer)
{
    const struct done_message *done = &answer->done;

    if (!done->link)
        return true;

    cJSON *dashboard = cJSON_CreateObject();

    fields_add_text(dashboard, "link", done->link);
    fields_add_text(dashboard, "url", done->url);
    fields_add_text(dashboard, "token", done->token);
    fields_add_flag(dashboard, "control", done->control);
    cJSON_AddItemToArray(dashboards, dashboard);
    return true;
}

static void print_json(const cJSON *dashboards)
{
    CLEANUP(freep) char *text = fields_print(dashboards);

    (void)printf("{\"v\":1,\"dashboards\":%s}\n", text);
}

static void print_links(const cJSON *dashboards)
{
    const cJSON *dashboard;

    cJSON_ArrayForEach(dashboard, dashboards) {
        CLEANUP(buffer_release) struct buffer line = {0};
        const char *link = fields_text(dashboard, "link");

        text_add_printable(&line, link, strlen(link));
        (void)puts(buffer_text(&line));
    }
}

/* An older daemon ignores --control. Returns an exit status. */
static int check_control(const cJSON *dashboards)
{
    const cJSON *dashboard;
    int status = EXIT_SUCCESS;

    cJSON_ArrayForEach(dashboard, dashboards) {
        if (!fields_flag(dashboard, "control"))
            status = log_error(EXIT_FAILURE,
                               "the daemon at %s is too old for --control, so its link cannot stop anything; "
                               "restart that daemon, or use `forkfence kill`",
                               fields_text(dashboard, "url") ?: "");
    }
    return status;
}

int command_dashboard(int argc, char **argv)
{
    struct query query;
    int status;

    if (!query_parse(&query, &syntax, argc, argv, &status))
        return status;

    CLEANUP(cJSON_Deletep) cJSON *dashboards = cJSON_CreateArray();
    struct control_message request = {OP_DASHBOARD, .dashboard.control = query.control};

    status = query_run(&query, &request, on_answer, dashboards);
    if (!dashboards->child)
        return status
                   ?: log_error(EXIT_FAILURE, "no daemon serves a dashboard: start `forkfence daemon` with "
                                              "--listen PORT, or a session with --dashboard PORT");
    if (query.json)
        print_json(dashboards);
    else
        print_links(dashboards);
    if (query.control)
        status = check_control(dashboards) ?: status;
    return output_close(status);
}
