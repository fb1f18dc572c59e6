#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "cli/common/columns.h"
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/output.h"
#include "cli/common/time_flag.h"
#include "history/log_report.h"
#include "protocol/address.h"
#include "protocol/query.h"

enum {
    REPORT_VERSION = 1,
    RETRY_DELAY_MS = 200,
    PATIENT_TRIES = 10, /* after which it says what it waits for */
};

static const char usage[] = "Usage: forkfence report [OPTIONS] [AUDIT...]\n\n"
                            "Sums the calls that ended in a period: stops, CPU, peaks, bytes written and\n"
                            "sandbox time. It reads audit logs and their rotated parts; - is stdin. With no\n"
                            "AUDIT, the host's daemon sums your own calls, or everyone's for root.\n"
                            "A TIME is a duration before now, such as 7d, or RFC 3339: 2026-01-31T09:00Z.\n";

static const struct column {
    const char *heading;
    const char *member;
    int width;
    cell_writer *add;
} columns[] = {
    {"CALLS", "calls", 8, column_add_count},
    {"DENIED", "denied", 7, column_add_count},
    {"STOPPED", "stopped", 7, column_add_count},
    {"CPU", "cpu_ms", 5, column_add_duration},
    {"PROCESSES", "peak_processes", 9, column_add_count},
    {"MEMORY", "peak_memory_bytes", 6, column_add_size},
    {"WRITTEN", "disk_write_bytes", 7, column_add_size},
    {"SANDBOX", "sandbox_ms", 7, column_add_duration},
};

/* The name comes last, so that a long one moves no figure. `sums` is NULL for the headings. */
static void print_row(const struct output *screen, const cJSON *sums, const char *name)
{
    CLEANUP(buffer_release) struct buffer line = {0};

    for (const struct column *column = columns; column < columns + ARRAY_SIZE(columns); column++) {
        CLEANUP(buffer_release) struct buffer cell = {0};

        if (sums)
            column->add(&cell, fields_integer(sums, column->member, 0));
        buffer_add_format(&line, "%*s ", column->width, sums ? buffer_text(&cell) : column->heading);
    }
    output_print(screen, !sums, "%s %s", line.data, name);
}

static void print_table(const cJSON *report, enum report_by by)
{
    static const char *const headings[REPORT_BY_COUNT] = {"USER", "SERVER", "TOOL"};
    const char *since = fields_text(report, "since");
    const char *begins = fields_text(report, "begins");
    int64_t open = fields_integer(report, "open_sandboxes", 0);
    struct output screen = output_open();
    const cJSON *group;

    screen.width = INT_MAX;
    output_print(&screen, false, "Calls that ended%s%s up to %s.", since ? " from " : "", since ?: "",
                 fields_text(report, "until") ?: "1970");
    if (begins && (!since || strcmp(since, begins) < 0))
        output_print(&screen, false, "The record begins%s at %s.", since ? " only" : "", begins);
    print_row(&screen, NULL, headings[by]);
    cJSON_ArrayForEach(group, fields_get(report, "groups")) {
        const char *name = fields_text(group, "name");

        print_row(&screen, group, !name ? "(all others)" : *name ? name : "(unknown)");
    }
    print_row(&screen, fields_get(report, "total"), "(total)");
    output_print(&screen, false, "PROCESSES and MEMORY are the highest peaks of any one call.");
    if (open)
        output_print(&screen, false,
                     "SANDBOX counts %" PRId64 " with no destroy on record to the period's end.", open);
}

static void print_json(const cJSON *report)
{
    CLEANUP(freep) char *text = fields_print(report);

    (void)printf("{\"v\":%d,%s\n", REPORT_VERSION, text + 1);
}

struct daemon_report {
    cJSON *report;
    int tries;
};

static bool on_answer(void *context, const struct query_answer *answer)
{
    struct daemon_report *asked = context;

    if (!answer->count) {
        if (++asked->tries == PATIENT_TRIES)
            log_notice("waiting for the daemon's history to catch up with its audit log");
        (void)poll(NULL, 0, RETRY_DELAY_MS);
        return answer->done.more;
    }

    cJSON *groups = cJSON_CreateArray();
    cJSON *document;

    query_answer_add_documents(answer, groups);
    cJSON_ArrayForEach(document, groups)
        cJSON_DeleteItemFromObjectCaseSensitive(document, "op");
    asked->report = cJSON_DetachItemViaPointer(groups, groups->child->prev);
    fields_add(asked->report, "groups", groups);
    return false;
}

static cJSON *ask_daemon(const char *address, const struct report_message *period)
{
    struct daemon_report asked = {0};
    struct error error = {"the daemon has sent no report"};

    (void)query_repeat(address, &(struct control_message){OP_REPORT, .report = *period}, on_answer, &asked,
                       &error);
    if (!asked.report)
        log_error(0, "%s; `forkfence report AUDIT` reads a log without a daemon", error.text);
    return asked.report;
}

static cJSON *read_logs(char *const *paths, const struct report_message *period)
{
    CLEANUP(report_release)
    struct report report = {report_by_find(period->by), period->since, .until = period->until};
    struct error error;
    int r = log_report_read(paths, &report, &error);

    if (r == 0)
        return report_describe(&report);
    log_error(0, "%s%s", error.text,
              r == -EACCES ? "; without AUDIT, the host's daemon sums your own calls" : "");
    return NULL;
}

int command_report(int argc, char **argv)
{
    struct report_message period = {.until = INT64_MAX};
    const char *socket_path = NULL;
    const char *since = NULL;
    const char *until = NULL;
    const char *json = NULL;
    const struct flag flags[] = {
        {"since", "TIME", "The start of the period (default: that of the record)", .given = &since},
        {"until", "TIME", "Its end (default: now)", .given = &until},
        {"by", "WHAT", "A row for each user (the default), server or tool", .given = &period.by},
        {"json", NULL, "Print JSON, with exact figures", .given = &json},
        {"socket", "PATH", "Ask the daemon that listens there", .given = &socket_path},
        {0},
    };
    int status;
    char **paths = flags_parse(&(struct syntax){usage, flags, 0, .most = argc}, argc, argv, &status);

    if (!paths)
        return status;
    if (*paths && socket_path)
        return flags_refuse(argv[0], "give AUDIT or --socket, not both");
    period.by = period.by ?: "user";
    if (report_by_find(period.by) == REPORT_BY_COUNT)
        return flags_refuse(argv[0], "--by takes user, server or tool, not \"%s\"", period.by);
    status = time_flag_parse(argv[0], "since", since, &period.since)
                 ?: time_flag_parse(argv[0], "until", until, &period.until);
    if (status)
        return status;
    period.until = MAX(1, MIN(period.until, clock_wall()));
    if (period.since > period.until)
        return flags_refuse(argv[0], "--since is later than %s", until ? "--until, or than now" : "now");

    CLEANUP(cJSON_Deletep)
    cJSON *report =
        *paths ? read_logs(paths, &period) : ask_daemon(socket_path ?: ADDRESS_HOST_SOCKET, &period);

    if (!report)
        return EXIT_USAGE;
    if (json)
        print_json(report);
    else
        print_table(report, report_by_find(period.by));
    return output_close(
        fields_text(report, "fault")
            ? log_error(EXIT_FAILURE, "the report lacks the latest calls: %s", fields_text(report, "fault"))
            : EXIT_SUCCESS);
}
