/* Everything that the probe and the daemon share. */
#pragma once

#include <linux/types.h>

/* Raise it when a structure here changes: a daemon adopts only pinned maps of its own layout. */
#define CONTRACT_LAYOUT 1

#define BUDGET_NONE 0
#define BUDGET_HOST 1
#define BUDGET_MAX_DEPTH 10    /* the host, and job, call and session for three nested fences */
#define BUDGET_CLAIM_TRIES 128 /* slots that are tried before the table counts as full */
#define BUDGET_NEAR_TRIES 4
#define BUDGET_NEAR_SLOTS 4096
#define BUDGET_UNLIMITED 0xffffffffU
#define UNREAPED_SLACK 1024    /* dead children that a budget may hold beyond `processes` */
#define SHARED_STEP_PAGES 1024 /* the least growth that sends EVENT_SHARED_MEMORY */
/* Where the daemon cannot read the page tables, each shared page is taken to be mapped this many times. */
#define SHARED_ASSUMED_MAPPINGS 4
#define CONTAINER_ID_LENGTH 64
#define ENGINE_MAX_GROUPS 64
#define EVENT_MAX_ARGV 8192
#define EVENT_MAX_ENVIRONMENT 7168 /* the directory has the rest of an argv's room */
#define EVENT_MAX_NAME 256
#define EVENT_MAX_DEPTH 24

/* What a budget counts. The first four are also limits, with the same numbers. */
enum meter {
    METER_PROCESSES,
    METER_THREADS,
    METER_MEMORY, /* pages */
    METER_CPU,    /* microseconds */
    METER_UNREAPED,
    METER_COUNT,
};

enum limit_kind {
    LIMIT_PROCESSES,
    LIMIT_THREADS,
    LIMIT_MEMORY,
    LIMIT_CPU_TIME, /* milliseconds */
    LIMIT_SPAWN_RATE,
    LIMIT_SETTABLE,
    LIMIT_UNREAPED = LIMIT_SETTABLE, /* follows from LIMIT_PROCESSES */
    LIMIT_CAPACITY,                  /* a table of the probe is full */
    LIMIT_COUNT,
};

/* A value of budget.ending that names no limit. A limit is stored as its kind plus one. */
#define ENDING_BY_DAEMON 0xff

enum budget_kind {
    BUDGET_FREE,
    BUDGET_JOB,
    BUDGET_CALL,
    BUDGET_SHARED, /* a session's shared jobs together; it only ever wakes the daemon */
    BUDGET_SESSION,
    BUDGET_KIND_HOST, /* the host */
    BUDGET_CONTAINER, /* a container and its execs together */
};

enum job_role {
    ROLE_PLAIN,
    ROLE_CONTAINER, /* this and the next begin with no process */
    ROLE_EXEC,      /* a command in a container that was already running */
};

struct budget_limits {
    __u32 max[LIMIT_SETTABLE];
    __u16 observed; /* a bit for each limit that is reported and not enforced */
    __u16 refuse;   /* on_limit: refuse */
};

