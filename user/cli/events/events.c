#include <errno.h>
#include <poll.h>
#include <stdio.h>

#include "audit/context.h"
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/output.h"
#include "cli/common/pod_flag.h"
#include "cli/common/time_flag.h"
#include "cli/events/format.h"
#include "cli/events/from_daemon.h"
#include "protocol/address.h"

static const char usage[] = "Usage: forkfence events [OPTIONS] [AUDIT...]\n\n"
                            "Prints the events of audit logs and their rotated parts, oldest first. - is\n"
                            "stdin. With no AUDIT, the host's daemon gives your own, or everyone's to root.\n"
                            "A TIME is a duration before now, such as 10m, or RFC 3339: 2026-01-31T09:00Z.\n";

struct events {
    const char *session;
    const char *pod;
    const char *tool;
    const char *kinds;
    const char *json;
    const char *follow;
    int64_t since;
    int64_t until;
    struct output screen;
    struct audit_context context;
    struct buffer line;
};

static int check_kinds(const char *kinds)
{
    for (const char *word = kinds, *end; word; word = *end ? end + 1 : NULL) {
        end = strchrnul(word, ',');
        if (!event_line_knows(word, (size_t)(end - word)))
            return flags_refuse("events",
                                "there is no event \"%.*s\": give session, party, call, approval, process, "
                                "limit, kill, reload, sandbox, lost, or a whole name such as call.end",
                                (int)(end - word), word);
    }
    return 0;
}

static bool is_of_kinds(const struct record *entry, const char *kinds)
{
    for (const char *word = kinds, *end; word; word = *end ? end + 1 : NULL) {
        end = strchrnul(word, ',');
        if (event_line_fits(entry->event, word, (size_t)(end - word)))
            return true;
    }
    return !kinds;
}

static bool is_of_tool(struct audit_context *context, const struct record *entry, const char *tool)
{
    if (!tool || context->call)
        return !tool || text_equal(context->call->tool, tool);

    struct json at = {0};

    for (const struct audit_context_call *call; (call = audit_context_next_candidate(context, entry, &at));) {
        if (text_equal(call->tool, tool))
            return true;
    }
    return false;
}

static bool is_of_pod(const struct record *entry, const char *pod)
{
    CLEANUP(freep) char *namespace = pod ? record_text(entry, "namespace") : NULL;
    CLEANUP(freep) char *name = pod ? record_text(entry, "pod") : NULL;

    return pod_flag_matches(pod, namespace, name);
}

static bool is_wanted(struct events *events, const struct record *entry)
{
    return entry->time >= events->since && entry->time <= events->until &&
           is_of_kinds(entry, events->kinds) && is_of_pod(entry, events->pod) &&
           (audit_context_is_of(&events->context, events->session) ||
            text_equal(entry->session, events->session)) &&
           is_of_tool(&events->context, entry, events->tool);
}

/* `events --follow | head` must end without waiting for another event. */
static bool is_still_read(void)
{
    struct pollfd out = {.fd = STDOUT_FILENO};

    return fflush(stdout) == 0 && poll(&out, 1, 0) <= 0;
}

static bool on_entry(void *context, const struct record *entry)
{
    struct events *events = context;

    if (!entry)
        return is_still_read();
    audit_context_update(&events->context, entry);
    if (!is_wanted(events, entry))
        return true;
    buffer_resize(&events->line, 0);
    if (events->json)
        text_add_printable_json(&events->line, entry->object.start, entry->object.length);
    else
        event_line_add(&events->line, entry, events->context.call ? events->context.call->tool : NULL,
                       events->screen.has_style);
    return puts(buffer_text(&events->line)) >= 0;
}

static int print_events(struct events *events, char **paths, const char *socket_path)
{
    struct error error;
    int r;

    /* A pipe may pause at any line, and nothing says when. */
    if (events->follow && *paths)
        (void)setvbuf(stdout, NULL, _IOLBF, 0);
    events->context = audit_context_begin();
    if (*paths)
        r = audit_merge_walk(paths, events->follow, on_entry, events, &error);
    else
        r = events_from_daemon(socket_path ?: ADDRESS_HOST_SOCKET, events->follow, on_entry, events, &error);
    audit_context_release(&events->context);
    buffer_release(&events->line);
    if (r == 0)
        return EXIT_SUCCESS;
    if (*paths)
        return log_error(EXIT_USAGE, "%s%s", error.text,
                         r == -EACCES ? "; without AUDIT, the host's daemon gives you your own events" : "");
    return log_error(EXIT_USAGE, "%s%s", error.text,
                     r == -EREMOTE ? "" : "; `forkfence events AUDIT` reads a log without a daemon");
}

int command_events(int argc, char **argv)
{
    struct events events = {.until = INT64_MAX, .screen = output_open()};
    const char *socket_path = NULL;
    const char *since = NULL;
    const char *until = NULL;
    const struct flag flags[] = {
        {"follow", NULL, "Go on with new events, across rotations", .given = &events.follow},
        {"session", "ID", "Only this session, or those of the server with this name",
         .given = &events.session},
        {"pod", "NS/NAME", POD_FLAG_HELP, .given = &events.pod},
        {"tool", "TOOL", "Only this tool's calls, with their processes and limits", .given = &events.tool},
        {"event", "LIST", "Only these events, such as limit,call.end,sandbox", .given = &events.kinds},
        {"since", "TIME", "None before this", .given = &since},
        {"until", "TIME", "None after this", .given = &until},
        {"json", NULL, "Print the log's own lines", .given = &events.json},
        {"socket", "PATH", "Ask the daemon that listens there", .given = &socket_path},
        {0},
    };
    const struct syntax syntax = {usage, flags, 0, .most = argc};
    int status;
    char **paths = flags_parse(&syntax, argc, argv, &status);

    if (!paths)
        return status;
    if (*paths && socket_path)
        return flags_refuse(argv[0], "give AUDIT or --socket, not both");
    if (events.follow && until)
        return flags_refuse(argv[0], "--follow cannot go with --until");
    status = time_flag_parse(argv[0], "since", since, &events.since);
    status = status ?: time_flag_parse(argv[0], "until", until, &events.until);
    status = status ?: check_kinds(events.kinds) ?: pod_flag_check(argv[0], events.pod);
    return status ?: output_close(print_events(&events, paths, socket_path));
}
