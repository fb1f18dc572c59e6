/* Hash functions for keys that an adversary may have chosen. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* SipHash-1-3. */
uint64_t hash_keyed(const uint64_t key[2], const void *bytes, size_t length);
/* The same, under a key that this process draws at random on first use. */
uint64_t hash_bytes(const void *bytes, size_t length);
