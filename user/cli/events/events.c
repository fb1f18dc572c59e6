#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/proc/accounts.h"
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/output.h"
#include "cli/common/pod_flag.h"
#include "cli/common/time_flag.h"
#include "cli/events/filter.h"
#include "cli/events/format.h"
#include "cli/events/from_daemon.h"
#include "cli/events/otlp/exporter.h"
#include "protocol/address.h"

static const char usage[] = "Usage: forkfence events [OPTIONS] [AUDIT...]\n\n"
                            "Prints the events of audit logs and their rotated parts, oldest first. - is\n"
                            "stdin. With no AUDIT, the host's daemon gives your own, or everyone's to root.\n"
                            "A TIME is a duration before now, such as 10m, or RFC 3339: 2026-01-31T09:00Z.\n";

struct events {
    struct event_filter filter;
    char **paths; /* of the logs; with none, the daemon is asked */
    const char *socket_path;
    const char *json;
    const char *follow;
    struct audit_context context;

    struct output screen;
    struct buffer line;

    struct exporter exporter;
    bool sends_at_once;
};

static int check_kinds(const char *kinds)
{
    for (const char *word = kinds, *end; word; word = *end ? end + 1 : NULL) {
        end = strchrnul(word, ',');
        if (!event_line_knows(word, (size_t)(end - word)))
            return flags_refuse(
                "events",
                "there is no event \"%.*s\": give session, party, call, approval, process, "
                "limit, kill, reload, sandbox, escape, refused, lost, or a whole name such as call.end",
                (int)(end - word), word);
    }
    return 0;
}

static int read_user(const char *user, int64_t *owner)
{
    uid_t uid;

    if (!user)
        return 0;
    if (account_find_user(user, &uid) < 0 || (account_is_number(user) && strtoull(user, NULL, 10) != uid))
        return flags_refuse("events", "there is no user \"%s\": --user takes a name or a uid", user);
    *owner = uid;
    return 0;
}

/* `events --follow | head` must end without waiting for another event. */
static bool is_still_read(void)
{
    struct pollfd out = {.fd = STDOUT_FILENO};

    return fflush(stdout) == 0 && poll(&out, 1, 0) <= 0;
}

static bool print_entry(void *context, const struct record *entry)
{
    struct events *events = context;
    const struct event_filter *filter = &events->filter;

    if (!entry)
        return is_still_read();
    audit_context_update(&events->context, entry);
    if (!event_filter_has_time(filter, entry) || !event_filter_has_kind(filter, entry) ||
        !event_filter_has_origin(filter, &events->context, entry))
        return true;
    buffer_resize(&events->line, 0);
    if (events->json)
        text_add_printable_json(&events->line, entry->object.start, entry->object.length);
    else
        event_line_add(&events->line, entry, events->context.call ? events->context.call->tool : NULL,
                       events->screen.has_style);
    return puts(buffer_text(&events->line)) >= 0;
}

static bool export_entry(void *context, const struct record *entry)
{
    struct events *events = context;

    if (!entry)
        return exporter_flush(&events->exporter);
    audit_context_update(&events->context, entry);
    return exporter_take(&events->exporter, &events->context, entry) &&
           (!events->sends_at_once || exporter_flush(&events->exporter));
}

static int read_events(struct events *events, audit_merge_visitor *visit)
{
    char **paths = events->paths;
    struct error error;
    int r;

    events->context = audit_context_begin();
    if (*paths)
        r = audit_merge_walk(paths, events->follow, visit, events, &error);
    else
        r = events_from_daemon(events->socket_path ?: ADDRESS_HOST_SOCKET, events->follow, visit, events,
                               &error);
    audit_context_release(&events->context);
    if (r == 0)
        return EXIT_SUCCESS;
    if (*paths)
        return log_error(EXIT_USAGE, "%s%s", error.text,
                         r == -EACCES ? "; without AUDIT, the host's daemon gives you your own events" : "");
    return log_error(EXIT_USAGE, "%s%s", error.text,
                     r == -EREMOTE ? "" : "; `forkfence events AUDIT` reads a log without a daemon");
}

