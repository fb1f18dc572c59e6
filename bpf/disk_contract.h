/* What the probe and the daemon share about disks. struct budget cannot grow without a new layout, so each
 * budget has a struct disk_budget at the same index of another array. All zero means no use and no limit. */
#pragma once

#include <linux/types.h>

#define DISK_MAX_THREADS 4096 /* that have written, and are alive */
#define DISK_MAX_FILES 8192   /* whose deletion can still give their writer a credit */
#define DISK_MAX_NAMES 1024
#define DISK_PATH_SIZE 256

/* Where many calls share a limit or a floor, one that writes no more than this is not what has reached it. */
#define DISK_SMALL_WRITER (1LL << 20)
/* A server or an agent may write this much beyond such a limit or floor, so that it can still clean up. */
#define DISK_SERVER_RESERVE (16LL << 20)

struct disk_limits {
    __u64 max;            /* bytes, or 0 for no limit */
    __u32 window_seconds; /* 0 unless it is a user's or the host's */
    __u32 has_floor;      /* the daemon wants EVENT_DISK_GROWTH from the jobs below */
};

struct disk_budget {
    __s64 written; /* bytes */
    __s64 peak;    /* of `written`, which falls when a file is deleted before it has reached the disk */
    struct disk_limits limits;
    union {
        __u64 job_max; /* of a session: the limit of a new job that belongs to no call */
        __s64 excess;  /* of a server: what it has written since a shared limit was passed */
    };
};

/* The counterpart of struct rule_limits. */
struct rule_disk_limits {
    struct disk_limits user;
    struct disk_limits session;
    struct disk_limits call;
};

/* A device is a kernel's dev_t, whose lower bits are the minor number. */
#define DISK_MINOR_BITS 20

struct disk_name_key {
    __u32 serial; /* of the job */
    __u32 device;
};

/* The file that a job has written most to, on one file system. */
struct disk_name {
    __s64 bytes;
    __u64 inode;
    __u32 generation; /* of the inode */
    __u32 pid;        /* of the writer, as the daemon sees it */
    __u32 path_at;    /* the path from the root of the file system runs from here to the end of `path` */
    __u32 is_cut;     /* its first directories are missing */
    char path[DISK_PATH_SIZE];
};
