#include "base/json/keys.h"

#include "base/hash.h"
#include "base/json/bytes.h"
#include "base/json/json.h"

#define PLACED (UINT32_C(1) << 31)

enum {
    FIRST_CAPACITY = 64,
    FEW_KEYS = 12, /* comparing each pair is faster than hashing */
};

void json_keys_release(struct json_keys *keys)
{
    free(keys->offsets);
    buffer_release(&keys->decoded[0]);
    buffer_release(&keys->decoded[1]);
}

static void json_keys_reserve(struct json_keys *keys, size_t needed)
{
    if (needed <= keys->capacity)
        return;
    keys->capacity = needed + needed / 2 + FIRST_CAPACITY;
    keys->offsets = memory_resize(keys->offsets, keys->capacity, sizeof(*keys->offsets));
}

void json_keys_add(struct json_keys *keys, const char *key)
{
    json_keys_reserve(keys, keys->count + 1);
    keys->offsets[keys->count++] = (uint32_t)(key - keys->text);
}

static const struct buffer *json_keys_decode(struct json_keys *keys, uint32_t offset, int slot)
{
    const char *start = keys->text + offset;
    struct json key = {start, (size_t)(json_skip_string(start, keys->end) - start)};

    buffer_resize(&keys->decoded[slot], 0);
    (void)json_string(key, &keys->decoded[slot]);
    return &keys->decoded[slot];
}

static bool json_keys_equal(struct json_keys *keys, uint32_t one, uint32_t other)
{
    const char *a = keys->text + one + 1;
    const char *b = keys->text + other + 1;

    for (; *a != '\\' && *b != '\\'; a++, b++)
        if (*a != *b || *a == '"')
            return *a == *b;

    const struct buffer *left = json_keys_decode(keys, one, 0);
    const struct buffer *right = json_keys_decode(keys, other, 1);

    return left->length == right->length && memcmp(buffer_text(left), buffer_text(right), left->length) == 0;
}

static uint32_t repeat_among_few(struct json_keys *keys, const uint32_t *offsets, size_t count)
{
    for (size_t i = 1; i < count; i++)
        for (size_t j = 0; j < i; j++)
            if (json_keys_equal(keys, offsets[i], offsets[j]))
                return offsets[i];
    return 0;
}

/* Turns the list into an open-addressed hash table, in place. A key that lands on one that has not been
 * placed yet takes its slot, and the displaced key is placed next. No key is at offset 0, so 0 marks a free
 * slot. */
static uint32_t repeat_among_many(struct json_keys *keys, size_t first, size_t count)
{
    size_t size = count + count / 2;

    json_keys_reserve(keys, first + size);

    uint32_t *slots = keys->offsets + first;

    memset(slots + count, 0, (size - count) * sizeof(*slots));
    for (size_t i = 0; i < count; i++) {
        uint32_t key = slots[i];

        if (key & PLACED)
            continue;
        slots[i] = 0;
        while (key) {
            const struct buffer *name = json_keys_decode(keys, key, 0);
            size_t at = (hash_bytes(name->data, name->length) >> 32) * size >> 32;

            for (; slots[at] & PLACED; at = at + 1 < size ? at + 1 : 0) {
                uint32_t other = slots[at] & ~PLACED;

                if (json_keys_equal(keys, key, other))
                    return key > other ? key : other;
            }

            uint32_t evicted = slots[at];

            slots[at] = key | PLACED;
            key = evicted;
        }
    }
    return 0;
}

const char *json_keys_close(struct json_keys *keys, size_t first)
{
    size_t count = keys->count - first;

    keys->count = first;
    if (count < 2)
        return NULL;

    uint32_t repeat = count <= FEW_KEYS ? repeat_among_few(keys, keys->offsets + first, count)
                                        : repeat_among_many(keys, first, count);

    return repeat ? keys->text + repeat : NULL;
}
