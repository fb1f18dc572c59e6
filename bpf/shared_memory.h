/* Shared memory. The kernel's counter shows a page once for each mapping of it, in each process that maps it,
 * so the counter cannot prove that a limit was exceeded. The probe tells the daemon as the counter grows, and
 * the daemon reads the page tables. */
#pragma once

#include "event.h"

#define SHARED_REPORTS_PER_DOUBLING 16
#define UNREAD_EVENTS_TIMEOUT_NS (SECOND_NS / 4)

/* Whether the daemon is down or stopped. The time counts from the first call that finds events unread. */
static __always_inline bool daemon_is_away(void)
{
    static volatile __u64 stuck_position; /* in the ring, plus one; zero if the ring was empty */
    static volatile __u64 stuck_since_ns;
    __u64 position = bpf_ringbuf_query(&events, BPF_RB_CONS_POS) + 1;
    __u64 now_ns = bpf_ktime_get_ns();

    if (!bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA))
        position = 0;
    if (position && position == stuck_position)
        return now_ns > stuck_since_ns + UNREAD_EVENTS_TIMEOUT_NS;
    if (position != stuck_position) {
        stuck_since_ns = now_ns;
        stuck_position = position;
    }
    return false;
}

/* Called when a process that maps `shared` pages has grown from `before` to `after` pages of all kinds.
 * Returns how many shared pages the probe itself should count against the limits. Not inlined, to keep the
 * event off the stack of the calls that follow. */
static __noinline __s64 shared_memory_grew(__u32 job, __u64 shared, __u64 before, __u64 after)
{
    __u64 changed_bits = before ^ after;

    if (changed_bits >= SHARED_STEP_PAGES && changed_bits >= after / SHARED_REPORTS_PER_DOUBLING) {
        struct probe_event event = {.kind = EVENT_SHARED_MEMORY, .job = job, .output = shared};

        event_send(&event, sizeof(event), true);
    }
    return daemon_is_away() ? (__s64)(shared / SHARED_ASSUMED_MAPPINGS) : 0;
}
