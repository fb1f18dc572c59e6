#include "cli/events/otlp/protobuf.h"

#include <endian.h>

#include "base/text.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

enum {
    WIRE_TYPE_BITS = 3,
    VARINT_BITS = 7,
    VARINT_MORE = 1 << VARINT_BITS,
};

static void add_number(struct buffer *message, uint64_t number)
{
    do {
        unsigned char byte = number % VARINT_MORE | (number >= VARINT_MORE ? VARINT_MORE : 0);

        buffer_add(message, &byte, 1);
        number >>= VARINT_BITS;
    } while (number);
}

void protobuf_add_varint(struct buffer *message, unsigned field, uint64_t value)
{
    add_number(message, field << WIRE_TYPE_BITS | WIRE_VARINT);
    add_number(message, value);
}

void protobuf_add_fixed64(struct buffer *message, unsigned field, uint64_t bits)
{
    uint64_t little_endian = htole64(bits);

    add_number(message, field << WIRE_TYPE_BITS | WIRE_FIXED64);
    buffer_add(message, &little_endian, sizeof(little_endian));
}

void protobuf_add_bytes(struct buffer *message, unsigned field, const void *bytes, size_t length)
{
    add_number(message, field << WIRE_TYPE_BITS | WIRE_BYTES);
    add_number(message, length);
    buffer_add(message, bytes, length);
}

void protobuf_add_message(struct buffer *message, unsigned field, const struct buffer *inner)
{
    protobuf_add_bytes(message, field, buffer_text(inner), inner->length);
}

void protobuf_add_string(struct buffer *message, unsigned field, const char *bytes, size_t length)
{
    CLEANUP(buffer_release) struct buffer valid = {0};

    text_add_valid(&valid, bytes, length);
    protobuf_add_message(message, field, &valid);
}

static bool take_number(const char *message, size_t length, size_t *at, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; *at < length && shift < 64; shift += VARINT_BITS) {
        unsigned char byte = (unsigned char)message[(*at)++];

        *number |= (uint64_t)(byte % VARINT_MORE) << shift;
        if (byte < VARINT_MORE)
            return true;
    }
    return false;
}

static bool take_value(const char *message, size_t length, size_t *at, uint64_t type,
                       struct protobuf_value *value)
{
    uint64_t size = type == WIRE_FIXED64 ? sizeof(uint64_t) : sizeof(uint32_t);

    *value = (struct protobuf_value){0};
    if (type == WIRE_VARINT)
        return take_number(message, length, at, &value->number);
    if (type == WIRE_BYTES ? !take_number(message, length, at, &size)
                           : type != WIRE_FIXED64 && type != WIRE_FIXED32)
        return false;
    if (size > length - *at)
        return false;
    *value = (struct protobuf_value){.bytes = message + *at, .length = size};
    *at += size;
    return true;
}

struct protobuf_value protobuf_find(const char *message, size_t length, unsigned field)
{
    struct protobuf_value value;
    size_t at = 0;
    uint64_t tag;

    while (take_number(message, length, &at, &tag) &&
           take_value(message, length, &at, tag % (1 << WIRE_TYPE_BITS), &value)) {
        if (tag >> WIRE_TYPE_BITS == field)
            return value;
    }
    return (struct protobuf_value){0};
}
