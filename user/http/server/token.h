/* Bearer tokens, compared in a time that depends on neither the secret nor a guess at it. */
#pragma once

#include <stdbool.h>

enum {
    TOKEN_MIN_LENGTH = 16,
    TOKEN_MAX_LENGTH = 256,
};

struct token {
    unsigned char bytes[TOKEN_MAX_LENGTH]; /* padded with zeros */
};

/* Returns false unless `text` is visible ASCII, with a length within the bounds above. */
bool token_read(struct token *token, const char *text);
/* The same for an Authorization header, which may be NULL. */
bool token_read_bearer(struct token *token, const char *header);
bool token_equal(const struct token *a, const struct token *b);
