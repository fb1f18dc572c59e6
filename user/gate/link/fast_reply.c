#include "gate/link/fast_reply.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "bpf/contract.h"

void fast_reply_watch(struct fast_reply *fast_reply, int64_t index, int fd)
{

    struct stat status;

    fast_reply_release(fast_reply);
    /* If a ceiling was sent at the same time, `fd` may be its memfd. That has a size, and a map has none. */
    if (index < 0 || index >= ACTIVITY_COUNTERS || fstat(fd, &status) < 0 || status.st_size)
        return;

    void *page = mmap(NULL, sizeof(struct activity_counters), PROT_READ, MAP_SHARED, fd, 0);

    if (page != MAP_FAILED)
        *fast_reply = (struct fast_reply){page, (uint32_t)index};
}

void fast_reply_release(struct fast_reply *fast_reply)
{
    if (fast_reply->page)
        munmap(TAKE(fast_reply->page), sizeof(struct activity_counters));
}

struct activity_mark fast_reply_read_mark(const struct verdict_message *verdict)
{
    return (struct activity_mark){verdict->fast_reply, optional_or(verdict->activity, -1)};
}

bool fast_reply_is_safe(const struct fast_reply *fast_reply, struct activity_mark mark)
{
    const struct activity_counters *activity = fast_reply->page;

    if (!mark.is_quiet || mark.activity < 0)
        return mark.is_quiet;
    return activity &&
           __atomic_load_n(&activity->count[fast_reply->index], __ATOMIC_SEQ_CST) == mark.activity;
}
