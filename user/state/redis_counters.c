#include "state/redis_counters.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"

enum {
    RECEIPT_TTL_MS = 30000, /* a gate waits 5 s for the next daemon */
};

struct window *redis_counters_add(struct redis_counters *shared, const char *owner,
                                  const struct charge *charge)
{
    /* The owner's length is included so that two different pairs of owner and counter never give the same
     * key. */
    CLEANUP(freep)
    char *key = memory_format(REDIS_KEY_PREFIX "counter:%d:%" PRId64 ":%zu:%s:%s", charge->ceiling,
                              charge->window, strlen(owner), owner, charge->counter);

    for (size_t i = 0; i < shared->count; i++) {
        if (text_equal(shared->values[i].key, key))
            return &shared->windows[i];
    }
    shared->values[shared->count].key = TAKE(key);
    shared->windows[shared->count].span = charge->window;
    return &shared->windows[shared->count++];
}

void redis_counters_add_receipt(struct redis_counters *shared, const char *session, int64_t number)
{
    shared->receipt = memory_format(REDIS_KEY_PREFIX "receipt:%s:%" PRId64, session, number);
}

void redis_counters_change(struct redis_counters *shared, const struct window *window, int64_t now)
{
    struct redis_value *value = &shared->values[window - shared->windows];

    buffer_release(&value->bytes);
    value->changed = true;
    value->life = window->count ? window_end(window) - now : 0;
    if (value->life > 0)
        window_encode(window, &value->bytes);
}

void redis_counters_mark_counted(struct redis_counters *shared)
{
    struct redis_value *receipt = &shared->values[shared->count];

    if (shared->receipt && !receipt->changed) {
        buffer_add_text(&receipt->bytes, "1");
        receipt->changed = true;
        receipt->life = RECEIPT_TTL_MS;
    }
}

static int run(void *context, int64_t now, struct error *error)
{
    struct redis_counters *shared = context;

    for (size_t i = 0; i < shared->count; i++) {
        const struct buffer *bytes = &shared->values[i].bytes;
        struct window *window = &shared->windows[i];
        int64_t span = window->span;

        window_release(window);
        *window = (struct window){.span = span};
        if (bytes->length && window_decode(window, bytes->data, bytes->length) < 0)
            return error_set(error, -EBADMSG, "the key \"%s\" holds no counter; delete it",
                             shared->values[i].key);
    }
    shared->counted = shared->values[shared->count].bytes.length;
    if (!shared->counted)
        shared->work(shared->context, now);
    return 0;
}

int redis_counters_transact(struct redis_counters *shared, void (*work)(void *context, int64_t now),
                            void *context, struct error *error)
{
    shared->work = work;
    shared->context = context;
    shared->values[shared->count].key = shared->receipt;
    return redis_transact(shared->redis, shared->values, shared->count + !!shared->receipt, run, shared,
                          error);
}

void redis_counters_release(struct redis_counters *shared)
{
    for (size_t i = 0; i < shared->count; i++) {
        free((char *)shared->values[i].key);
        buffer_release(&shared->values[i].bytes);
        window_release(&shared->windows[i]);
    }
    buffer_release(&shared->values[shared->count].bytes);
    free(shared->receipt);
}
