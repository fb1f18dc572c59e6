/* The wire format of Protocol Buffers, as far as OTLP needs it. A message is the bytes of its fields, and is
 * added to another message as a field of bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

void protobuf_add_varint(struct buffer *message, unsigned field, uint64_t value);
/* For the types fixed64 and double. */
void protobuf_add_fixed64(struct buffer *message, unsigned field, uint64_t bits);
void protobuf_add_bytes(struct buffer *message, unsigned field, const void *bytes, size_t length);
void protobuf_add_message(struct buffer *message, unsigned field, const struct buffer *inner);
/* A string must be UTF-8, so each ill-formed sequence is replaced. */
void protobuf_add_string(struct buffer *message, unsigned field, const char *bytes, size_t length);

struct protobuf_value {
    uint64_t number;   /* of a varint */
    const char *bytes; /* of a string or a message; NULL for a varint */
    size_t length;
};

/* The first value of that field. It is zero if the message has none, or is malformed before it. */
struct protobuf_value protobuf_find(const char *message, size_t length, unsigned field);
