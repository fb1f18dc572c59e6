#include "http/parser.h"

#include <assert.h>
#include <http_parser.h>

#include "base/memory.h"

struct http1_parser {
    http_parser library; /* first, so that it converts to the whole */
    const struct http1_handlers *handlers;
    void *context;
};

/* Calls a handler if it is set, and gives the value that the library expects from its own callback. */
#define CALL_HANDLER(library, name, ...) \
    ({ \
        const struct http1_parser *parser_ = (const struct http1_parser *)(library); \
        parser_->handlers->name ? obey(library, parser_->handlers->name(parser_->context, ##__VA_ARGS__)) \
                                : 0; \
    })

static int obey(http_parser *library, enum http1_action action)
{
    if (action == HTTP1_PAUSE)
        http_parser_pause(library, 1);
    return action == HTTP1_REJECT ? -1 : 0;
}

static int on_begin(http_parser *library)
{
    return CALL_HANDLER(library, begin);
}

static int on_url(http_parser *library, const char *bytes, size_t length)
{
    return CALL_HANDLER(library, head_part, HTTP1_URL, bytes, length);
}

static int on_name(http_parser *library, const char *bytes, size_t length)
{
    return CALL_HANDLER(library, head_part, HTTP1_HEADER_NAME, bytes, length);
}

static int on_value(http_parser *library, const char *bytes, size_t length)
{
    return CALL_HANDLER(library, head_part, HTTP1_HEADER_VALUE, bytes, length);
}

static int on_head_end(http_parser *library)
{
    return CALL_HANDLER(library, head_end);
}

static int on_body(http_parser *library, const char *bytes, size_t length)
{
    return CALL_HANDLER(library, body, bytes, length);
}

static int on_end(http_parser *library)
{
    return CALL_HANDLER(library, end);
}

struct http1_parser *http1_parser_new(enum http1_kind kind, const struct http1_handlers *handlers,
                                      void *context)
{
    struct http1_parser *parser = memory_new(1, sizeof(*parser));

    parser->handlers = handlers;
    parser->context = context;
    http_parser_init(&parser->library, kind == HTTP1_REQUESTS ? HTTP_REQUEST : HTTP_RESPONSE);
    return parser;
}

void http1_parser_free(struct http1_parser *parser)
{
    free(parser);
}

void http1_parser_reset(struct http1_parser *parser)
{
    http_parser_init(&parser->library, parser->library.type);
}

size_t http1_parser_feed(struct http1_parser *parser, const char *bytes, size_t length)
{
    static const http_parser_settings settings = {
        .on_message_begin = on_begin,
        .on_url = on_url,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head_end,
        .on_body = on_body,
        .on_message_complete = on_end,
    };

    /* The library would take an empty piece for the end of the connection. */
    assert(length);
    if (parser->library.http_errno == HPE_PAUSED)
        http_parser_pause(&parser->library, 0);
    return http_parser_execute(&parser->library, &settings, bytes, length);
}

const char *http1_parser_error(const struct http1_parser *parser)
{
    enum http_errno code = parser->library.http_errno;

    return code == HPE_OK || code == HPE_PAUSED ? NULL : http_errno_description(code);
}

struct http1_head http1_parser_head(const struct http1_parser *parser)
{
    const http_parser *library = &parser->library;

    return (struct http1_head){
        .method = library->type == HTTP_REQUEST ? http_method_str(library->method) : NULL,
        .status = library->status_code,
        .is_http_1_1 = library->http_major == 1 && library->http_minor >= 1,
        .keep_alive = http_should_keep_alive(library),
        .content_length = library->flags & F_CONTENTLENGTH ? library->content_length : 0,
    };
}

const char *http1_status_text(int status)
{
    return http_status_str((enum http_status)status);
}
