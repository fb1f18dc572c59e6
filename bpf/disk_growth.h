/* Tells the daemon how much room a job under a floor takes on each device. */
#pragma once

#include "event.h"

/* A job that goes on writing is reported after this many bytes, or after this time. */
#define DISK_REPORT_STEP (2 << 20)
#define DISK_REPORT_NS (SECOND_NS / 4)

/* The job has taken `bytes` more. That is reported now if `least` bytes or more are unreported. */
__noinline int disk_grow(__u32 job_index, __u32 device, __u64 bytes, __u64 least)
{
    const struct budget *job = budget_at(job_index);

    if (!job || !device)
        return 0;

    struct disk_name_key key = {job->serial, device};
    struct disk_growth *growth = bpf_map_lookup_elem(&disk_growths, &key);
    __u64 now = bpf_ktime_get_ns();

    if (growth) {
        __u64 unreported = __sync_fetch_and_add(&growth->unreported, bytes) + bytes;

        if (unreported < least && now - growth->reported_at < DISK_REPORT_NS)
            return 0;
        growth->reported_at = now;
        bytes = __sync_lock_test_and_set(&growth->unreported, 0);
    } else if (bytes) {
        bpf_map_update_elem(&disk_growths, &key, &(struct disk_growth){.reported_at = now}, BPF_NOEXIST);
    }
    if (!bytes)
        return 0;

    struct probe_event event = {.kind = EVENT_DISK_GROWTH,
                                .job = job_index,
                                .pid = process_visible_pid(bpf_get_current_task()),
                                .status = MIN(bytes >> 10, 0xffffffffULL),
                                .output = device};

    event_send(&event, sizeof(event), true);
    return 0;
}