struct budget {
    /* Each word holds a signed count above the index of the parent budget. One atomic add therefore also
     * tells the probe where to add next, and the daemon can move a running job, count and all, with one
     * exchange and no lock. */
    __u64 use[METER_COUNT];
    struct budget_limits limits;
    __u32 peak[METER_CPU];
    __u32 serial;     /* 0 while the slot is free */
    __u32 kind;       /* written last */
    __u32 hit;        /* a bit for each limit reached, each with an event; above those, see refusal_make() */
    __u32 ending;     /* sticky: nothing below forks or grows, and the daemon kills what sleeps */
    __u32 spawns;     /* sequence number for spawn_rate */
    __u32 busy_since; /* with `busy`, a decaying count of forks, to tell who spawns most */
    __u32 busy;
    union {
        struct {
            __u64 born;                  /* CLOCK_MONOTONIC, in nanoseconds */
            __u64 limits_deferred_until; /* until then, only the session's limits hold */
            __u32 session;
            union {
                __u32 epoch;   /* of the session's new-job target, at the fork */
                __u32 command; /* with `serves`: the daemon's hash of its first argv, or 0 */
            };
            __u32 origin;       /* the job that forked this one */
            __u32 limit_budget; /* the budget whose limit ended this job */
            __u32 sandbox;
            __u8 role;
            __u8 attached;     /* a process of the session reads the container's output */
            __u8 is_server;    /* part of the server: each of its forks is a new job */
            __u8 fork_pending; /* its first fork has not finished */
            __u8 seen;         /* counted in jobs_seen */
            __u8 evidence;     /* this and the rest are the daemon's, kept here for its successor */
            __u8 decided;
            __u8 announced; /* its container is in the audit log */
            __u8 helper;
            __u8 exempt;      /* a helper by the ceiling's own word */
            __u8 preexisting; /* older than its session; with `serves`, no limit stops it */
        } job;
        struct {
            __u64 new_job_target;            /* an epoch, above the index of the budget that takes new jobs */
            struct budget_limits job_limits; /* of a new job that no call takes */
            /* Equal when the daemon knows every job, and so may free what the new-job target once named. */
            __u32 jobs_begun;
            __u32 jobs_seen;
            __u8 starting;        /* new jobs are launchers or workers */
            __u8 limits_deferred; /* a new job's argv may show that it belongs under looser limits */
        } session;
        struct {
            __u32 holders; /* jobs */
        } sandbox;
    };
};

#define WORD_SHIFT 16

static inline __u64 word_make(__s64 value, __u32 index)
{
    return (__u64)value << WORD_SHIFT | index;
}

static inline __s64 word_value(__u64 word)
{
    return (__s64)word >> WORD_SHIFT;
}

static inline __u32 word_index(__u64 word)
{
    return word & ((1U << WORD_SHIFT) - 1);
}

/* The upper bits of a job's `hit` say that it lost a fork or a thread and lives on: at which limit, and of
 * which budget. The probe sets them while they are zero, and the daemon clears them when it has read them. */
#define REFUSAL_MASK 0xffffff00U

static inline __u32 refusal_make(__u32 budget, __u32 limit)
{
    return budget << 16 | limit << 8;
}

static inline __u32 refusal_budget(__u32 hit)
{
    return hit >> 16;
}

static inline int refusal_limit(__u32 hit)
{
    return (int)(hit >> 8 & 0xff);
}

/* Scatters successive serials over the table, so that a run of long-lived budgets blocks no search. The first
 * tries keep to its near part, so the daemon need not map the rest until that is crowded. */
static inline __u32 budget_slot(__u32 serial, __u32 slots, int try)
{
    if (try < BUDGET_NEAR_TRIES && slots > BUDGET_NEAR_SLOTS)
        slots = BUDGET_NEAR_SLOTS;
    return serial * 40503U & (slots - 1);
}

/* A job on its way into a container, through the processes of the runtime. */
struct runtime_tag {
    __u64 mounts; /* the runtime's mount namespace */
    __u32 job;
    __u32 serial;
};

/* In task storage: it goes with the task, whatever happens to its pid. */
struct tag {
    struct runtime_tag runtime;
    __u64 cpu_seen;      /* nanoseconds already charged */
    __u64 reserved_task; /* the child for which this thread holds a reservation */
    __u32 reserved_job;
    __u32 job;
    __u32 next_job; /* set by the daemon to enrol the process */
    __u32 next_serial;
    __u8 counted; /* in METER_THREADS */
    __u8 doomed;
    __u32 attached; /* it was counted from outside, which may race with its exit */
};

