#include "daemon/rules/waiting.h"

#include <string.h>
#include <sys/param.h>

enum {
    WINDOWS_AHEAD = 5000 / WAIT_PACE_WINDOW_MS, /* a call is expected to keep its pace for 5 s */
    SMALL_PROCESSES = 2,                        /* a shell and its command */
};

#define FOREACH_METER(meter) for (enum wait_meter meter = 0; (meter) < WAIT_METERS; (meter)++)
#define FOREACH_LEVEL(name, nearest) \
    for (struct wait_level * (name) = (nearest); (name); (name) = (name)->above)

/* The most that may be in use for a call to go on. A process is stopped only after its fork, so there must be
 * room for the next one. */
static int64_t full(const struct wait_level *level, enum wait_meter meter)
{
    return level->max[meter] - (meter == WAIT_PROCESSES);
}

static int64_t small(const struct wait_level *level, enum wait_meter meter)
{
    return meter == WAIT_PROCESSES ? SMALL_PROCESSES : level->max[meter] / 256;
}

static bool keeps_room(const struct wait_call *call)
{
    return call->awaits_reply && !call->is_quiet;
}

void wait_measure(struct wait_call *call, const int64_t use[static WAIT_METERS], int64_t now,
                  int64_t quiet_after)
{
    struct wait_growth *growth = &call->growth;
    int64_t elapsed = now - growth->window_began;
    bool is_new = !growth->active_at;
    bool is_active = is_new || call->wanted;

    FOREACH_METER(meter) {
        int64_t least = meter == WAIT_MEMORY && call->level ? small(call->level, meter) : 0;

        growth->since_active[meter] += MAX(use[meter] - call->use[meter], 0);
        is_active |= growth->since_active[meter] > least;
        call->use[meter] = use[meter];
    }
    if (is_active) {
        growth->active_at = now;
        memset(growth->since_active, 0, sizeof(growth->since_active));
    }
    call->is_idle = now - growth->active_at >= WAIT_IDLE_AFTER_MS;
    call->is_quiet = now - growth->active_at >= quiet_after || (call->is_idle && !call->awaits_reply);
    if (!is_new && !call->wanted && elapsed < WAIT_PACE_WINDOW_MS)
        return;
    growth->window_began = now;
    FOREACH_METER(meter) {
        /* A call that was paused is taken to want all that it may have, until a window shows otherwise. */
        if (call->wanted)
            growth->in_last_window[meter] = call->wanted & 1U << meter ? WAIT_UNBOUNDED : 0;
        else if (!is_new)
            growth->in_last_window[meter] =
                (use[meter] - growth->at_window[meter]) * WAIT_PACE_WINDOW_MS / elapsed;
        growth->at_window[meter] = use[meter];
    }
}

static int64_t expected_growth(const struct wait_call *call, enum wait_meter meter)
{
    int64_t in_this_window = call->use[meter] - call->growth.at_window[meter];

    return MAX(MAX(in_this_window, call->growth.in_last_window[meter]), 0) * WINDOWS_AHEAD;
}

/* What the limit leaves for calls, beside the servers and the calls that are quiet. */
static int64_t room_for_calls(const struct wait_level *level, enum wait_meter meter)
{
    return full(level, meter) - MAX(level->use[meter] - level->sums[meter].active, 0);
}

/* How much the call may come to use. With no limit of its own below the level's, that is what it has and half
 * of what it could have besides. */
static int64_t likely_most(const struct wait_call *call, const struct wait_level *level,
                           enum wait_meter meter)
{
    int64_t most = call->limit[meter] < level->max[meter]
                       ? call->limit[meter]
                       : (room_for_calls(level, meter) + call->use[meter]) / 2;

    return MIN(most, call->lowest_above[meter]);
}

/* The room that is kept for the call. A process is stopped only after its fork, so each process of the calls
 * behind it may yet become two, and they get only half of the rest. Memory needs no such margin, because the
 * probe lets a shared limit be passed by a tenth. */
