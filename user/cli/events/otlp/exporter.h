/* Sends the calls of an audit log to a collector, in batches. It blocks while the collector is slow or away,
 * so that what has not been sent waits in the log, and not in memory. */
#pragma once

#include "cli/events/otlp/collector.h"
#include "cli/events/otlp/open_calls.h"

struct exporter {
    struct otlp_settings settings;
    struct collector collector;
    struct open_calls calls;
    bool follow; /* it waits for the collector for as long as that takes */

    struct buffer batch;
    uint64_t batch_count;
    int64_t batch_since; /* when its earliest call ended */

    uint64_t sent;
    uint64_t rejected;
    bool has_given_up;
    bool has_warned; /* a warning that came with a success has been passed on */
};

/* The filter must outlast the exporter. Release the exporter even if this fails. */
int exporter_open(struct exporter *exporter, const struct otlp_flags *flags,
                  const struct event_filter *filter, bool follow, struct error *error);
/* Accepts one that is zero. */
void exporter_release(struct exporter *exporter);

/* `context` must have been updated with the record. This and the next return false once the exporter has
 * given up, and stderr has said why. */
bool exporter_take(struct exporter *exporter, struct audit_context *context, const struct record *record);
bool exporter_flush(struct exporter *exporter);
/* Flushes, says what was sent, and returns the exit status. */
int exporter_finish(struct exporter *exporter);
