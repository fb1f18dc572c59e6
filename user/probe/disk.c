#include "probe/disk.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "base/text.h"
#include "probe/budget.h"
#include "probe/late_programs.h"

const char *disk_find_obstacle(void)
{
    const char *setting = getenv("FORKFENCE_DISK");

    if (setting && text_equal(setting, "off"))
        return "FORKFENCE_DISK=off turns the counting of bytes written off";
    if (access("/proc/self/io", F_OK) < 0)
        return "this kernel was built without CONFIG_TASK_IO_ACCOUNTING";
    return NULL;
}

int disk_watch_allocations(struct probe *probe)
{
    const char *name =
        mechanism_uses(probe->mechanism, PROGRAM_FALLOCATE) ? PROGRAM_FALLOCATE : PROGRAM_INODE_DIRTY;

    if (!probe->allocation_link)
        probe->allocation_link = late_programs_attach(probe, name);
    return probe->allocation_link ? 0 : -errno;
}

int64_t disk_written(const struct probe *probe, const struct budget *budget)
{
    int64_t written = SHARED_LOAD(budget_disk(probe, budget)->written);

    return MAX(written, 0);
}

int64_t disk_peak(const struct probe *probe, const struct budget *budget)
{
    int64_t peak = SHARED_LOAD(budget_disk(probe, budget)->peak);
    int64_t written = disk_written(probe, budget);

    return MAX(peak, written);
}

void disk_set_limits(const struct probe *probe, const struct budget *budget, struct disk_limits limits)
{
    struct disk_limits *shared = &budget_disk(probe, budget)->limits;

    /* The probe must never compare a window's limit with all that was ever written. */
    if (limits.window_seconds)
        SHARED_STORE(shared->window_seconds, limits.window_seconds);
    SHARED_STORE(shared->max, limits.max);
    SHARED_STORE(shared->window_seconds, limits.window_seconds);
    SHARED_STORE(shared->has_floor, limits.has_floor);
}

bool disk_find_largest(const struct probe *probe, disk_job_filter *filter, const void *context,
                       uint32_t *device, struct disk_name *largest)
{
    int fd = bpf_object__find_map_fd_by_name(probe->object, "disk_names");
    uint32_t wanted = *device;
    struct disk_name_key key;
    struct disk_name name;

    largest->bytes = 0;
    /* A walk starts over when its key is evicted, so its length needs a bound. */
    for (int step = 0; step < 2 * DISK_MAX_NAMES && bpf_map_get_next_key(fd, step ? &key : NULL, &key) == 0;
         step++) {
        if ((wanted && key.device != wanted) || !filter(key.serial, context) ||
            bpf_map_lookup_elem(fd, &key, &name) < 0 || name.bytes <= largest->bytes ||
            name.path_at >= DISK_PATH_SIZE)
            continue;
        *largest = name;
        *device = key.device;
    }
    return largest->bytes > 0;
}

dev_t disk_device_number(uint32_t device)
{
    return makedev(device >> DISK_MINOR_BITS, device & ((1U << DISK_MINOR_BITS) - 1));
}
