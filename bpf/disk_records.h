/* The keys and values of the maps that only disk.h and its parts use. */
#pragma once

#include "disk_contract.h"

struct disk_file_key {
    __u64 inode;
    __u32 generation;
    __u32 device;
};

/* A file, and the job that last wrote to it. */
struct disk_file {
    __s64 bytes;     /* that the job was charged for it; below 0 if they were deleted before the charge */
    __u64 allocated; /* the room that fallocate() is known to have given it */
    __u32 job_serial;
    __u32 session_serial;
    __u32 job;
    __u32 session;
};

/* A fenced thread that has written or deleted something. */
struct disk_thread {
    __u64 start_time;
    __u64 written; /* this and the next: how much of each of its counters has been dealt with */
    __u64 cancelled;
    __u64 deferred;      /* the part of `written` that has not been charged; see disk_defer() */
    __u64 passed;        /* its counter of the bytes passed to write() and the like, at its last charge */
    __u64 inode_address; /* of the file that it writes to, or 0 if only the device is known */
    struct disk_file_key file;
};

/* The room that a job has taken on one device, under a floor. */
struct disk_growth {
    __u64 unreported; /* bytes since the last EVENT_DISK_GROWTH */
    __u64 reported_at;
};

#define DISK_WINDOW_SLICES 16

struct disk_window {
    __u64 slices[DISK_WINDOW_SLICES];
};

struct disk_scratch {
    /* The last event on this CPU that was looked into, of each kind. A task is known by its start time. */
    __u64 writer;
    __u64 mapping;
    __u64 written;
    __u64 deleter;
    __u64 cancelled; /* up to this count, its events need no look */

    struct disk_window empty_window; /* it is too large for the stack */
    __u64 dentry;
    struct disk_name name;
    char slack[DISK_PATH_SIZE]; /* keeps a write near the end of the path in bounds */
};
