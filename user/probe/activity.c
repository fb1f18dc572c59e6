#include "probe/activity.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "probe/budget.h"

int activity_open(struct probe *probe, int fd)
{
    /* Freezing fails for a map that an earlier daemon has frozen. So ignore its result, and test whether the
     * page can still be mapped for writing. */
    (void)bpf_map_freeze(fd);

    void *writable = mmap(NULL, sizeof(struct activity_counters), PROT_WRITE, MAP_SHARED, fd, 0);
    void *page = mmap(NULL, sizeof(struct activity_counters), PROT_READ, MAP_SHARED, fd, 0);

    if (page == MAP_FAILED)
        return -errno;
    if (writable != MAP_FAILED)
        munmap(writable, sizeof(struct activity_counters));
    probe->activity = page;
    probe->activity_fd = writable == MAP_FAILED ? fd : -1;
    return 0;
}

void activity_close(struct probe *probe)
{
    if (probe->activity)
        munmap(probe->activity, sizeof(struct activity_counters));
}

/* A frozen map can still be written by any program that is loaded with it. */
static bool anyone_may_load_programs(void)
{
    CLEANUP(closep) int fd = open("/proc/sys/kernel/unprivileged_bpf_disabled", O_RDONLY | O_CLOEXEC);
    char disabled;

    return fd < 0 || read(fd, &disabled, 1) != 1 || disabled == '0';
}

int activity_fd_for_gate(const struct probe *probe, bool trusted)
{
    return trusted || !anyone_may_load_programs() ? probe->activity_fd : -1;
}

uint32_t activity_index(const struct probe *probe, const struct budget *session)
{
    return budget_index(probe, session) % ACTIVITY_COUNTERS;
}

uint32_t activity_read(const struct probe *probe, const struct budget *session)
{
    return SHARED_LOAD(probe->activity->count[activity_index(probe, session)]);
}
