#include "gate/link/fast_reply.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "bpf/contract.h"

void calm_watch(struct calm *calm, const cJSON *ready, int fd)
{
    int64_t place = fields_integer(ready, "pulse_at", -1);
    struct stat status;

    calm_release(calm);
    /* A ceiling that was sent at the same time may have put its memfd, which has a size, in the map's place.
     */
    if (place < 0 || place >= PULSE_COUNT || fstat(fd, &status) < 0 || status.st_size)
        return;

    void *page = mmap(NULL, sizeof(struct pulses), PROT_READ, MAP_SHARED, fd, 0);

    if (page != MAP_FAILED)
        *calm = (struct calm){page, (uint32_t)place};
}

void calm_release(struct calm *calm)
{
    if (calm->page)
        munmap(TAKE(calm->page), sizeof(struct pulses));
}

struct calm_mark calm_read_mark(const cJSON *verdict)
{
    return (struct calm_mark){fields_flag(verdict, "calm"), fields_integer(verdict, "pulse", -1)};
}

bool calm_has_lasted(const struct calm *calm, struct calm_mark mark)
{
    const struct pulses *pulses = calm->page;

    if (!mark.calm || mark.pulse < 0)
        return mark.calm;
    return pulses && __atomic_load_n(&pulses->count[calm->place], __ATOMIC_SEQ_CST) == mark.pulse;
}
