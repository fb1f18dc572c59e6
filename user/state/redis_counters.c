#include "state/redis_counters.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"

enum {
    RECEIPT_LIFE = 30000, /* a gate waits 5 s for the next daemon */
};

struct window *redis_counters_add(struct redis_counters *share, const char *owner,
                                  const struct charge *charge)
{
    /* With the owner's length, no owner and counter can pose as another pair. */
    CLEANUP(freep)
    char *key = memory_format(REMOTE_PREFIX "counter:%d:%" PRId64 ":%zu:%s:%s", charge->ceiling,
                              charge->window, strlen(owner), owner, charge->counter);

    for (size_t i = 0; i < share->count; i++) {
        if (text_equal(share->values[i].key, key))
            return &share->windows[i];
    }
    share->values[share->count].key = TAKE(key);
    share->windows[share->count].span = charge->window;
    return &share->windows[share->count++];
}

void redis_counters_add_receipt(struct redis_counters *share, const char *session, int64_t number)
{
    share->receipt = memory_format(REMOTE_PREFIX "receipt:%s:%" PRId64, session, number);
}

void redis_counters_change(struct redis_counters *share, const struct window *window, int64_t now)
{
    struct redis_value *value = &share->values[window - share->windows];

    buffer_release(&value->bytes);
    value->changed = true;
    value->life = window->count ? window_end(window) - now : 0;
    if (value->life > 0)
        window_encode(window, &value->bytes);
}

void redis_counters_mark_counted(struct redis_counters *share)
{
    struct redis_value *receipt = &share->values[share->count];

    if (share->receipt && !receipt->changed) {
        buffer_add_text(&receipt->bytes, "1");
        receipt->changed = true;
        receipt->life = RECEIPT_LIFE;
    }
}

static int run(void *context, int64_t now, struct error *error)
{
    struct redis_counters *share = context;

    for (size_t i = 0; i < share->count; i++) {
        const struct buffer *bytes = &share->values[i].bytes;
        struct window *window = &share->windows[i];
        int64_t span = window->span;

        window_release(window);
        *window = (struct window){.span = span};
        if (bytes->length && window_decode(window, bytes->data, bytes->length) < 0)
            return error_set(error, -EBADMSG, "the key \"%s\" holds no counter; delete it",
                             share->values[i].key);
    }
    share->counted = share->values[share->count].bytes.length;
    if (!share->counted)
        share->work(share->context, now);
    return 0;
}

int redis_counters_transact(struct redis_counters *share, void (*work)(void *context, int64_t now),
                            void *context, struct error *error)
{
    share->work = work;
    share->context = context;
    share->values[share->count].key = share->receipt;
    return redis_transact(share->remote, share->values, share->count + !!share->receipt, run, share, error);
}

void redis_counters_release(struct redis_counters *share)
{
    for (size_t i = 0; i < share->count; i++) {
        free((char *)share->values[i].key);
        buffer_release(&share->values[i].bytes);
        window_release(&share->windows[i]);
    }
    buffer_release(&share->values[share->count].bytes);
    free(share->receipt);
}
