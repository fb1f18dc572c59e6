#include "transport/proxy/http_request.h"

#include <string.h>

#include "mcp/edit.h"
#include "mcp/http_headers.h"
#include "mcp/own_reply.h"
#include "transport/proxy/response.h"

void http_request_refuse(struct http_request *request, int status, int code, const char *format, ...)
{
    CLEANUP(buffer_release) struct buffer body = {0};
    struct error cause = EXCHANGE_FORMAT_CAUSE(format);
    /* The id points into the body. */
    struct json id = request->exchange->body.length ? request->message.id : (struct json){0};

    log_debug("refused a request to /mcp with %d", status);
    response_add_refusal(&body, id, code, cause.text);
    response_send_json(request->exchange, status, edit_span(&body));
}

void http_request_refuse_for_now(struct http_request *request, const char *cause)
{
    exchange_add_header(request->exchange, "Retry-After", "1");
    http_request_refuse(request, STATUS_UNAVAILABLE, RPC_INTERNAL_ERROR, "%s", cause);
}

bool http_request_asks(const struct http_request *request)
{
    return request->long_lived || request->is_batch || request->message.id.length ||
           (request->verb == HTTP_REQUEST_POST && request->message.kind == MESSAGE_CALL);
}

struct traceparent http_request_traceparent(const struct http_request *request)
{
    struct traceparent parent = {0};

    if (!exchange_repeats_header(request->exchange, "traceparent"))
        (void)traceparent_read(&parent, exchange_header(request->exchange, "traceparent"));
    return parent;
}

bool http_request_takes_stream(const struct http_request *request)
{
    const char *accept = exchange_header(request->exchange, "Accept");

    return !accept || strcasestr(accept, "text/event-stream") || strstr(accept, "*/*") ||
           strcasestr(accept, "text/*");
}

/* A line break between JSON tokens is white space over HTTP, but would end the message on stdio, so it
 * becomes a space. A body that is not valid JSON stays as it is, so that a line break within a string is
 * still refused. */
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

static bool refuse_message(struct http_request *request, int code, const char *cause)
{
    CLEANUP(partial_message_release) struct partial_message partial = {0};
    CLEANUP(buffer_release) struct buffer answer = {0};

    partial_message_add(&partial, request->exchange->body.data, request->exchange->body.length);
    own_reply_add_refusal_of(&answer, &partial, code, cause);
    response_send_json(request->exchange, STATUS_BAD_REQUEST, edit_span(&answer));
    return false;
}

bool http_request_read(struct http_request *request)
{
    struct exchange *exchange = request->exchange;
    struct http_headers headers = {
        .version = exchange_header(exchange, PROXY_VERSION_HEADER),
        .method = exchange_header(exchange, "Mcp-Method"),
        .name = exchange_header(exchange, "Mcp-Name"),
    };
    struct error error;
    struct json method;
    size_t count;

    make_one_line(&exchange->body);

    int code = message_scan(exchange->body.data, exchange->body.length, &request->value, &count, &error);

    request->is_batch = !code && json_type(request->value) == JSON_ARRAY;
    if (!code && !request->is_batch)
        code = message_read(request->value, &request->message, &error);
    if (!code)
        code = http_headers_check(&headers, request->value, &request->modern, &error);
    if (code)
        return refuse_message(request, code, error.text);
    (void)json_member(request->value, "method", &method);
    request->initializes =
        !request->modern && request->message.id.length && json_string_is(method, "initialize");
    request->long_lived = json_string_is(method, "subscriptions/listen");
    return true;
}
