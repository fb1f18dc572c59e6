#include "cli/events/from_daemon.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "base/io/framer.h"
#include "cli/common/daemon_query.h"

struct event_source {
    audit_merge_visitor *visit;
    void *context;
    bool follow;
    bool over;
    bool answered;
    bool absent; /* the daemon has gone, and stderr has said so */
    int64_t skipped;
    int64_t gaps;
    struct framer lines; /* an answer may end inside a line */

    int64_t last_time;
    uint64_t last_count; /* of the entries with that time */
    bool repeating;      /* a new connection gives the log from its start */
    uint64_t repeated;
};

static bool is_new(struct event_source *source, const struct record *entry)
{
    if (source->repeating && (entry->time < source->last_time ||
                              (entry->time == source->last_time && source->repeated++ < source->last_count)))
        return false;
    source->repeating = false;
    source->last_count = entry->time == source->last_time ? source->last_count + 1 : 1;
    source->last_time = entry->time;
    return true;
}

static void take_lines(struct event_source *source, const char *lines)
{
    size_t length = strlen(lines);
    struct record entry;

    memcpy(framer_reserve(&source->lines, length), lines, length);
    framer_commit(&source->lines, length);
    for (struct frame line; !source->over && framer_next(&source->lines, &line);) {
        if (!line.oversized && !record_parse(&entry, line.bytes, line.length - 1) && is_new(source, &entry))
            source->over = !source->visit(source->context, &entry);
    }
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
        (void)poll(NULL, 0, AUDIT_MERGE_POLL_MS);
}

static bool on_answer(void *context, const struct query_answer *answer)
{
    struct event_source *source = context;
    const struct done_message *done = &answer->done;

    source->answered = true;
    source->absent = false;
    if (done->gaps > source->gaps)
        log_notice(AUDIT_GAP_TEXT);
    source->gaps = done->gaps;
    take_lines(source, done->lines ?: "");
    if (!source->over && !done->more)
        catch_up(source, done->skipped);
    return !source->over;
}

int events_from_daemon(const char *address, bool follow, audit_merge_visitor *visit, void *context,
                       struct error *error)
{
    struct control_message request = {OP_EVENTS, .events.follow = follow};
    struct event_source source = {visit, context, .follow = follow};

    for (;;) {
        source.lines = (struct framer){.limit = FRAMER_MAX_LINE};

        int r = query_repeat(address, &request, on_answer, &source, error);

        framer_release(&source.lines);
        if (r == 0 || r == -EREMOTE || !follow || !source.answered)
            return r;
        if (!source.absent)
            log_notice("%s; waiting for it", error->text);
        source.absent = true;
        source.repeating = true;
        source.repeated = 0;
        if (!visit(context, NULL))
            return 0;
        (void)poll(NULL, 0, AUDIT_MERGE_POLL_MS);
    }
}