static int64_t claim(const struct wait_call *call, const struct wait_level *level, enum wait_meter meter)
{
    int64_t room = room_for_calls(level, meter);
    int64_t most = likely_most(call, level, meter);

    if (meter == WAIT_PROCESSES)
        most += MAX(room - most, 0) / 2 + level->calls;
    return MAX(MIN(most, room), call->use[meter]);
}

/* How far the first call has gone beyond all the room that there is. */
static int64_t overshoot(const struct wait_level *level, enum wait_meter meter)
{
    return level->first ? MAX(level->first->use[meter] - room_for_calls(level, meter), 0) : 0;
}

/* Small calls may have a part of the margin on processes. */
static int64_t leeway(const struct wait_level *level, enum wait_meter meter)
{
    if (meter == WAIT_MEMORY)
        return level->max[meter] / 32;
    if (!level->first)
        return 0;

    int64_t margin = claim(level->first, level, meter) - likely_most(level->first, level, meter);

    return MIN(MAX(margin - level->calls, 0) / 2, level->max[meter] / 20);
}

static void add_up(const struct wait_call *call)
{
    FOREACH_LEVEL(level, call->level) {
        if (!level->first && keeps_room(call))
            level->first = call;
        level->calls++;
        FOREACH_METER(meter) {
            level->sums[meter].active += call->is_quiet ? 0 : call->use[meter];
            level->sums[meter].running += call->wanted ? 0 : call->use[meter];
        }
    }
}

static void set_bounds(struct wait_level *level, enum wait_meter meter)
{
    int64_t max = level->max[meter];

    if (max == WAIT_UNBOUNDED) {
        level->bounds[meter] = (struct wait_bounds){WAIT_UNBOUNDED, WAIT_UNBOUNDED, .others = WAIT_UNBOUNDED};
        level->is_stuck[meter] = false;
        return;
    }
    /* All bounds on memory stay below the 110% at which the probe kills. */
    level->bounds[meter] = (struct wait_bounds){
        .total = meter == WAIT_MEMORY ? max + max / 16 : full(level, meter),
        .total_for_small = meter == WAIT_MEMORY ? max + max / 12 : full(level, meter),
        .others = full(level, meter) - (level->first ? claim(level->first, level, meter) : 0) +
                  overshoot(level, meter),
        .leeway = leeway(level, meter),
        .small = small(level, meter),
    };
    level->is_stuck[meter] = level->use[meter] - level->sums[meter].running > full(level, meter);
}

/* Whether there is room for a small call, once `more` has been taken. */
static bool fits_small(const struct wait_level *level, enum wait_meter meter, int64_t more)
{
    int64_t use = level->use[meter] + more;

    return use <= level->bounds[meter].total_for_small &&
           use - overshoot(level, meter) + level->sums[meter].needed <=
               full(level, meter) + level->bounds[meter].leeway;
}

/* Whether the calls ahead of this one leave it room to grow. */
static bool has_room_at(const struct wait_call *call, const struct wait_level *level, enum wait_meter meter)
{
    const struct wait_sums *sums = &level->sums[meter];

    if (level->max[meter] == WAIT_UNBOUNDED)
        return true;
    if (call == level->first)
        return !call->wanted || level->use[meter] <= full(level, meter);
    /* Calls that all grow at once would each be paused halfway, so the older ones get what they are about to
     * take before a younger one gets anything. */
    return level->use[meter] + MAX(sums->kept, sums->expected) <= full(level, meter);
}

/* The most that the call may use until the next plan. */
static int64_t most_at(const struct wait_call *call, const struct wait_level *level, enum wait_meter meter)
{
    if (!has_room_at(call, level, meter))
        return call != level->first && fits_small(level, meter, 0) ? small(level, meter) : -1;
    if (level->max[meter] == WAIT_UNBOUNDED || !level->first || call == level->first)
        return WAIT_UNBOUNDED;

    int64_t kept = level->sums[meter].kept;

    /* The probe keeps only the first call's room. If a later call needs more, those behind it get only a
     * share of the rest, and ask again once they have taken that. */
    if (kept <= claim(level->first, level, meter) - level->first->use[meter])
        return WAIT_UNBOUNDED;
    return call->use[meter] + (full(level, meter) - level->use[meter] - kept) / level->calls;
}

