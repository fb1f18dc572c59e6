/* Lists of HTTP headers, in libevent's form, and the file of --upstream-headers. */
#pragma once

#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/list.h"

enum {
    HEADER_LIST_MAX_FILE_BYTES = 32 << 10,
};

/* Declares an empty list that is cleared at the end of the scope. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared
#define HEADER_LIST(name) CLEANUP(evhttp_clear_headers) struct evkeyvalq name = TAILQ_HEAD_INITIALIZER(name)

void header_list_add_all(struct evkeyvalq *headers, const struct evkeyvalq *more);
/* Does nothing if the list has that header already, or `value` is NULL. */
void header_list_add_default(struct evkeyvalq *headers, const char *name, const char *value);
/* Replaces the header. A `value` of NULL removes it. */
void header_list_set(struct evkeyvalq *headers, const char *name, const char *value);
bool header_list_equal(const struct evkeyvalq *a, const struct evkeyvalq *b);
/* Appends a header that a user has given. Returns what is wrong with it, or NULL. That never quotes the
 * value, which is likely a secret. */
const char *header_list_add_given(struct evkeyvalq *headers, const char *name, const char *value);
/* Appends the headers of a file that has one "Name: value" a line. An error calls it FLAG-headers. */
int header_list_read_file(struct evkeyvalq *headers, const char *flag, const char *path, struct error *error);

/* How many of the text's first bytes are allowed in the name of a header. */
size_t header_name_length(const char *text);
/* Whether the text can be sent as a header's value as it is. */
bool header_value_is_valid(const char *value);
