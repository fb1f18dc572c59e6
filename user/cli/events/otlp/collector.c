#include "cli/events/otlp/collector.h"

#include <errno.h>
#include <inttypes.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/events/otlp/protobuf.h"
#include "http/client/transfer.h"

/* The field numbers of OpenTelemetry's trace_service.proto, trace.proto and common.proto, and of Google's
 * status.proto. */
enum {
    REQUEST_RESOURCE_SPANS = 1,
    RESOURCE_SPANS_RESOURCE = 1,
    RESOURCE_SPANS_SCOPE_SPANS = 2,
    SCOPE_SPANS_SCOPE = 1,
    SCOPE_SPANS_SPANS = 2,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
    RESPONSE_PARTIAL_SUCCESS = 1,
    PARTIAL_SUCCESS_REJECTED = 1,
    PARTIAL_SUCCESS_MESSAGE = 2,
    RPC_STATUS_MESSAGE = 2,
};

enum {
    MAX_ANSWER_BYTES = 32 << 10, /* the rest of an answer is not read */
    MAX_QUOTED_BYTES = 200,
};

int collector_open(struct collector *collector, const struct otlp_settings *settings, struct error *error)
{
    *collector = (struct collector){settings, .base = event_base_new()};
    if (!collector->base)
        return error_set(error, -ENOMEM, "cannot make an event loop");
    collector->client = http_client_new(collector->base, &settings->collector);
    return 0;
}

void collector_close(struct collector *collector)
{
    http_client_free(collector->client);
    if (collector->base)
        event_base_free(collector->base);
}

void collector_add_span(struct buffer *batch, const struct buffer *span)
{
    protobuf_add_message(batch, SCOPE_SPANS_SPANS, span);
}

static void encode_request(const struct buffer *resource, const struct buffer *batch, struct buffer *request)
{
    CLEANUP(buffer_release) struct buffer scope = {0};
    CLEANUP(buffer_release) struct buffer scope_spans = {0};
    CLEANUP(buffer_release) struct buffer resource_spans = {0};

    protobuf_add_string(&scope, SCOPE_NAME, "forkfence", strlen("forkfence"));
    protobuf_add_string(&scope, SCOPE_VERSION, FORKFENCE_VERSION, strlen(FORKFENCE_VERSION));
    protobuf_add_message(&scope_spans, SCOPE_SPANS_SCOPE, &scope);
    buffer_add(&scope_spans, batch->data, batch->length);
    protobuf_add_message(&resource_spans, RESOURCE_SPANS_RESOURCE, resource);
    protobuf_add_message(&resource_spans, RESOURCE_SPANS_SCOPE_SPANS, &scope_spans);
    protobuf_add_message(request, REQUEST_RESOURCE_SPANS, &resource_spans);
}

/* OTLP allows another try after 429, 502, 503 and 504, and after no other status. */
static enum collector_verdict verdict_of(int status)
{
    if (status / 100 == 2)
        return COLLECTOR_TOOK;
    if (status == 429 || (status >= 502 && status <= 504))
        return COLLECTOR_UNAVAILABLE;
    return status == 400 || status == 413 || status == 500 ? COLLECTOR_REJECTED : COLLECTOR_UNUSABLE;
}

static bool has_type(const struct http_response *response, const char *type)
{
    return strncasecmp(evhttp_find_header(&response->headers, "Content-Type") ?: "", type, strlen(type)) == 0;
}

/* The collector's own words. Sets `rejected` too. */
static struct protobuf_value read_body(const struct http_response *response, struct collector_answer *answer)
{
    struct protobuf_value body = {.length = evbuffer_get_length(response->body),
                                  .bytes = (const char *)evbuffer_pullup(response->body, -1)};

    if (!has_type(response, "application/x-protobuf"))
        return answer->verdict == COLLECTOR_TOOK || has_type(response, "text/html")
                   ? (struct protobuf_value){0}
                   : body;
    if (answer->verdict != COLLECTOR_TOOK)
        return protobuf_find(body.bytes, body.length, RPC_STATUS_MESSAGE);

    struct protobuf_value partial = protobuf_find(body.bytes, body.length, RESPONSE_PARTIAL_SUCCESS);

    answer->rejected = protobuf_find(partial.bytes, partial.length, PARTIAL_SUCCESS_REJECTED).number;
    return protobuf_find(partial.bytes, partial.length, PARTIAL_SUCCESS_MESSAGE);
}

static void read_response(const char *name, const struct http_response *response,
                          struct collector_answer *answer)
{
    const char *retry_after = evhttp_find_header(&response->headers, "Retry-After");
    uint64_t seconds;

    answer->verdict = verdict_of(response->status);
    if (retry_after && units_parse_count(retry_after, &seconds) == 0)
        answer->retry_after_ms = (int64_t)seconds * 1000;
    /* A user interface answers every path with its page, and such a 200 does not mean that it has the spans.
     */
    if (answer->verdict == COLLECTOR_TOOK && has_type(response, "text/html") &&
        evbuffer_get_length(response->body)) {
        answer->verdict = COLLECTOR_UNUSABLE;
        error_set(&answer->cause, 0,
                  "%s answered with a web page, so it is no collector; OTLP's usual port is 4318", name);
        return;
    }

    struct protobuf_value words = read_body(response, answer);

    while (words.length && strchr(" \r\n", words.bytes[words.length - 1]))
        words.length--;
    if (answer->verdict != COLLECTOR_TOOK || answer->rejected || words.length)
        error_set(&answer->cause, 0, "the collector %s answered with HTTP %d%s%.*s", name, response->status,
                  words.length ? ": " : "", (int)text_fit(words.bytes ?: "", words.length, MAX_QUOTED_BYTES),
                  words.bytes ?: "");
}

/* The loop of collector_send() looks at the response after every event. */
static void ignore(void *context)
{
    (void)context;
}

DEFINE_CALLBACK(on_deadline, ignore)

static bool is_answered(const struct http_response *response)
{
    return response->ended || evbuffer_get_length(response->body) >= MAX_ANSWER_BYTES;
}

void collector_send(struct collector *collector, const struct buffer *batch, struct collector_answer *answer)
{
    const struct otlp_settings *settings = collector->settings;
    CLEANUP(buffer_release) struct buffer body = {0};

    /* The loop has not run since the last request, and the collector may have closed that connection. */
    event_base_loop(collector->base, EVLOOP_NONBLOCK);
    encode_request(&settings->resource, batch, &body);

    struct http_transfer_request request = {"POST", NULL, &settings->headers, body.data, body.length};
    struct http_transfer *transfer = http_transfer_start(collector->client, &request, ignore, NULL);
    const struct http_response *response = http_transfer_response(transfer);
    struct event *deadline = timer_new(collector->base, on_deadline, NULL);

    evtimer_add(deadline, CLOCK_DELAY(settings->timeout_ms));
    while (!is_answered(response) && evtimer_pending(deadline, NULL))
        event_base_loop(collector->base, EVLOOP_ONCE);
    *answer = (struct collector_answer){COLLECTOR_UNAVAILABLE, .retry_after_ms = -1};
    if (!is_answered(response))
        error_set(&answer->cause, 0, "the collector %s did not answer within %" PRId64 " ms",
                  settings->collector.name, settings->timeout_ms);
    else if (response->failure)
        error_set(&answer->cause, 0, "%s", response->failure);
    else
        read_response(settings->collector.name, response, answer);
    event_free(deadline);
    http_transfer_free(transfer);
}
