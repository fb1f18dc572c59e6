#include "transport/proxy/response.h"

#include <assert.h>

#include "mcp/own_reply.h"

void response_begin_events(struct exchange *exchange)
{
    if (exchange->begun)
        return;
    exchange_add_header(exchange, "Cache-Control", "no-cache, no-transform");
    exchange_add_header(exchange, "X-Accel-Buffering", "no");
    exchange_begin(exchange, STATUS_OK, "text/event-stream");
}

void response_write_formatted(struct exchange *exchange, const struct buffer *events)
{
    response_begin_events(exchange);
    exchange_write(exchange, events->data, events->length);
}

void response_write_event(struct exchange *exchange, const struct sse_event *fields, struct json message)
{
    CLEANUP(buffer_release) struct buffer event = {0};

    sse_add_event(&event, fields ?: &(struct sse_event){0}, message.start, message.length);
    response_write_formatted(exchange, &event);
}

void response_send_json(struct exchange *exchange, int status, struct json message)
{
    assert(!exchange->begun);
    exchange_reply(exchange, status, RESPONSE_JSON_TYPE, message.start, message.length);
}

void response_end(struct exchange *exchange)
{
    if (exchange->begun)
        exchange_end(exchange);
    else
        exchange_reply(exchange, STATUS_ACCEPTED, NULL, NULL, 0);
}

void response_add_refusal(struct buffer *body, struct json id, int code, const char *cause)
{
    CLEANUP(freep) char *text = memory_format("forkfence: %s", cause);

    own_reply_add_error(body, id, code, text);
}