/* A pipe may pause at any line, and nothing says when. */
static bool follows_pipe(const struct events *events)
{
    struct stat status;

    for (char **path = events->paths; events->follow && *path; path++) {
        if (text_equal(*path, "-") || (stat(*path, &status) == 0 && !S_ISREG(status.st_mode)))
            return true;
    }
    return false;
}

static int print_events(struct events *events)
{
    if (follows_pipe(events))
        (void)setvbuf(stdout, NULL, _IOLBF, 0);

    int status = read_events(events, print_entry);

    buffer_release(&events->line);
    return output_close(status);
}

static int export_events(struct events *events, const struct otlp_flags *otlp)
{
    struct error error;
    int status;

    events->sends_at_once = follows_pipe(events);
    if (exporter_open(&events->exporter, otlp, &events->filter, events->follow, &error) < 0) {
        status = log_error(EXIT_USAGE, "%s", error.text);
    } else {
        int read_status = read_events(events, export_entry);

        status = exporter_finish(&events->exporter);
        status = read_status ?: status;
    }
    exporter_release(&events->exporter);
    return status;
}

static int check_flags(const struct events *events, const struct otlp_flags *otlp)
{
    if (*events->paths && events->socket_path)
        return flags_refuse("events", "give AUDIT or --socket, not both");
    if (otlp->url && events->json)
        return flags_refuse("events", "--otlp prints no events, so it cannot go with --json");
    if (!otlp->url && (otlp->ca_path || otlp->headers_path))
        return flags_refuse("events", "%s needs --otlp URL", otlp->ca_path ? "--otlp-ca" : "--otlp-headers");
    return check_kinds(events->filter.kinds) ?: pod_flag_check("events", events->filter.pod);
}

int command_events(int argc, char **argv)
{
    struct events events = {.filter = {.owner = -1, .until = INT64_MAX}, .screen = output_open()};
    struct event_filter *filter = &events.filter;
    struct otlp_flags otlp = {0};
    const char *user = NULL;
    const char *since = NULL;
    const char *until = NULL;
    const struct flag flags[] = {
        {"follow", NULL, "Go on with new events, across rotations", .given = &events.follow},
        {"user", "USER", "Only the sessions of the user with this name or uid", .given = &user},
        {"session", "ID", "Only this session, or those of the server with this name",
         .given = &filter->session},
        {"pod", "NS/NAME", POD_FLAG_HELP, .given = &filter->pod},
        {"tool", "TOOL", "Only this tool's calls, with their processes and limits", .given = &filter->tool},
        {"event", "LIST", "Only these events, such as limit,call.end,sandbox", .given = &filter->kinds},
        {"since", "TIME", "None before this", .given = &since},
        {"until", "TIME", "None after this", .given = &until},
        {"json", NULL, "Print the log's own lines", .given = &events.json},
        {"otlp", "URL", "Send a span for each call to this OTLP/HTTP collector", .given = &otlp.url},
        {"otlp-ca", "FILE", "Trust only these authorities for its certificate", .given = &otlp.ca_path},
        {"otlp-headers", "FILE", "Send it these headers, one \"Name: value\" a line",
         .given = &otlp.headers_path},
        {"socket", "PATH", "Ask the daemon that listens there", .given = &events.socket_path},
        {0},
    };
    const struct syntax syntax = {usage, flags, 0, .most = argc};
    int status;

    events.paths = flags_parse(&syntax, argc, argv, &status);
    if (!events.paths)
        return status;
    if (events.follow && until)
        return flags_refuse(argv[0], "--follow cannot go with --until");
    status = check_flags(&events, &otlp) ?: read_user(user, &filter->owner);
    status = status ?: time_flag_parse(argv[0], "since", since, &filter->since);
    status = status ?: time_flag_parse(argv[0], "until", until, &filter->until);
    if (status)
        return status;
    return otlp.url ? export_events(&events, &otlp) : print_events(&events);
}
