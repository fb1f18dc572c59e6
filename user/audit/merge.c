#include "audit/merge.h"

#include <errno.h>
#include <poll.h>

struct trail {
    size_t count;
    struct audit_reader *readers[TRAIL_MAX_LOGS];
    struct {
        enum {
            LOG_UNREAD,
            LOG_READY,
            LOG_DRY
        } state;
        struct entry entry;
    } logs[TRAIL_MAX_LOGS];
};

static void trail_free(struct trail *trail)
{
    for (size_t i = 0; i < trail->count; i++)
        audit_reader_free(trail->readers[i]);
    free(trail);
}

DEFINE_CLEANUP(struct trail *, trail_free)

/* Sets `entry` to the earliest, or to NULL. */
static int trail_next(struct trail *trail, const struct entry **entry, struct error *error)
{
    size_t earliest = trail->count;

    for (size_t i = 0; i < trail->count; i++) {
        if (trail->logs[i].state == LOG_UNREAD) {
            int r = audit_reader_next(trail->readers[i], &trail->logs[i].entry, error);

            if (r < 0)
                return r;
            trail->logs[i].state = r ? LOG_READY : LOG_DRY;
        }
        if (trail->logs[i].state == LOG_READY &&
            (earliest == trail->count || trail->logs[i].entry.time < trail->logs[earliest].entry.time))
            earliest = i;
    }
    *entry = earliest < trail->count ? &trail->logs[earliest].entry : NULL;
    if (*entry)
        trail->logs[earliest].state = LOG_UNREAD;
    return 0;
}

/* Returns whether any log may grow. */
static bool trail_rearm(struct trail *trail)
{
    bool follows = false;

    for (size_t i = 0; i < trail->count; i++) {
        trail->logs[i].state = LOG_UNREAD;
        follows |= audit_reader_follows(trail->readers[i]);
    }
    return follows;
}

int trail_walk(char *const *paths, bool follow, trail_visitor *visit, void *context, struct error *error)
{
    CLEANUP(trail_freep) struct trail *trail = memory_new(1, sizeof(*trail));

    for (; *paths; paths++, trail->count++) {
        if (trail->count == TRAIL_MAX_LOGS)
            return error_set(error, -E2BIG, "cannot read more than %d audit logs at once", TRAIL_MAX_LOGS);

        int r = audit_reader_open(*paths, follow ? AUDIT_FOLLOW : 0, trail->readers, trail->count,
                                  &trail->readers[trail->count], error);

        if (r < 0)
            return r;
    }
    for (;;) {
        const struct entry *entry = NULL;
        int r = trail_next(trail, &entry, error);

        if (r < 0 || (!entry && !trail_rearm(trail)) || !visit(context, entry))
            return r;
        if (!entry)
            (void)poll(NULL, 0, TRAIL_POLL);
    }
}
