/* The structures and constants that the probe and the daemon share.
 *
 * A job is a process that a server has forked, with its descendants. Each job has a budget, and budgets form
 * a tree: job, call, session, user, host. The probe adds a job's use to every budget from the job up to the
 * host, and checks each one's limits on the way. */
#pragma once

#include <linux/types.h>

/* Raise this when a structure here changes. A daemon adopts pinned maps only if they have its own layout. */
#define CONTRACT_LAYOUT 1

#define BUDGET_NONE 0
#define BUDGET_HOST 1
#define BUDGET_MAX_DEPTH \
    11 /* the host, a user, and a job, call and session for each of three nested fences */
#define BUDGET_CLAIM_TRIES 128 /* slots that are tried before the table counts as full */
#define BUDGET_NEAR_TRIES 4
#define BUDGET_NEAR_SLOTS 4096
#define BUDGET_UNLIMITED 0xffffffffU
#define UNREAPED_SLACK 1024    /* dead children that a budget may hold beyond `processes` */
#define SHARED_STEP_PAGES 1024 /* the least growth that sends EVENT_SHARED_MEMORY */
/* Where the daemon cannot read the page tables, each shared page is taken to be mapped this many times. */
#define SHARED_ASSUMED_MAPPINGS 4
#define COMMAND_MAX_PROGRAMS 128 /* listed ones, each of which holds a budget until the command is over */
/* A server that a rule has fenced is starting for at most this long, even if no tap ever sees it speak. */
#define RULE_STARTUP_SECONDS 30
#define CONTAINER_ID_LENGTH 64
#define CONTAINER_SHORT_ID 12 /* how many digits of an id engines show */
#define CONTAINER_NAME_SIZE 256
#define ENGINE_MAX_GROUPS 64
#define ENGINE_MAX_REQUESTS 1024 /* that are unanswered */
#define ENGINE_MAX_NAMES 512     /* that are being looked up */
#define MAX_SPARE_TAGS 4096
#define MAX_RELEASED 1024
#define EVENT_MAX_ARGV 8192
#define EVENT_MAX_ENVIRONMENT 7168 /* the directory has the rest of an argv's room */
#define EVENT_MAX_NAME 256
#define EVENT_MAX_DEPTH 24

/* What a budget counts. The first four have the same numbers as their limits in enum limit_kind. */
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
    LIMIT_UNREAPED = LIMIT_SETTABLE, /* derived from LIMIT_PROCESSES */
    LIMIT_CAPACITY,                  /* a table of the probe is full */
    LIMIT_DISK_WRITES,               /* its number is in struct disk_budget */
    LIMIT_COUNT,
};

/* `budget.ending` holds the kind of the limit plus one, or this value if no limit was the cause. */
#define ENDING_BY_DAEMON 0xff

enum budget_kind {
    BUDGET_FREE,
    BUDGET_JOB,
    BUDGET_CALL,
    BUDGET_SHARED, /* all of a session's shared jobs; its limits stop nothing, and only wake the daemon */
    BUDGET_SESSION,
    BUDGET_KIND_HOST,
    BUDGET_CONTAINER, /* a container and its execs together */
    BUDGET_USER,      /* all sessions of one user */
};

/* What a `fence` rule of the ceiling has made a session for. */
enum fenced_as {
    FENCED_BY_GATE, /* no rule made it */
    FENCED_AS_AGENT,
    FENCED_AS_SERVER,
    FENCED_AS_USER, /* whatever else a user runs, which only the user's and the host's limits bind */
};

/* The bits of a session's `traits`. */
#define SESSION_IS_AGENT 1 /* a job that the server forks, and not one of its helpers, is a command */
#define SESSION_IS_POD 2   /* a rule has made it for a container of a pod */

enum job_role {
    ROLE_PLAIN,
    ROLE_CONTAINER, /* a container; like ROLE_EXEC, the job exists before it has a process */
    ROLE_EXEC,      /* a command in a container that was already running, or a step of an image build */
};

