#include "gate/link/fast_reply.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "bpf/contract.h"

void fast_reply_watch(struct fast_reply *fast_reply, const cJSON *ready, int fd)
{
    int64_t place = fields_integer(ready, "pulse_at", -1);
    struct stat status;

    fast_reply_release(fast_reply);
    /* A ceiling that was sent at the same time may have put its memfd, which has a size, in the map's place.
     */
    if (place < 0 || place >= ACTIVITY_COUNTERS || fstat(fd, &status) < 0 || status.st_size)
        return;

    void *page = mmap(NULL, sizeof(struct activity_counters), PROT_READ, MAP_SHARED, fd, 0);

    if (page != MAP_FAILED)
        *fast_reply = (struct fast_reply){page, (uint32_t)place};
}

void fast_reply_release(struct fast_reply *fast_reply)
{
    if (fast_reply->page)
        munmap(TAKE(fast_reply->page), sizeof(struct activity_counters));
}

struct activity_mark fast_reply_read_mark(const cJSON *verdict)
{
    return (struct activity_mark){fields_flag(verdict, "calm"), fields_integer(verdict, "pulse", -1)};
}

bool fast_reply_is_safe(const struct fast_reply *fast_reply, struct activity_mark mark)
{
    const struct activity_counters *activity = fast_reply->page;

    if (!mark.fast_reply || mark.activity < 0)
        return mark.fast_reply;
    return activity &&
           __atomic_load_n(&activity->count[fast_reply->place], __ATOMIC_SEQ_CST) == mark.activity;
}
