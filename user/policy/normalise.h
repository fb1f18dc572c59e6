/* Brings hosts and file paths into one normal form, so that they can be compared. Each function appends that
 * form. It returns false for text that different parsers would read differently. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

/* A name in ASCII, a dotted IPv4 address, or an IPv6 address in brackets. */
bool normalise_host(const char *text, size_t length, struct buffer *host);
/* The host of an http, https, ws or wss URL with no user info. */
bool normalise_url_host(const char *url, struct buffer *host);
/* An absolute path, with "." and ".." resolved by their text. It ends in a slash. `path` must be empty. */
bool normalise_path(const char *text, struct buffer *path);
