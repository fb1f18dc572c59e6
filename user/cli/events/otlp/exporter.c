#include "cli/events/otlp/exporter.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>

enum {
    MAX_BATCH_SPANS = 512,
    MAX_BATCH_BYTES = 512 << 10, /* and one more span; many reverse proxies take a body of up to 1 MiB */
    MAX_TRIES = 5,               /* of one batch, unless the log is followed */
    FIRST_DELAY_MS = 250,
    MAX_DELAY_MS = 30000,
    MAX_RETRY_AFTER_MS = 300000,
};

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* Tries until the collector has answered with something other than "later", or the tries are used up. */
static void send_batch(struct exporter *exporter, const char *since, struct collector_answer *answer)
{
    int64_t delay_ms = FIRST_DELAY_MS;

    for (uint64_t tries = 1;; tries++, delay_ms = MIN(2 * delay_ms, MAX_DELAY_MS)) {
        collector_send(&exporter->collector, &exporter->batch, answer);
        if (tries > 1 && answer->verdict == COLLECTOR_TOOK)
            log_notice("the collector takes spans again");
        if (answer->verdict != COLLECTOR_UNAVAILABLE || (!exporter->follow && tries == MAX_TRIES))
            return;
        if (tries == 1)
            log_notice("%s; trying again with the calls that ended from %s on", answer->cause.text, since);
        (void)poll(NULL, 0, (int)MAX(delay_ms, MIN(answer->retry_after_ms, MAX_RETRY_AFTER_MS)));
    }
}

static void count_answer(struct exporter *exporter, const char *since, const struct collector_answer *answer)
{
    uint64_t count = exporter->batch_count;
    uint64_t rejected = answer->verdict == COLLECTOR_REJECTED ? count : MIN(answer->rejected, count);

    exporter->sent += count - rejected;
    exporter->rejected += rejected;
    if (rejected) {
        log_error(0, "%s; it has rejected %" PRIu64 " of %" PRIu64 " span%s from %s on", answer->cause.text,
                  rejected, count, plural(count), since);
    } else if (*answer->cause.text && !exporter->has_warned) {
        log_notice("%s", answer->cause.text);
        exporter->has_warned = true;
    }
}

bool exporter_flush(struct exporter *exporter)
{
    struct collector_answer answer;
    char since[RECORD_TIME_SIZE];

    if (exporter->has_given_up || !exporter->batch_count)
        return !exporter->has_given_up;
    record_format_time(exporter->batch_since, since);
    send_batch(exporter, since, &answer);
    exporter->has_given_up = answer.verdict == COLLECTOR_UNAVAILABLE || answer.verdict == COLLECTOR_UNUSABLE;
    if (exporter->has_given_up)
        log_error(0, "%s; to send the rest, run this again with --since %s", answer.cause.text, since);
    else
        count_answer(exporter, since, &answer);
    buffer_resize(&exporter->batch, 0);
    exporter->batch_count = 0;
    return !exporter->has_given_up;
}

static void on_call_ended(void *owner, const struct buffer *span, int64_t time)
{
    struct exporter *exporter = owner;

    if (exporter->has_given_up)
        return;
    exporter->batch_since = exporter->batch_count++ ? MIN(exporter->batch_since, time) : time;
    collector_add_span(&exporter->batch, span);
    if (exporter->batch_count == MAX_BATCH_SPANS || exporter->batch.length >= MAX_BATCH_BYTES)
        (void)exporter_flush(exporter);
}

int exporter_open(struct exporter *exporter, const struct otlp_flags *flags,
                  const struct event_filter *filter, bool follow, struct error *error)
{
    *exporter = (struct exporter){.calls = {filter, on_call_ended, exporter}, .follow = follow};
    open_calls_init(&exporter->calls);
    /* A collector that closes its connection must fail the request, and not end the process. */
    (void)signal(SIGPIPE, SIG_IGN);
    return otlp_settings_read(&exporter->settings, flags, error)
               ?: collector_open(&exporter->collector, &exporter->settings, error);
}

void exporter_release(struct exporter *exporter)
{
    collector_close(&exporter->collector);
    otlp_settings_release(&exporter->settings);
    open_calls_release(&exporter->calls);
    buffer_release(&exporter->batch);
}

bool exporter_take(struct exporter *exporter, struct audit_context *context, const struct record *record)
{
    open_calls_update(&exporter->calls, context, record);
    return !exporter->has_given_up;
}

int exporter_finish(struct exporter *exporter)
{
    size_t open = exporter->calls.by_id.count;
    bool is_complete = exporter_flush(exporter);

    log_notice("sent %" PRIu64 " span%s to %s", exporter->sent, plural(exporter->sent),
               exporter->settings.collector.name);
    if (is_complete && open)
        log_notice("no span was sent for %zu call%s that the log shows no end of", open, plural(open));
    if (exporter->rejected)
        log_error(0, "the collector has rejected %" PRIu64 " span%s in all", exporter->rejected,
                  plural(exporter->rejected));
    return is_complete && !exporter->rejected ? EXIT_SUCCESS : EXIT_FAILURE;
}
