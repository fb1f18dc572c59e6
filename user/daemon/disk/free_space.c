#include "daemon/disk/free_space.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/memory.h"
#include "policy/disk_values.h"

enum {
    FRESH_US = 100000,      /* a reading can be the base of an estimate for this long */
    FAR_BYTES = 256 << 20,  /* more than processes outside the fence write in that time */
    MOST_WAIT_US = 1000000, /* the event loop waits for one file system this long, */
    WAIT_SHARE = 10,        /* and in the long run for at most a tenth of its time */
    OVERDUE_US = 2000000,
    UNUSED_US = 60000000,
};

struct file_system {
    struct space space; /* as last read, less what jobs have taken since; all zero if unknown */
    int64_t asked_at;   /* this and the next are CLOCK_MONOTONIC, in microseconds */
    int64_t used_at;
    int64_t may_wait_us;
    struct statfs_task *task; /* the reading that is under way, or NULL */
};

static void file_system_free(void *value)
{
    struct file_system *file_system = value;

    statfs_free(file_system->task);
    free(file_system);
}

/* One that does not answer is kept, so that it never holds a second thread. */
static bool keep_if_used(void *value, void *now)
{
    struct file_system *file_system = value;
    struct space ignored;

    if (*(int64_t *)now - file_system->used_at < UNUSED_US)
        return true;
    if (file_system->task && statfs_await(file_system->task, 0, &ignored) == -EINPROGRESS)
        return true;
    file_system_free(file_system);
    return false;
}

static struct file_system *file_system_get(struct free_space *all, dev_t device, int64_t now)
{
    struct file_system *file_system = table_get(&all->file_systems, &device, sizeof(device));

    if (!file_system) {
        table_filter(&all->file_systems, keep_if_used, &now);
        file_system = memory_new(1, sizeof(*file_system));
        table_put(&all->file_systems, &device, sizeof(device), file_system);
    }
    file_system->may_wait_us =
        MIN(file_system->may_wait_us + (now - file_system->used_at) / WAIT_SHARE, MOST_WAIT_US);
    file_system->used_at = now;
    return file_system;
}

static int collect(struct file_system *file_system, int64_t wait_us)
{
    int r = statfs_await(file_system->task, wait_us, &file_system->space);

    if (r != -EINPROGRESS)
        statfs_free(TAKE(file_system->task));
    return r;
}

/* The event loop waits for the answer, so that a call's reply cannot overtake its stop. */
static int read_again(struct file_system *file_system, struct statfs_query query, int64_t now)
{
    if (file_system->task && collect(file_system, 0) == -EINPROGRESS)
        return now - file_system->asked_at > OVERDUE_US ? -ETIMEDOUT : -EINPROGRESS;
    file_system->task = statfs_start(query);
    file_system->asked_at = now;

    int r = collect(file_system, MAX(file_system->may_wait_us, 0));

    /* A file system on a block device answers at once, unless the whole machine is slow. */
    if (!major(query.device))
        file_system->may_wait_us -= clock_monotonic_us() - now;
    return r;
}

int free_space_after(struct free_space *all, struct statfs_query query, uint64_t bytes, uint64_t floor,
                     struct space *space)
{
    int64_t now = clock_monotonic_us();
    struct file_system *file_system = file_system_get(all, query.device, now);
    struct space *known = &file_system->space;
    int r = 0;

    if (now - file_system->asked_at > FRESH_US)
        *known = (struct space){0};
    known->available -= MIN(bytes, known->available);
    if (known->available < disk_free_floor(floor, known->capacity) + FAR_BYTES)
        r = read_again(file_system, query, now);
    *space = *known;
    return r == -EINPROGRESS && known->capacity ? 0 : r;
}

void free_space_release(struct free_space *all)
{
    table_release(&all->file_systems, file_system_free);
}
