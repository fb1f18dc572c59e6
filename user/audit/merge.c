#include "audit/merge.h"

#include <errno.h>
#include <poll.h>

struct audit_merge {
    size_t count;
    struct audit_reader *readers[AUDIT_MERGE_MAX_LOGS];
    struct {
        enum {
            LOG_UNREAD,
            LOG_READY,
            LOG_AT_END
        } state;
        struct record record;
    } logs[AUDIT_MERGE_MAX_LOGS];
};

static void audit_merge_free(struct audit_merge *merge)
{
    for (size_t i = 0; i < merge->count; i++)
        audit_reader_free(merge->readers[i]);
    free(merge);
}

DEFINE_CLEANUP(struct audit_merge *, audit_merge_free)

/* Sets `record` to the earliest, or to NULL. */
static int audit_merge_next(struct audit_merge *merge, const struct record **record, struct error *error)
{
    size_t earliest = merge->count;

    for (size_t i = 0; i < merge->count; i++) {
        if (merge->logs[i].state == LOG_UNREAD) {
            int r = audit_reader_next(merge->readers[i], &merge->logs[i].record, error);

            if (r < 0)
                return r;
            merge->logs[i].state = r ? LOG_READY : LOG_AT_END;
        }
        if (merge->logs[i].state == LOG_READY &&
            (earliest == merge->count || merge->logs[i].record.time < merge->logs[earliest].record.time))
            earliest = i;
    }
    *record = earliest < merge->count ? &merge->logs[earliest].record : NULL;
    if (*record)
        merge->logs[earliest].state = LOG_UNREAD;
    return 0;
}

/* Returns whether any log may grow. */
static bool audit_merge_rearm(struct audit_merge *merge)
{
    bool follows = false;

    for (size_t i = 0; i < merge->count; i++) {
        merge->logs[i].state = LOG_UNREAD;
        follows |= audit_reader_follows(merge->readers[i]);
    }
    return follows;
}

static int walk(char *const *paths, unsigned flags, audit_merge_visitor *visit, void *context,
                struct error *error)
{
    CLEANUP(audit_merge_freep) struct audit_merge *merge = memory_new(1, sizeof(*merge));

    for (; *paths; paths++, merge->count++) {
        if (merge->count == AUDIT_MERGE_MAX_LOGS)
            return error_set(error, -E2BIG, "cannot read more than %d audit logs at once",
                             AUDIT_MERGE_MAX_LOGS);

        int r = audit_reader_open(*paths, flags, merge->readers, merge->count, &merge->readers[merge->count],
                                  error);

        if (r < 0)
            return r;
    }
    for (;;) {
        const struct record *record = NULL;
        int r = audit_merge_next(merge, &record, error);

        if (r < 0 || (!record && !audit_merge_rearm(merge)) || !visit(context, record))
            return r;
        if (!record)
            (void)poll(NULL, 0, AUDIT_MERGE_POLL_MS);
    }
}

int audit_merge_walk(char *const *paths, bool follow, audit_merge_visitor *visit, void *context,
                     struct error *error)
{
    return walk(paths, follow ? AUDIT_FOLLOW : 0, visit, context, error);
}

int audit_merge_walk_without_processes(char *const *paths, audit_merge_visitor *visit, void *context,
                                       struct error *error)
{
    return walk(paths, AUDIT_NO_PROCESSES, visit, context, error);
}
