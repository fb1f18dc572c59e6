/* A scenario says what a client sends and what the server truly does for each call. This file also makes
 * random ones and prints them. Times are in milliseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

enum {
    MAX_TOOLS = 4,
    MAX_CALLS = 16,
    MAX_SPAWNS = 2,        /* of one call */
    LONG_PAUSE_MS = 15000, /* longer than an answered call stays open to `match` */
};

struct size {
    int processes;
    int pages;
};

/* Arguments are numbers, and 0 is none. */
struct spawn_plan {
    int fork_after; /* from the moment that the call is forwarded */
    int exec_after; /* this and the next two count from the step before */
    int grow_after;
    int exit_after;
    struct size size; /* once it has grown; with no process, the call makes no such spawn */
    int in_argv;
    int in_env;
};

struct call_plan {
    int tool;
    int sent_at;
    int busy_for;    /* until the server is idle again */
    int reply_after; /* from the moment that it is forwarded */
    bool cancelled;  /* the client cancels it in place of the reply */
    int arguments[2];
    struct spawn_plan spawns[MAX_SPAWNS];
};

struct scenario {
    struct size limits[MAX_TOOLS];
    int lag; /* until the daemon reads an event of the probe */
    int call_count;
    struct call_plan calls[MAX_CALLS];
};

/* What a random server or client may do, besides spawning before the reply and within its limits. */
enum {
    WITH_GREED = 1 << 0,             /* some calls use more than their limits */
    WITH_LATE_SPAWNS = 1 << 1,       /* some tools spawn after the reply */
    WITH_REUSED_ARGUMENTS = 1 << 2,  /* a call repeats an argument of an earlier one */
    WITH_FOREIGN_ARGUMENTS = 1 << 3, /* a job shows an argument that only another call has */
    WITH_EVERYTHING = (1 << 4) - 1,
};

/* A number from `low` to `high`, by SplitMix64. */
static inline int roll(uint64_t *state, int low, int high)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return low + (int)((bits ^ bits >> 31) % (uint64_t)(high - low + 1));
}

static inline bool one_in(uint64_t *state, int count)
{
    return roll(state, 1, count) == 1;
}

/* How one tool of a random server usually behaves. */
struct tool_style {
    enum {
        SPAWNS_NEVER,
        SPAWNS_AT_ONCE,
        SPAWNS_AFTER_DELAY,
        SPAWNS_AFTER_REPLY
    } when;
    enum {
        SHOWS_NOTHING,
        SHOWS_IN_ENV,
        SHOWS_IN_ARGV
    } where;
    bool leaves_jobs;
};

static inline struct spawn_plan random_spawn(uint64_t *state, unsigned with, const struct tool_style *style,
                                             const struct call_plan *call, struct size size)
{
    struct spawn_plan spawn = {.size = size};

    spawn.exec_after = roll(state, 0, 3);
    spawn.grow_after = roll(state, 0, 5);
    spawn.exit_after = roll(state, 1, style->leaves_jobs ? 200 : 15);
    if (style->when == SPAWNS_AT_ONCE)
        spawn.fork_after = roll(state, 0, call->busy_for);
    else if (style->when == SPAWNS_AFTER_DELAY)
        spawn.fork_after = roll(state, call->busy_for, call->reply_after);
    else
        spawn.fork_after = call->reply_after + (one_in(state, 40) ? LONG_PAUSE_MS : roll(state, 1, 30));

    int argument = call->arguments[roll(state, 0, 1)] ?: call->arguments[0];

    spawn.in_argv = style->where == SHOWS_IN_ARGV ? argument : 0;
    spawn.in_env = style->where == SHOWS_IN_ENV ? argument : 0;
    /* A call's first argument is its position, counted from 1. */
    if (with & WITH_FOREIGN_ARGUMENTS && one_in(state, 3)) {
        int *place = one_in(state, 2) ? &spawn.in_argv : &spawn.in_env;

        *place = roll(state, call->arguments[0] > 3 ? call->arguments[0] - 3 : 1, call->arguments[0] + 1);
    }
    return spawn;
}

