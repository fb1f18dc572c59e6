/* Time, in milliseconds unless a name says otherwise. */
#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

static inline int64_t clock_read_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline int64_t clock_read(clockid_t clock)
{
    return clock_read_us(clock) / 1000;
}

static inline int64_t clock_monotonic(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static inline int64_t clock_monotonic_us(void)
{
    return clock_read_us(CLOCK_MONOTONIC);
}

static inline int64_t clock_wall(void)
{
    return clock_read(CLOCK_REALTIME);
}

/* A delay in the form that libevent takes. */
#define CLOCK_DELAY(ms) (&(struct timeval){.tv_sec = (ms) / 1000, .tv_usec = (ms) % 1000 * 1000})
