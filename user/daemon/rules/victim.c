#include "daemon/rules/victim.h"

enum {
    FEW_ZOMBIES = 16, /* what an innocent parent may hold for a moment */
};

static bool still_pressed(enum limit_kind limit, int64_t staying, int64_t max)
{
    if (limit == LIMIT_MEMORY)
        return staying > max;
    /* The surplus fork is never counted. Far below the limit, whoever reached it has already left. */
    return staying >= max - max / 4;
}

/* The user who holds more than `half`, by a weighted majority vote, or -1. */
static int64_t find_heavy_user(const struct victim_candidate *candidates, size_t count, int64_t half)
{
    uint32_t leader = 0;
    int64_t lead = 0;
    int64_t held = 0;

    for (size_t i = 0; i < count; i++) {
        lead += candidates[i].user == leader ? candidates[i].use : -candidates[i].use;
        if (lead < 0) {
            leader = candidates[i].user;
            lead = -lead;
        }
    }
    for (size_t i = 0; i < count; i++)
        held += candidates[i].user == leader ? candidates[i].use : 0;
    return held > half ? (int64_t)leader : -1;
}

const struct victim_candidate *victim_choose(enum limit_kind limit, int64_t total, int64_t max,
                                             const struct victim_candidate *candidates, size_t count)
{
    const struct victim_candidate *largest = NULL;
    const struct victim_candidate *server = NULL;
    int64_t heavy = find_heavy_user(candidates, count, total / 2);
    int64_t staying = total;

    for (const struct victim_candidate *one = candidates; one < candidates + count; one++) {
        const struct victim_candidate **best = one->is_server ? &server : &largest;

        if (one->ending)
            staying -= one->use;
        else if ((heavy < 0 || one->user == heavy) && one->use > (*best ? (*best)->use : 0))
            *best = one;
    }
    if (limit == LIMIT_SPAWN_RATE)
        return largest && largest->use >= total / 4 && staying > total / 2 ? largest : NULL;
    if (!still_pressed(limit, staying, max))
        return NULL;
    if (limit == LIMIT_UNREAPED)
        return largest && largest->use > FEW_ZOMBIES ? largest : NULL;
    /* The server goes only if no room could be made for it. */
    if (server && (server->use > max || (!largest && staying > max)))
        return server;
    return largest;
}
