/* The HTTP headers in which a request repeats parts of its body, so that a router need not parse it. They are
 * required of a "modern" request, which is one of the revision 2026-07-28 or later. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json/json.h"

enum {
    RPC_HEADER_MISMATCH = -32020,
    RPC_MISSING_CAPABILITY = -32021,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* Each is NULL if it is absent. */
struct http_headers {
    const char *version;
    const char *method;
    const char *name;
};

/* Checks the headers against a message that has passed message_scan(), and sets `modern`. Returns 0, or the
 * JSON-RPC code of a refusal. */
int http_headers_check(const struct http_headers *headers, struct json message, bool *modern,
                       struct error *error);

/* Whether it names a revision of the protocol that forkfence can read. */
bool http_headers_know_version(const char *version);
/* Appends the error for an unknown revision. It lists those that the client may try instead. */
void http_headers_add_version_error(struct buffer *out, struct json id, const char *requested);
