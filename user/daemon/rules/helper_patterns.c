#include "daemon/rules/helper_patterns.h"

#include <errno.h>

#include "base/clock.h"

enum {
    MAX_HELPERS = 256,
    MAX_MATCH_MS = 50, /* of CPU time, for one command line */
};

int helper_patterns_set(struct helper_patterns *helpers, const char *const *patterns, struct error *error)
{
    size_t count = 0;

    while (patterns && patterns[count])
        count++;
    if (count > MAX_HELPERS)
        return error_set(error, -E2BIG, "the policy has %zu helpers, and at most %d work", count,
                         MAX_HELPERS);
    helper_patterns_release(helpers);
    helpers->patterns = memory_new(count, sizeof(struct regex *));
    for (; helpers->count < count; helpers->count++) {
        int r = regex_compile(patterns[helpers->count], &helpers->patterns[helpers->count], error);

        if (r < 0)
            return r;
    }
    return 0;
}

void helper_patterns_release(struct helper_patterns *helpers)
{
    for (size_t i = 0; i < helpers->count; i++)
        regex_free(helpers->patterns[i]);
    free(helpers->patterns);
    *helpers = (struct helper_patterns){0};
}

int helper_patterns_match(const struct helper_patterns *helpers, const char *line, size_t length)
{
    int64_t start = helpers->count ? clock_read(CLOCK_THREAD_CPUTIME_ID) : 0;

    for (size_t i = 0; i < helpers->count; i++) {
        int r = regex_match(helpers->patterns[i], line, length);

        if (r)
            return r;
        if (clock_read(CLOCK_THREAD_CPUTIME_ID) - start > MAX_MATCH_MS)
            return -ETIME;
    }
    return 0;
}
