/* Base64 with the standard alphabet, and with padding. Both functions append. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

void base64_encode(struct buffer *out, const char *bytes, size_t length);

/* Returns whether the text was base64. */
bool base64_decode(struct buffer *out, const char *text, size_t length);