static inline void random_spawns(uint64_t *state, unsigned with, const struct tool_style *style,
                                 struct size room, struct call_plan *call)
{
    if (style->when == SPAWNS_NEVER || one_in(state, 8))
        return;
    if (with & WITH_GREED && one_in(state, 4)) {
        room.processes += roll(state, 1, 6);
        room.pages += 10 * roll(state, 0, 1);
    }
    for (int i = 0, count = one_in(state, 4) ? MAX_SPAWNS : 1; i < count && room.processes; i++) {
        struct size size = room;

        /* Half of all jobs go right up to the limit. */
        if (one_in(state, 2)) {
            size.processes = roll(state, 1, room.processes);
            size.pages = roll(state, 0, room.pages);
        }
        call->spawns[i] = random_spawn(state, with, style, call, size);
        room = (struct size){room.processes - size.processes, room.pages - size.pages};
    }
}

static inline struct scenario random_scenario(uint64_t seed, unsigned with)
{
    uint64_t *state = &seed;
    struct scenario scenario = {0};
    struct tool_style styles[MAX_TOOLS];
    int tool_count = roll(state, 1, MAX_TOOLS);
    int longest_gap = 1 << roll(state, 1, 6);
    int now = 0;

    scenario.lag = roll(state, 0, 4);
    scenario.call_count = roll(state, 2, MAX_CALLS);
    for (int i = 0; i < tool_count; i++) {
        styles[i].when =
            roll(state, SPAWNS_NEVER, with & WITH_LATE_SPAWNS ? SPAWNS_AFTER_REPLY : SPAWNS_AFTER_DELAY);
        styles[i].where = one_in(state, 3) ? SHOWS_IN_ARGV : roll(state, SHOWS_NOTHING, SHOWS_IN_ARGV);
        styles[i].leaves_jobs = one_in(state, 2);
        scenario.limits[i].processes = roll(state, styles[i].when == SPAWNS_NEVER ? 0 : 1, 8);
        scenario.limits[i].pages = 10 * roll(state, 1, 3);
    }
    for (int i = 0; i < scenario.call_count; i++) {
        struct call_plan *call = &scenario.calls[i];

        now += one_in(state, 40) ? LONG_PAUSE_MS * 2 : roll(state, 0, longest_gap);
        call->sent_at = now;
        call->tool = roll(state, 0, tool_count - 1);
        call->busy_for = one_in(state, 20) ? 60 : roll(state, 0, 3);
        call->reply_after = call->busy_for + roll(state, 0, 25);
        call->cancelled = one_in(state, 12);
        call->arguments[0] = i + 1;
        if (with & WITH_REUSED_ARGUMENTS && i && one_in(state, 3))
            call->arguments[1] = roll(state, i > 3 ? i - 2 : 1, i);
        random_spawns(state, with, &styles[call->tool], scenario.limits[call->tool], call);
    }
    return scenario;
}

static inline void describe_scenario(const struct scenario *scenario, struct buffer *out)
{
    buffer_add_format(out, "The daemon lags by %d ms.\n", scenario->lag);
    for (int i = 0; i < scenario->call_count; i++) {
        const struct call_plan *call = &scenario->calls[i];
        struct size limits = scenario->limits[call->tool];

        buffer_add_format(out, "call %d: tool %d (%d processes, %d pages), arguments %d and %d\n", i,
                          call->tool, limits.processes, limits.pages, call->arguments[0], call->arguments[1]);
        for (const struct spawn_plan *spawn = call->spawns; spawn < call->spawns + MAX_SPAWNS; spawn++) {
            if (spawn->size.processes)
                buffer_add_format(out, "  job %d.%d: %d processes, %d pages, argv shows %d, environment %d\n",
                                  i, (int)(spawn - call->spawns), spawn->size.processes, spawn->size.pages,
                                  spawn->in_argv, spawn->in_env);
        }
    }
}
