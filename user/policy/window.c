#include "policy/window.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

enum {
    FIRST_CAPACITY = 4,
};

struct window_entry {
    int64_t time;
    double amount;
};

_Static_assert(sizeof(struct window_entry) == 16 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "entries are stored as they lie in memory");

static struct window_entry *window_at(const struct window *window, size_t index)
{
    return &window->entries[(window->first + index) & (window->capacity - 1)];
}

void window_release(struct window *window)
{
    free(window->entries);
    *window = (struct window){.span = window->span};
}

void window_expire(struct window *window, int64_t now)
{
    while (window->count && now - window_at(window, 0)->time >= window->span) {
        window->first++;
        window->count--;
    }
}

bool window_is_ahead(const struct window *window, int64_t now)
{
    return window->count &&
           window_at(window, window->count - 1)->time - now > MAX(window->span, WINDOW_CLOCK_TOLERANCE_MS);
}

void window_redate(struct window *window, int64_t time)
{
    for (size_t i = 0; i < window->count; i++)
        window_at(window, i)->time = MIN(window_at(window, i)->time, time);
}

int64_t window_opening(const struct window *window, double amount, double max)
{
    for (size_t i = window->count; i-- > 0;) {
        amount += window_at(window, i)->amount;
        if (amount > max)
            return window_at(window, i)->time + window->span;
    }
    return INT64_MIN;
}

static void window_grow(struct window *window)
{
    size_t capacity = window->capacity ? 2 * window->capacity : FIRST_CAPACITY;
    struct window_entry *entries = memory_new(capacity, sizeof(*entries));

    for (size_t i = 0; i < window->count; i++)
        entries[i] = *window_at(window, i);
    free(window->entries);
    window->entries = entries;
    window->first = 0;
    window->capacity = capacity;
}

void window_add(struct window *window, double amount, int64_t now)
{
    int64_t slice = window->count < WINDOW_EXACT_ENTRIES ? 1 : window->span / WINDOW_SLICES + 1;

    if (window->count) {
        struct window_entry *newest = window_at(window, window->count - 1);

        now = MAX(now, newest->time);
        /* The shared entry takes the later time, so an amount may be held too long but never freed early. */
        if (newest->time / slice == now / slice) {
            *newest = (struct window_entry){now, newest->amount + amount};
            return;
        }
    }
    if (window->count == window->capacity)
        window_grow(window);
    *window_at(window, window->count++) = (struct window_entry){now, amount};
}

void window_refund(struct window *window, double amount, int64_t time, int64_t now)
{
    size_t i = 0;

    while (i < window->count && window_at(window, i)->time < time)
        i++;
    /* Its entry may have taken a later time since, within one slice. */
    if (now - time >= window->span || i == window->count ||
        window_at(window, i)->time - time > window->span / WINDOW_SLICES)
        return;
    window_at(window, i)->amount -= amount;
    if (window_at(window, i)->amount > 0)
        return;
    for (window->count--; i < window->count; i++)
        *window_at(window, i) = *window_at(window, i + 1);
}

int64_t window_end(const struct window *window)
{
    assert(window->count);
    return window_at(window, window->count - 1)->time + window->span;
}

void window_encode(const struct window *window, struct buffer *out)
{
    if (!window->count)
        return;

    const struct window_entry *oldest = window_at(window, 0);
    size_t before_wrap = MIN(window->count, (size_t)(window->entries + window->capacity - oldest));

    buffer_add(out, oldest, before_wrap * sizeof(*oldest));
    buffer_add(out, window->entries, (window->count - before_wrap) * sizeof(*oldest));
}

int window_decode(struct window *window, const void *bytes, size_t size)
{
    size_t count = size / sizeof(struct window_entry);
    int64_t last = 0;

    if (!count || size % sizeof(struct window_entry))
        return -EUCLEAN;
    window_release(window);
    for (window->capacity = FIRST_CAPACITY; window->capacity <= count;)
        window->capacity *= 2;
    window->entries = memory_resize(NULL, window->capacity, sizeof(struct window_entry));
    memcpy(window->entries, bytes, size);
    for (const struct window_entry *entry = window->entries; entry < window->entries + count; entry++) {
        if (entry->time < last || entry->time > INT64_MAX / 2 || !(entry->amount > 0))
            return -EUCLEAN;
        last = entry->time;
    }
    window->count = count;
    return 0;
}