/* An agent's command has one job for each program with limits of its own that it runs, and its first job for
 * all the rest. Each of these keeps its limits in its own budget, and the call's limits are their sum. */
enum job_part {
    PART_NONE,
    PART_COMMAND, /* the first job of a command, or a container that the command has started */
    PART_PROGRAM, /* its `origin` is the command's first job */
};

struct budget_limits {
    __u32 max[LIMIT_SETTABLE];
    __u16 observed; /* a bit for each limit that is reported and not enforced */
    __u16 refuse;   /* on_limit: refuse */
};

/* A container's own CPU setting, which the daemon keeps while it has the engine apply another. */
struct container_cpus {
    __s64 nano_cpus;
    __s64 quota;
    __u32 period;
    __u32 is_changed;
};

struct budget {
    /* Each word holds a signed count in its upper bits, and the index of the parent budget in its lower bits.
     * One atomic add therefore also tells the probe which budget to add to next. The daemon can move a
     * running job and its count to another parent with one exchange, and needs no lock. */
    __u64 use[METER_COUNT];
    struct budget_limits limits;
    __u32 peak[METER_CPU];
    __u32 serial;     /* 0 while the slot is free */
    __u32 kind;       /* enum budget_kind; written last when the slot is claimed */
    __u32 hit;        /* a bit for each limit that was reached and reported; for the rest see REFUSAL_MASK */
    __u32 ending;     /* once set, nothing below may fork or grow, and the daemon kills what is left */
    __u32 spawns;     /* sequence number for spawn_rate */
    __u32 busy_since; /* the second in which `busy` was last updated */
    __u32 busy;       /* a count of forks that halves every second, to tell who spawns most */
    union {
        struct {
            __u64 born;                  /* CLOCK_MONOTONIC, in nanoseconds */
            __u64 limits_deferred_until; /* until this time, only limits from the session up apply */
            __u32 session;
            union {
                __u32 epoch;    /* of the session's new-job target, at the fork */
                __u32 command;  /* with `is_server`: the daemon's hash of its first argv, or 0 */
                __u32 program;  /* with PART_PROGRAM: the program_id() */
                __u32 programs; /* with PART_COMMAND: how many jobs of programs it has begun */
            };
            __u32 origin;           /* the job that forked this one */
            __u32 limit_budget;     /* the budget whose limit ended this job */
            __u32 container_budget; /* the budget of the container that it runs in */
            __u8 role;              /* enum job_role */
            __u8 attached;          /* a process of the session reads the container's output */
            __u8 is_server;         /* part of the server: each of its forks is a new job */
            __u8 fork_pending;      /* its first fork has not finished */
            __u8 seen;              /* counted in jobs_seen */
            /* The daemon decides the remaining members. They are stored here to survive its restart. */
            __u8 evidence;  /* why the job was attributed to its call */
            __u8 decided;   /* that attribution is final */
            __u8 announced; /* its container is in the audit log */
            __u8 helper;
            __u8 exempt;      /* it matches one of the ceiling's own helper patterns */
            __u8 preexisting; /* older than its session; if it is the server, no limit stops it */
            __u8 part;        /* enum job_part; the probe sets it first */
        } job;
        struct {
            __u32 is_lent; /* it takes new jobs only while the loan has a call in flight; see loan.h */
        } call;
        struct {
            /* A word_make() of an epoch and the index of the budget under which new jobs are placed. */
            __u64 new_job_target;
            struct budget_limits job_limits; /* for a new job that belongs to no call */
            /* These are equal when the daemon has seen every job. Only then may it free a budget that
             * `new_job_target` used to name. */
            __u32 jobs_begun;
            __u32 jobs_seen;
            __u8 starting;        /* the server is starting, so new jobs are its launchers or workers */
            __u8 limits_deferred; /* a new job's argv may show that it belongs under looser limits */
            __u8 traits;          /* SESSION_IS_* */
            __u8 has_programs;    /* the map `programs` has entries for it */
            __u16 user;           /* the index of its user's budget, or BUDGET_NONE */
            __u8 fenced_as;       /* enum fenced_as */
            __u8 is_lifted;       /* no rule covers it any more, and its processes are to be released */
        } session;
        struct {
            __u32 uid;
            __u32 spare_tags;    /* those that the user's forks have taken */
            __u32 requests;      /* sequence number of their requests to container engines */
            __u32 spawn_second;  /* the second that the next member counts */
            __u32 spawn_records; /* entries that their calls and sessions have added to `spawn_times` */
            __u32 last_login;    /* the first job of their latest session of a rule by user */
            /* For the next daemon: their entry of `overrides` or -1, in the ceiling with this checksum. */
            __s32 override;
            __u32 ceiling_checksum;
        } user;
        struct {
            __u32 holders; /* how many jobs run in the container */
            __u32 waiter;  /* the pid of the process that last waited for it, with `wait` or `logs` */
            struct container_cpus cpus;
            __u32 unstarted; /* its call has created it or attached to it, but has not started it */
        } container;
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

/* The upper bits of a job's `hit` record that a fork or a thread was refused while the job lives on. They
 * name the limit and the budget that refused it. The probe sets them only while they are zero, and the daemon
 * clears them once it has read them. */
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

/* Scatters successive serials over the table, so that a run of long-lived budgets cannot block a search. The
 * first tries stay within the first BUDGET_NEAR_SLOTS slots, so the daemon need not map the rest of the table
 * until those are crowded. */
static inline __u32 budget_slot(__u32 serial, __u32 slots, int try)
{
    if (try < BUDGET_NEAR_TRIES && slots > BUDGET_NEAR_SLOTS)
        slots = BUDGET_NEAR_SLOTS;
    return serial * 40503U & (slots - 1);
}

/* A user may claim only three quarters of the slots beyond BUDGET_NEAR_SLOTS. Which ones depends on the index
 * of the user's budget, so one user who holds all of theirs leaves every other user a part of the rest.
 * Unlike a count, this needs no refund when a budget is freed. `user` may be BUDGET_NONE, which may claim any
 * slot. */
static inline int budget_slot_is_open(__u32 index, __u32 user)
{
    __u64 mixed = ((__u64)user << WORD_SHIFT | index) * 0x9e3779b97f4a7c15ULL;

    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93ULL;
    return user == BUDGET_NONE || index < BUDGET_NEAR_SLOTS || mixed >> 62;
}

/* The part of a table that one user may fill. */
static inline __u32 budget_user_share(__u32 size)
{
    return size - size / 4;
}

/* A program is known by a hash (FNV-1a) of its file name, which is read from its last byte backwards. */
#define PROGRAM_HASH_START 0xcbf29ce484222325ULL
#define PROGRAM_HASHED_BYTES 64

static inline __u64 program_hash_add(__u64 hash, __u8 byte)
{
    return (hash ^ byte) * 0x100000001b3ULL;
}

/* The name under which `programs` says that a program is an interpreter. No file has a name that gives it. */
static inline __u64 program_interpreter(__u64 hash)
{
    return program_hash_add(hash, '/');
}

static inline __u32 program_id(__u64 hash)
{
    return hash >> 32;
}

struct program_key {
    __u64 name;
    __u64 serial; /* of the session's budget */
};

struct listed_program {
    struct budget_limits limits;
    __u32 is_interpreter;
};

struct program_job_key {
    __u32 first_serial; /* of the command's first job */
    __u32 program;
};

/* Passed down through the processes of a container runtime, until one of them execs inside the container and
 * joins this job. */
struct runtime_tag {
    __u64 mounts; /* the runtime's mount namespace */
    __u16 job;
    __u16 is_step; /* `job` has asked for an image build, and the process begins a job beside it */
    __u32 serial;
};

/* What the probe knows about one thread. It lives in task storage, so it stays with the task whatever happens
 * to its pid. */
struct tag {
    struct runtime_tag runtime;
    __u64 cpu_seen;      /* nanoseconds already charged */
    __u64 reserved_task; /* the child for which this thread holds a reservation */
    __u32 reserved_job;
    __u32 job;
    __u32 next_job; /* set by the daemon to enrol the process */
    __u32 next_serial;
    __u8 counted;   /* in METER_THREADS */
    __u8 doomed;    /* the thread must be killed at the next chance */
    __u32 attached; /* ATTACH_*, if `attach` counted the thread, which may race with its exit */
};

/* Replaces a task's tag for the rest of its life, once task storage has failed for that task. See tag.h. */
struct spare_tag {
    struct tag tag;
    __u64 start_time;
    __u64 leader_start_time; /* a thread takes this as its own when it execs */
    __u32 tgid;              /* in the first pid namespace */
    __u32 pid;               /* of the process, as the daemon sees it */
    __u32 enrolled_serial;   /* the last next_serial that was copied from task storage */
    __u32 user;              /* the index of the budget whose `spare_tags` counts it, or BUDGET_NONE */
};

enum {
    ATTACH_COUNTED = 1,
    ATTACH_REFUNDED,
};

/* One live process, by its pid in the first namespace. Task storage cannot be listed; this map can. */
struct process {
    __u64 start_time;
    __u64 mm;
    __s64 charged;      /* pages */
    __s64 baseline;     /* pages that it inherited from its parent, and is not charged for */
    __s64 shared;       /* pages of shared memory that it maps */
    __u64 passed_on;    /* the id of the inherited_pages record that it shares with its children, or 0 */
    __u64 inherited;    /* the id of the record that it shares with its parent, or 0 */
    __u32 vfork_parent; /* after vfork, the process whose address space it runs in */
    __u32 job;
    __u32 pid; /* this and `ppid` are in the daemon's pid namespace */
    __u32 ppid;
    __u32 gone;   /* its exit has been handled */
    __u8 root;    /* the first process of its job */
    __u8 surplus; /* born over a limit, and counted only as un-reaped */
    __u8 execed;
    __u8 monitor;         /* Podman's conmon, which must see its container die to record that */
    __u8 from_server;     /* until it execs, it may share pages with the server */
    __u32 reported_pages; /* as last sent in EVENT_GROWTH */
};

/* The id of a container, or of an exec in one. */
struct container_id {
    char digits[CONTAINER_ID_LENGTH];
};

/* Where a container engine listens, and the credentials of the process that connected to it. */
struct engine_access {
    __u32 uid;
    __u32 gid;
    __u32 group_count;
    __u32 groups[ENGINE_MAX_GROUPS];
    __u32 address_length;
    char address[110]; /* a struct sockaddr_un */
};

/* The job that a container or an exec belongs to. The map `deeds` holds one for each container_id. */
struct container_owner {
    __u32 job;
    __u32 serial;
    __u32 engine_uid;
    __u32 launcher; /* the pid of the Podman that started its monitor */
    __u8 monitored; /* conmon started it from inside the fence, with no engine in between */
    __u8 starting;  /* the server asked for it while the server was starting */
    __u8 adopted;   /* the session has started it, but did not create it */
    struct engine_access access;
};

/* What a request calls a container: a name, an id, or the start of an id. The key of `container_names`. */
struct container_name {
    __u32 session; /* the serial of its budget */
    __u32 socket;  /* the inode of the client's */
    char text[CONTAINER_NAME_SIZE];
};

enum name_state {
    NAME_ASKED,
    NAME_STOPPED,
    NAME_RUNNING,
    NAME_UNKNOWN, /* the engine has no such container */
    NAME_FAILED,  /* the daemon could not ask the engine */
};

struct name_lookup {
    __u64 asked_at; /* this and the next two are CLOCK_MONOTONIC, in nanoseconds */
    __u64 tried_at; /* when the client last tried to send its request */
    __u64 told_at;  /* when the probe last sent EVENT_CONTAINER_NAMED */
    /* The daemon writes the remaining members. */
    __u32 state; /* enum name_state */
    struct container_id id;
};

struct name_question {
    struct container_name name;
    struct engine_access access;
    __u32 listener_uid; /* who made the socket that the client is connected to */
};

/* A connection on which a client builds an image with BuildKit. The map `builds` holds one for the address of
 * each such socket at the engine's end. */
struct open_build {
    __u64 inode;  /* of the client's socket */
    __u32 engine; /* the process that has answered, or 0 */
    __u32 job;    /* BUDGET_NONE for a client outside every fence */
    __u32 serial;
    __u32 uid; /* the client's */
};

/* Under this key the daemon says, with an `inode` that is not 0, that builds may be open which are older than
 * the probe. */
#define BUILDS_OLDER_KEY 0

struct probe_state {
    __u32 layout;                /* first in every layout */
    __u32 serials;               /* the next serial for a budget */
    __u64 lost;                  /* events that did not fit in the ring */
    __u64 lost_seen;             /* the value of `lost` that a daemon last saw */
    __u64 inherited_serials;     /* the last id given to an inherited_pages record */
    __u32 slots;                 /* a power of two */
    __u32 pid_namespace;         /* the daemon's, as an inode number */
    __u32 can_refuse;            /* a fork can be made to fail */
    __u32 container_owner_count; /* while there are none, nobody's execs in containers are noted */
    __u32 batching;              /* the daemon will look soon, and need not be woken */
    __u32 crowded;               /* set before the first claim beyond BUDGET_NEAR_SLOTS */
};

/* The process that the program `release_one` is to take out of its job, and how far that has got. */
struct release {
    __u64 start_time;
    __u32 pid;
    __u32 job;
    __u32 passes; /* that are done */
    __u32 again;  /* this pass has changed something */
};

/* What a daemon stores for its successor, in the map `memos`. The probe never reads it. */
struct restart_record_key {
    char session[16];
    __u64 call;
};

struct restart_record {
    char json[1920];
};

/* A session's counter rises before a job begins in the session, and whenever it reaches a limit. Several
 * sessions may share a counter. Gates may read this page. */
#define ACTIVITY_COUNTERS 1024

struct activity_counters {
    __u32 count[ACTIVITY_COUNTERS];
};

enum probe_event_kind {
    EVENT_JOB,   /* a job began */
    EVENT_IDLE,  /* nothing of the job runs; comes again once its last process has been reaped */
    EVENT_LIMIT, /* `budget` has a new bit in `hit`; `pid` is the current process, or 0 from an older probe */
    EVENT_EXEC,  /* argv follows */
    EVENT_EXIT,
    EVENT_CONTAINER_OWNED, /* a container_id follows */
    /* Precedes a root's EVENT_EXEC. `output` bytes of environment follow, and then the directory. */
    EVENT_EXEC_ENV,
    EVENT_SHARED_MEMORY,   /* a process that maps `output` pages of shared memory has grown */
    EVENT_GROWTH,          /* a process has grown to `output` pages, so that a stop can name the largest */
    EVENT_ESCAPE,          /* the job asks for something that no limit follows; `output` is an escape_kind */
    EVENT_CONTAINER_NAMED, /* a name_question follows */
    EVENT_DISK_GROWTH,     /* under a floor, the job has taken `status` KiB on the device `output` */
    EVENT_WAIT,            /* the map `wait_stops` has a new entry */
};

enum escape_kind {
    ESCAPE_ENGINE_OVER_NETWORK,
    ESCAPE_NO_TRAMPOLINES,
    ESCAPE_FENCED_ENGINE, /* the engine runs inside a fence, and its containers count as its own children */
    ESCAPE_SYSTEMD_RUN,
    ESCAPE_QUIET_BUILD,    /* the legacy builder does not name its steps to a client that asks for quiet */
    ESCAPE_SHARED_BUILDER, /* BuildKit has started a step while it may be building for someone else too */
    ESCAPE_UNIDENTIFIED_CONTAINER, /* the daemon could not ask the engine which container a start means */
    ESCAPE_COUNT,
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
    __u16 root;   /* the process is the first of its job */
    __u16 truncated;
};
