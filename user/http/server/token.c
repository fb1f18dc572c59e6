#include "http/server/token.h"

#include <stdint.h>
#include <string.h>
#include <strings.h>

bool token_read(struct token *token, const char *text)
{
    size_t length = 0;

    *token = (struct token){0};
    for (; length < TOKEN_MAX_LENGTH && text[length] > ' ' && text[length] <= '~'; length++)
        token->bytes[length] = (unsigned char)text[length];
    return !text[length] && length >= TOKEN_MIN_LENGTH;
}

bool token_read_bearer(struct token *token, const char *header)
{
    static const char scheme[] = "Bearer ";

    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
        return false;
    header += strlen(scheme);
    return token_read(token, header + strspn(header, " "));
}

bool token_equal(const struct token *a, const struct token *b)
{
    /* Volatile, so that the compiler cannot stop at the first difference. */
    volatile uint64_t difference = 0;

    for (size_t i = 0; i < TOKEN_MAX_LENGTH; i += sizeof(uint64_t)) {
        uint64_t words[2];

        memcpy(&words[0], a->bytes + i, sizeof(uint64_t));
        memcpy(&words[1], b->bytes + i, sizeof(uint64_t));
        difference |= words[0] ^ words[1];
    }
    return !difference;
}
