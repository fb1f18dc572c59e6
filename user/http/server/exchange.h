/* One HTTP request, and its response. Whoever serves it owns it until exchange_reply(), exchange_refuse() or
 * exchange_end(), one of which it must call, even if the client has gone. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/error.h"

enum status_code {
    STATUS_OK = 200,
    STATUS_ACCEPTED = 202,
    STATUS_NO_CONTENT = 204,
    STATUS_BAD_REQUEST = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_BAD_METHOD = 405,
    STATUS_NOT_ACCEPTABLE = 406,
    STATUS_TIMEOUT = 408,
    STATUS_BODY_TOO_LARGE = 413,
    STATUS_BAD_TYPE = 415,
    STATUS_HEAD_TOO_LARGE = 431,
    STATUS_BAD_GATEWAY = 502,
    STATUS_UNAVAILABLE = 503,
};

/* A header, as the client wrote it. */
struct field {
    const char *name;
    const char *value;
};

struct exchange {
    const char *method;
    const char *path;
    const char *query;    /* without its `?`, or NULL */
    struct field *fields; /* ends with one whose name is NULL */
    size_t field_count;
    struct buffer body;

    bool begun; /* the response's head has been written */
    bool gone;  /* the client has disconnected, so whatever is written is discarded */
    /* Unless NULL, is called from the event loop once the client has gone, and whenever it has taken all that
     * was written. It may end the exchange. */
    void (*changed)(void *owner);
    void *owner;

    void *tag; /* belongs to the server's handlers */
    struct http_server *server;
    struct http_connection *connection;
    struct buffer head;    /* the text of the path and the fields */
    struct buffer headers; /* of the response */
    size_t held;           /* the bytes that its body counts against http_server_room() */
    bool chunked;          /* the client speaks HTTP/1.1, so a response in parts is sent in chunks */
};

/* The value of the first header with that name, or NULL. */
const char *exchange_header(const struct exchange *exchange, const char *name);
bool exchange_repeats_header(const struct exchange *exchange, const char *name);
/* Frees the body, so that it no longer counts against the server's room for bodies. */
void exchange_drop_body(struct exchange *exchange);

/* Counts the response in a group, for http_server_is_backed_up(), until its last byte has been sent. */
void exchange_set_group(struct exchange *exchange, uint64_t group);
/* Adds a header to the response, unless it holds a line break. The framing headers are the server's to add.
 */
void exchange_add_header(struct exchange *exchange, const char *name, const char *value);
/* Sends a whole response, and frees the exchange. `type` may be NULL. */
void exchange_reply(struct exchange *exchange, int status, const char *type, const char *bytes,
                    size_t length);
/* Sends a whole response whose body gives the cause, in the form of the server's `explain` handler. */
void exchange_refuse(struct exchange *exchange, int status, const char *format, ...) PRINTF(3, 4);

/* Formats the arguments of a variadic function that refuses a request, as a struct error. A long cause is
 * cut. */
#define EXCHANGE_FORMAT_CAUSE(format) \
    ({ \
        struct error cause_; \
        va_list arguments_; \
        va_start(arguments_, format); \
        (void)vsnprintf(cause_.text, sizeof(cause_.text), format, arguments_); \
        va_end(arguments_); \
        cause_; \
    })

/* Begins a response in parts. What is written in one turn of the event loop leaves together. */
void exchange_begin(struct exchange *exchange, int status, const char *type);
void exchange_write(struct exchange *exchange, const char *bytes, size_t length);
/* Whether the writer should wait for `changed`. */
bool exchange_is_full(const struct exchange *exchange);
/* Ends a response in parts, and frees the exchange. If no response has begun, it closes the connection. */
void exchange_end(struct exchange *exchange);
