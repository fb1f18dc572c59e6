#include "gate/calls/pacing_rule.h"

#include "gate/calls/queue_rule.h"

/* Pacing may fill only half of the queue, so that it is never the reason why a call finds the queue full. */
static bool would_crowd_queue(const struct pacing_snapshot *snapshot)
{
    return !snapshot->is_waiting && (snapshot->waiting_count >= CALL_QUEUE_MAX_CALLS / 2 ||
                                     snapshot->waiting_bytes + snapshot->size > CALL_QUEUE_MAX_BYTES / 2);
}

enum pacing_decision pacing_decide(const struct pacing_snapshot *snapshot, int64_t now)
{
    if (!snapshot->server_is_busy || !snapshot->is_paced || would_crowd_queue(snapshot))
        return PACING_GO;
    if (!snapshot->deadline)
        return PACING_BEGIN_WAIT;
    return now >= snapshot->deadline ? PACING_JOIN : PACING_WAIT;
}

/* The calls ahead share one span of time, so the time that a quick turn saves is left for a slow one. */
int64_t pacing_deadline(size_t ahead, int64_t now)
{
    return now + (int64_t)(ahead + 1) * PACING_WAIT_PER_CALL_MS;
}

bool pacing_watches_turn(int64_t last_start, int64_t now)
{
    return now - last_start < PACING_LONGEST_TURN_MS;
}
