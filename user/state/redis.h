/* A client for Redis or Valkey that changes values by compare-and-set. It blocks, so the daemon uses it only
 * from the thread of its store queue. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "state/address.h"

/* The prefix of every key. The number is the version of the stored format. */
#define REDIS_KEY_PREFIX "forkfence:1:"

struct redis_value {
    const char *key;
    struct buffer bytes; /* empty: there is none */
    bool changed;
    int64_t life; /* of a changed one, in milliseconds; 0: for ever */
};

struct redis;

/* It connects when it is first used, and again after each failure. */
struct redis *redis_new(const struct redis_address *address);
void redis_free(struct redis *redis);

/* The monotonic time at which transactions give up. */
void redis_set_deadline(struct redis *redis, int64_t deadline);
/* For how long it has worked since its last outage; INT64_MAX if it has had none. */
int64_t redis_uptime(const struct redis *redis);

/* Reads the values, runs `work` with the store's time, and writes those that it changed, all or none. If
 * another replica changed any meanwhile, it starts again. `work` fills `error` if it fails. The caller
 * releases the bytes. An outage is reported on stderr once. */
int redis_transact(struct redis *redis, struct redis_value *values, size_t count,
                   int (*work)(void *context, int64_t now, struct error *error), void *context,
                   struct error *error);
