/* One request of OTLP over HTTP, and what the collector's answer means. */
#pragma once

#include "cli/events/otlp/settings.h"
#include "http/client/client.h"

enum collector_verdict {
    COLLECTOR_TOOK,        /* all of the spans but `rejected` */
    COLLECTOR_REJECTED,    /* it would not take these spans on another try, but may take others */
    COLLECTOR_UNAVAILABLE, /* it may take them later */
    COLLECTOR_UNUSABLE,    /* the URL or the credentials are wrong, so it would take none */
};

struct collector_answer {
    enum collector_verdict verdict;
    uint64_t rejected;
    int64_t retry_after_ms; /* -1 unless the collector has said */
    struct error cause;     /* names the collector; empty if it has taken everything without a warning */
};

struct collector {
    const struct otlp_settings *settings;
    struct event_base *base;
    struct http_client *client;
};

/* The settings must outlast the collector. */
int collector_open(struct collector *collector, const struct otlp_settings *settings, struct error *error);
/* Accepts one that is zero. */
void collector_close(struct collector *collector);

/* Appends a Span message to a batch. */
void collector_add_span(struct buffer *batch, const struct buffer *span);
/* Blocks until the answer has come, or the settings' timeout has passed. */
void collector_send(struct collector *collector, const struct buffer *batch, struct collector_answer *answer);
