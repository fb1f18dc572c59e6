#include "cli/events/from_daemon.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>

#include "cli/common/daemon_query.h"

struct event_source {
    audit_merge_visitor *visit;
    void *context;
    bool follow;
    bool over;
    bool answered;
    bool absent; /* the daemon is, and stderr has said so */
    int64_t skipped;
    struct buffer text; /* the start of a line */

    int64_t last_time;
    uint64_t last_count; /* of the entries with that time */
    bool repeating;      /* a new connection gives the log from its start */
    uint64_t repeated;
};

static bool is_new(struct event_source *source, const struct audit_line *entry)
{
    if (source->repeating && (entry->time < source->last_time ||
                              (entry->time == source->last_time && source->repeated++ < source->last_count)))
        return false;
    source->repeating = false;
    source->last_count = entry->time == source->last_time ? source->last_count + 1 : 1;
    source->last_time = entry->time;
    return true;
}

static void hear_lines(struct event_source *source, const char *lines)
{
    buffer_add_text(&source->text, lines);

    const char *line = buffer_text(&source->text);
    const char *start = line;
    struct audit_line entry;

    for (const char *end; !source->over && (end = strchr(line, '\n')); line = end + 1) {
        if (!record_parse(&entry, line, (size_t)(end - line)) && is_new(source, &entry))
            source->over = !source->visit(source->context, &entry);
    }
    buffer_drop(&source->text, (size_t)(line - start));
}

static void catch_up(struct event_source *source, int64_t skipped)
{
    if (skipped > source->skipped) {
        log_notice("the daemon skipped what is torn or no event in its log: %" PRId64 " line%s",
                   skipped - source->skipped, skipped - source->skipped == 1 ? "" : "s");
        source->skipped = skipped;
    }
    source->repeating = false;
    source->over = !source->follow || !source->visit(source->context, NULL);
    if (!source->over)
        (void)poll(NULL, 0, AUDIT_MERGE_POLL);
}

static bool on_answer(void *context, cJSON *answer)
{
    struct event_source *source = context;
    const cJSON *done = query_done(answer);

    source->answered = true;
    source->absent = false;
    hear_lines(source, fields_text(done, "lines") ?: "");
    if (!source->over && !fields_flag(done, "more"))
        catch_up(source, fields_integer(done, "skipped", 0));
    return !source->over;
}

int events_from_daemon(const char *address, bool follow, audit_merge_visitor *visit, void *context,
                       struct error *error)
{
    CLEANUP(cJSON_Deletep) cJSON *request = fields_new("events");
    struct event_source source = {visit, context, .follow = follow};

    fields_add_flag(request, "follow", follow);
    for (;;) {
        int r = query_repeat(address, request, on_answer, &source, error);

        buffer_release(&source.text);
        if (r == 0 || r == -EREMOTE || !follow || !source.answered)
            return r;
        if (!source.absent)
            log_notice("%s; waiting for it", error->text);
        source.absent = true;
        source.repeating = true;
        source.repeated = 0;
        if (!visit(context, NULL))
            return 0;
        (void)poll(NULL, 0, AUDIT_MERGE_POLL);
    }
}