/* Takes the place of a task's tag, for the rest of its life, once task storage has failed it. */
struct spare_tag {
    struct tag tag;
    __u64 start_time;
    __u64 leader_start_time; /* a thread takes this as its own when it execs */
    __u32 tgid;              /* in the first pid namespace */
    __u32 pid;               /* of the process, as the daemon sees it */
    __u32 enrolled_serial;   /* the last next_serial that was copied from task storage */
};

enum {
    ATTACH_COUNTED = 1,
    ATTACH_REFUNDED,
};

/* One live process, by its pid in the first namespace. Task storage cannot be listed; this map can. */
struct process {
    __u64 start_time;
    __u64 mm;
    __s64 charged;   /* pages */
    __s64 baseline;  /* pages that it had from its parent */
    __s64 shared;    /* pages of shared memory that it maps */
    __u64 passed_on; /* what it may leave to its children */
    __u64 inherited;
    __u32 vfork_parent; /* whose address space it runs in, after vfork */
    __u32 job;
    __u32 pid; /* as the daemon sees them */
    __u32 ppid;
    __u32 gone;
    __u8 root;    /* the first process of its job */
    __u8 surplus; /* born over a limit, and counted only as un-reaped */
    __u8 execed;
    __u8 monitor;     /* Podman's conmon, which must see its container die to record that */
    __u8 from_server; /* until it execs, it may share pages with the server */
};

/* Of a container or an exec. */
struct container_id {
    char digits[CONTAINER_ID_LENGTH];
};

/* Where an engine listens, and the rights of the process that reached it. */
struct engine_access {
    __u32 uid;
    __u32 gid;
    __u32 group_count;
    __u32 groups[ENGINE_MAX_GROUPS];
    __u32 address_length;
    char address[110]; /* a struct sockaddr_un */
};

/* Whose an id is. */
struct container_owner {
    __u32 job;
    __u32 serial;
    __u32 engine_uid;
    __u32 launcher; /* the pid of the Podman that started its monitor */
    __u8 monitored; /* no engine started it: it descends from the fence */
    __u8 starting;  /* the server asked for it while it started */
    struct engine_access access;
};

struct probe_state {
    __u32 layout; /* first in every layout */
    __u32 serials;
    __u64 lost;      /* events */
    __u64 lost_seen; /* by a daemon */
    __u64 inherited_serials;
    __u32 slots;                 /* a power of two */
    __u32 pid_namespace;         /* the daemon's, as an inode number */
    __u32 can_refuse;            /* a fork can be made to fail */
    __u32 container_owner_count; /* while there are none, no task looks for a container */
    __u32 batching;              /* the daemon will look soon, and need not be woken */
    __u32 crowded;               /* set before the first claim beyond BUDGET_NEAR_SLOTS */
};

/* The probe never reads these. */
struct restart_record_key {
    char session[16];
    __u64 call;
};

struct restart_record {
    char json[1920];
};

/* A session's count rises before a job begins in it, and at each limit. Sessions may share one. Gates read
 * this page, and nothing else of the probe's. */
#define ACTIVITY_COUNTERS 1024

struct activity_counters {
    __u32 count[ACTIVITY_COUNTERS];
};

enum probe_event_kind {
    EVENT_JOB,   /* a job began */
    EVENT_IDLE,  /* nothing of the job runs; comes again once its last process has been reaped */
    EVENT_LIMIT, /* `budget` has a new bit in `hit`; the current task's name follows */
    EVENT_EXEC,  /* argv follows */
    EVENT_EXIT,
    EVENT_CONTAINER_OWNED, /* a container_id follows */
    EVENT_EXEC_ENV, /* before a first process's exec: `output` bytes of environment, then its directory */
    EVENT_SHARED_MEMORY, /* a process that maps `output` pages of shared memory has grown */
};

struct probe_event {
    __u32 kind;
    __u32 job;
    __u32 serial; /* of the job */
    __u32 budget;
    __u32 pid;
    __u32 ppid;
    __u32 status; /* as wait() gives it */
    __u32 output; /* the inode of its stdout */
    __u16 root;
    __u16 truncated;
};
