#include "cli/events/from_daemon.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>

#include "cli/common/daemon_query.h"

struct feed {
    trail_visitor *visit;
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

static bool is_new(struct feed *feed, const struct entry *entry)
{
    if (feed->repeating && (entry->time < feed->last_time ||
                            (entry->time == feed->last_time && feed->repeated++ < feed->last_count)))
        return false;
    feed->repeating = false;
    feed->last_count = entry->time == feed->last_time ? feed->last_count + 1 : 1;
    feed->last_time = entry->time;
    return true;
}

static void hear_lines(struct feed *feed, const char *lines)
{
    buffer_add_text(&feed->text, lines);

    const char *line = buffer_text(&feed->text);
    const char *start = line;
    struct entry entry;

    for (const char *end; !feed->over && (end = strchr(line, '\n')); line = end + 1) {
        if (!entry_parse(&entry, line, (size_t)(end - line)) && is_new(feed, &entry))
            feed->over = !feed->visit(feed->context, &entry);
    }
    buffer_drop(&feed->text, (size_t)(line - start));
}

static void catch_up(struct feed *feed, int64_t skipped)
{
    if (skipped > feed->skipped) {
        log_notice("the daemon skipped what is torn or no event in its log: %" PRId64 " line%s",
                   skipped - feed->skipped, skipped - feed->skipped == 1 ? "" : "s");
        feed->skipped = skipped;
    }
    feed->repeating = false;
    feed->over = !feed->follow || !feed->visit(feed->context, NULL);
    if (!feed->over)
        (void)poll(NULL, 0, TRAIL_POLL);
}

static bool on_answer(void *context, cJSON *answer)
{
    struct feed *feed = context;
    const cJSON *done = query_done(answer);

    feed->answered = true;
    feed->absent = false;
    hear_lines(feed, fields_text(done, "lines") ?: "");
    if (!feed->over && !fields_flag(done, "more"))
        catch_up(feed, fields_integer(done, "skipped", 0));
    return !feed->over;
}

int event_feed_walk(const char *address, bool follow, trail_visitor *visit, void *context,
                    struct error *error)
{
    CLEANUP(cJSON_Deletep) cJSON *request = fields_new("events");
    struct feed feed = {visit, context, .follow = follow};

    fields_add_flag(request, "follow", follow);
    for (;;) {
        int r = query_repeat(address, request, on_answer, &feed, error);

        buffer_release(&feed.text);
        if (r == 0 || r == -EREMOTE || !follow || !feed.answered)
            return r;
        if (!feed.absent)
            log_notice("%s; waiting for it", error->text);
        feed.absent = true;
        feed.repeating = true;
        feed.repeated = 0;
        if (!visit(context, NULL))
            return 0;
        (void)poll(NULL, 0, TRAIL_POLL);
    }
}
