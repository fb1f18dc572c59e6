#include "base/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <errno.h>
#include <pcre2.h>

enum {
    MAX_STEPS = 2000000,
    MAX_HEAP_KIB = 8192,
};

struct regex {
    pcre2_code *code;
};

/* The work that one match has done. PCRE2's own limit starts afresh at each position of an unanchored search,
 * so it does not bound the whole match. A callout before every item does. Moving over text counts too, or
 * `a*b` could take quadratic time unnoticed. */
struct match_cost {
    size_t steps;
    size_t position;
};

static int regex_step(pcre2_callout_block *block, void *context)
{
    struct match_cost *cost = context;

    if (block->current_position > cost->position)
        cost->steps += (block->current_position - cost->position) / 64;
    cost->position = block->current_position;
    return ++cost->steps > MAX_STEPS ? PCRE2_ERROR_CALLOUT : 0;
}

int regex_compile(const char *pattern, struct regex **regex, struct error *error)
{
    uint32_t options = PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C |
                       PCRE2_AUTO_CALLOUT;
    PCRE2_SIZE offset;
    int cause;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options, &cause, &offset, NULL);

    if (!code) {
        PCRE2_UCHAR message[256];

        pcre2_get_error_message(cause, message, sizeof(message));
        return error_set(error, -EINVAL, "\"%.200s\" is not a regular expression: %s at offset %zu", pattern,
                         (const char *)message, offset);
    }
    *regex = memory_new(1, sizeof(**regex));
    (*regex)->code = code;
    return 0;
}

void regex_free(struct regex *regex)
{
    if (!regex)
        return;
    pcre2_code_free(regex->code);
    free(regex);
}

int regex_find(const struct regex *regex, const char *text, size_t length, size_t *start, size_t *span)
{
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    pcre2_match_data *data = pcre2_match_data_create(2, NULL);
    struct match_cost cost = {0};

    if (!context || !data)
        memory_exhausted();
    pcre2_set_callout(context, regex_step, &cost);
    pcre2_set_heap_limit(context, MAX_HEAP_KIB);

    int result = pcre2_match(regex->code, (PCRE2_SPTR)(length ? text : ""), length, 0, 0, data, context);

    if (result >= 0) {
        const PCRE2_SIZE *pair = pcre2_get_ovector_pointer(data);

        pair += result != 1 && pair[2] != PCRE2_UNSET ? 2 : 0;
        *start = pair[0];
        *span = pair[1] > pair[0] ? pair[1] - pair[0] : 0;
    }
    pcre2_match_data_free(data);
    pcre2_match_context_free(context);
    if (result == PCRE2_ERROR_NOMATCH)
        return 0;
    return result < 0 ? -ETIME : 1;
}

int regex_match(const struct regex *regex, const char *text, size_t length)
{
    size_t start;
    size_t span;

    return regex_find(regex, text, length, &start, &span);
}
