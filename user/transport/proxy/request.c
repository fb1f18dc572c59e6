#include "transport/proxy/request.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "mcp/http_headers.h"
#include "mcp/own_reply.h"

void visit_refuse(struct visit *visit, int status, int code, const char *format, ...)
{
    CLEANUP(buffer_release) struct buffer body = {0};
    struct error cause;
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(cause.text, sizeof(cause.text), format, arguments);
    va_end(arguments);

    CLEANUP(freep) char *text = memory_format("forkfence: %s", cause.text);

    own_reply_add_error(&body, visit->exchange->body.length ? visit->message.id : (struct json){0}, code, text);
    exchange_reply(visit->exchange, status, "application/json", body.data, body.length);
}

void visit_refuse_for_now(struct visit *visit, const char *cause)
{
    exchange_add_header(visit->exchange, "Retry-After", "1");
    visit_refuse(visit, STATUS_UNAVAILABLE, RPC_INTERNAL_ERROR, "%s", cause);
}

bool visit_asks(const struct visit *visit)
{
    return visit->lasting || visit->is_batch || visit->message.id.length ||
           (visit->verb == VISIT_POST && visit->message.kind == MESSAGE_CALL);
}

bool visit_takes_stream(const struct visit *visit)
{
    const char *accept = exchange_header(visit->exchange, "Accept");

    return !accept || strcasestr(accept, "text/event-stream") || strstr(accept, "*/*") ||
           strcasestr(accept, "text/*");
}

/* A line break between tokens is white space over HTTP, but would end a line of stdio. One within a string
 * must stay, for the scan to refuse. */
static void make_one_line(struct buffer *body)
{
    struct json value;
    size_t length = body->length;

    if (length && (memchr(body->data, '\n', length) || memchr(body->data, '\r', length)) &&
        json_scan(body->data, length, 0, &value, &(struct json_fault){0}) == 0) {
        for (char *at = body->data; (at = strpbrk(at, "\r\n"));)
            *at = ' ';
    }
    buffer_add_text(body, "\n");
}

static bool refuse_message(struct visit *visit, int code, const char *cause)
{
    CLEANUP(partial_message_release) struct partial_message partial = {0};
    CLEANUP(buffer_release) struct buffer answer = {0};

    partial_message_add(&partial, visit->exchange->body.data, visit->exchange->body.length);
    own_reply_add_refusal_of(&answer, &partial, code, cause);
    exchange_reply(visit->exchange, STATUS_BAD_REQUEST, "application/json", answer.data, answer.length);
    return false;
}

bool visit_read(struct visit *visit)
{
    struct exchange *exchange = visit->exchange;
    struct http_headers headers = {
        .version = exchange_header(exchange, PROXY_VERSION_HEADER),
        .method = exchange_header(exchange, "Mcp-Method"),
        .name = exchange_header(exchange, "Mcp-Name"),
    };
    struct error error;
    struct json method;
    size_t count;

    make_one_line(&exchange->body);

    int code = message_scan(exchange->body.data, exchange->body.length, &visit->value, &count, &error);

    visit->is_batch = !code && json_type(visit->value) == JSON_ARRAY;
    if (!code && !visit->is_batch)
        code = message_read(visit->value, &visit->message, &error);
    if (!code)
        code = http_headers_check(&headers, visit->value, &visit->modern, &error);
    if (code)
        return refuse_message(visit, code, error.text);
    (void)json_member(visit->value, "method", &method);
    visit->initializes = !visit->modern && visit->message.id.length && json_string_is(method, "initialize");
    visit->lasting = json_string_is(method, "subscriptions/listen");
    return true;
}
