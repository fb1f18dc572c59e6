/* What the programs of `forkfence attach` (walk.bpf.c and tap.bpf.c) share with user space. None of it is
 * pinned. */
#pragma once

#include <linux/types.h>

#define UID_ANY 0xffffffffU
#define TAP_CHUNK 3840 /* small, because recent kernels allocate only small values in task storage */
#define TAP_RING (8 << 20)

/* One pass over the tasks. */
struct walk {
    __u32 session; /* the index of the session's budget */
    __u32 server;  /* the index of the server's job */
    __u32 uid;     /* only this user's processes are fenced */
    __u32 again;   /* the pass changed something, or met a task that was not ready */
    __u32 full;    /* a table had no room */
    __u32 foreign; /* a subtree was left out, because it is another user's */
};

struct tap_state {
    __u32 server; /* the index of the server's job */
    __u32 serial; /* of that job */
    __u32 lost;   /* how many chunks could not be sent */
};

/* Precedes bytes that the server has read or written. With no bytes, it marks the end of an input. */
struct tap_chunk {
    __u64 time;   /* CLOCK_MONOTONIC, in nanoseconds */
    __u64 stream; /* the inode of the pipe or socket */
    __u32 lost;   /* the value of tap_state.lost just before this chunk */
    __u16 written;
    __u16 network; /* the stream is a socket with an address, not a pipe or a socket pair */
};