/* Only a call that forks can meet a limit on processes, so where waiting cannot help, the oldest one that
 * waits is let go to meet it. */
static bool goes_to_meet_limit(struct wait_level *level, const struct wait_call *call, enum wait_meter meter)
{
    if (meter != WAIT_PROCESSES || !level->is_stuck[meter] || !(call->wanted & 1U << meter))
        return false;
    level->is_stuck[meter] = false;
    return true;
}

/* Adds the call to what those behind it must leave free. */
static void keep_room(const struct wait_call *call, struct wait_level *level, enum wait_meter meter,
                      int64_t expected)
{
    struct wait_sums *sums = &level->sums[meter];
    int64_t claimed = claim(call, level, meter);

    sums->released += call->use[meter];
    sums->needed = MAX(sums->needed, claimed - sums->released);
    sums->kept = MAX(sums->kept, claimed - call->use[meter] - sums->released_soon);
    sums->released_soon += call->is_idle ? 0 : call->use[meter];
    sums->expected += MIN(expected, claimed - call->use[meter]);
}

static void judge(struct wait_call *call)
{
    bool has_room[WAIT_METERS] = {true, true};

    call->shortage = (struct wait_shortage){0};
    FOREACH_METER(meter) {
        call->most[meter] = WAIT_UNBOUNDED;
        FOREACH_LEVEL(level, call->level) {
            if (goes_to_meet_limit(level, call, meter))
                continue;
            has_room[meter] &= has_room_at(call, level, meter);
            call->most[meter] = MIN(call->most[meter], most_at(call, level, meter));
            if (!call->shortage.level && call->wanted & 1U << meter && call->use[meter] > call->most[meter])
                call->shortage = (struct wait_shortage){level, meter};
        }
    }
    FOREACH_LEVEL(level, keeps_room(call) ? call->level : NULL) {
        FOREACH_METER(meter) {
            int64_t expected = has_room[meter] && !call->shortage.level ? expected_growth(call, meter) : 0;

            keep_room(call, level, meter, call == level->first ? WAIT_UNBOUNDED : expected);
        }
    }
}

void wait_plan(struct wait_level *const *levels, size_t level_count, struct wait_call *const *calls,
               size_t call_count)
{
    for (size_t i = 0; i < level_count; i++) {
        levels[i]->first = NULL;
        levels[i]->calls = 0;
        levels[i]->starting = 0;
        memset(levels[i]->sums, 0, sizeof(levels[i]->sums));
    }
    for (size_t i = 0; i < call_count; i++)
        add_up(calls[i]);
    for (size_t i = 0; i < level_count; i++) {
        FOREACH_METER(meter)
            set_bounds(levels[i], meter);
    }
    /* A call for which no room is kept comes behind all those for which it is. */
    for (size_t i = 0; i < 2 * call_count; i++) {
        if (keeps_room(calls[i % call_count]) == (i < call_count))
            judge(calls[i % call_count]);
    }
}

void wait_count_starting(struct wait_call call)
{
    FOREACH_LEVEL(level, call.level) {
        level->starting++;
        FOREACH_METER(meter) {
            call.use[meter] = level->max[meter] == WAIT_UNBOUNDED ? 0 : small(level, meter);
            level->sums[meter].active += call.use[meter];
            level->use[meter] += call.use[meter];
            keep_room(&call, level, meter, 0);
            /* Calls that start together can fill the limit before the next plan. One of them will be the
             * first. */
            if (!level->first && level->starting > 1 && level->max[meter] != WAIT_UNBOUNDED)
                level->bounds[meter].others = full(level, meter) - level->sums[meter].needed;
        }
    }
}

struct wait_shortage wait_shortage_at_start(const struct wait_level *nearest)
{
    /* Waiting helps only where some call will give room back. */
    for (const struct wait_level *level = nearest; level; level = level->above) {
        FOREACH_METER(meter) {
            if ((level->first || level->starting) && level->max[meter] != WAIT_UNBOUNDED &&
                !fits_small(level, meter, small(level, meter)))
                return (struct wait_shortage){level, meter};
        }
    }
    return (struct wait_shortage){0};
}
