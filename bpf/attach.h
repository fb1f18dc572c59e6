/* What the programs for a running server share with user space. None of it is pinned. */
#pragma once

#include <linux/types.h>

#define UID_ANY 0xffffffffU
#define TAP_CHUNK 3840 /* it lies in task storage, where recent kernels allocate only small values */
#define TAP_RING (8 << 20)

/* One pass over the tasks. */
struct walk {
    __u32 session; /* the index of its budget */
    __u32 server;  /* and of the server's job */
    __u32 uid;     /* only this user's processes are taken */
    __u32 again;   /* the pass changed something, or met a task that was not ready */
    __u32 full;    /* a table had no room */
    __u32 foreign; /* a subtree was left out, because it is another user's */
};

struct tap_state {
    __u32 server;
    __u32 serial; /* of that job */
    __u32 lost;   /* chunks */
};

/* Bytes that the server has read or written. None: the end of what it reads. */
struct tap_chunk {
    __u64 time;   /* CLOCK_MONOTONIC, in nanoseconds */
    __u64 stream; /* the inode of the pipe or socket */
    __u32 lost;   /* tap_state.lost, just before */
    __u16 written;
    __u16 network; /* a socket with an address: no pipe, and no socket pair */
};
