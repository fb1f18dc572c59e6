/* Parses HTTP/1 messages as their bytes arrive. This is the only use of the http-parser library. That library
 * is no longer maintained, so none of its types appears here, and replacing it changes only parser.c. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct http1_parser;

enum http1_kind {
    HTTP1_REQUESTS,
    HTTP1_RESPONSES,
};

/* What a handler tells the parser to do. */
enum http1_action {
    HTTP1_CONTINUE,
    HTTP1_PAUSE,  /* http1_parser_feed() returns now, and the next call goes on from here */
    HTTP1_REJECT, /* the message is invalid */
};

enum http1_part {
    HTTP1_URL,
    HTTP1_HEADER_NAME,
    HTTP1_HEADER_VALUE,
};

/* Each may be NULL. None may free, reset or feed the parser. */
struct http1_handlers {
    enum http1_action (*begin)(void *context);
    /* A part may come in several pieces. The trailers after a chunked body come here too. */
    enum http1_action (*head_part)(void *context, enum http1_part part, const char *bytes, size_t length);
    /* A pause here leaves the last byte of the head untaken. */
    enum http1_action (*head_end)(void *context);
    /* A piece of the body, without the framing of chunks. */
    enum http1_action (*body)(void *context, const char *bytes, size_t length);
    enum http1_action (*end)(void *context);
};

struct http1_head {
    const char *method;      /* a constant; NULL for a response */
    int status;              /* 0 for a request */
    bool is_http_1_1;        /* or a later HTTP/1 */
    bool keep_alive;         /* another message may follow on the connection */
    uint64_t content_length; /* 0 with no such header; it counts down as the body is fed */
};

/* Borrows `handlers`. */
struct http1_parser *http1_parser_new(enum http1_kind kind, const struct http1_handlers *handlers,
                                      void *context);
/* Accepts NULL. */
void http1_parser_free(struct http1_parser *parser);
/* Forgets any error or unfinished message, so that the next byte begins a message. */
void http1_parser_reset(struct http1_parser *parser);

/* Takes at least one byte of input. Returns how many it has consumed, which is fewer than `length` only after
 * a pause, an error, or a message that switches to another protocol. */
size_t http1_parser_feed(struct http1_parser *parser, const char *bytes, size_t length);
/* Why the input is not valid HTTP, as a constant, or NULL. After an error, the parser consumes nothing. */
const char *http1_parser_error(const struct http1_parser *parser);
/* Valid from a message's `head_end` until the next message begins. */
struct http1_head http1_parser_head(const struct http1_parser *parser);

/* The reason phrase of a status, such as "Not Found". */
const char *http1_status_text(int status);
