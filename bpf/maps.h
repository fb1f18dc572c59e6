/* The probe's maps. The daemon sets the sizes of the large ones. A daemon finds the maps that its predecessor
 * pinned by their names, so these never change. */
#pragma once

#include "kernel.h"

#include "contract.h"
#include "disk_records.h"
#include "fence_rules.h"
#include "loan.h"
#include "wait_rules.h"

#define MAP(name, map_type, key_type, value_type, flags) \
    struct { \
        __uint(type, map_type); \
        __uint(max_entries, (map_type) != BPF_MAP_TYPE_TASK_STORAGE); \
        __uint(map_flags, flags); \
        __type(key, key_type); \
        __type(value, value_type); \
    } name SEC(".maps")

/* The pages that a process (the owner) shares with its children that have not exec'd. inherited_pages.h has
 * the rules. A record that an older probe of this layout made has only one child's share in `shares`. That
 * can only undercharge, and the daemon's sampling finds the rest. */
struct inherited_pages {
    __s64 shares;         /* the sum of the pages that each child still has from the owner */
    __s64 pages;          /* still charged after the owner left */
    __u32 holders;        /* the children, plus one until the owner leaves */
    __u32 foreign : 31;   /* pages of the owner's that are charged to its own ancestors */
    __u32 owner_left : 1; /* the owner has exec'd or exited */
};

/* A dead process that has not been reaped, by the address of its task. */
struct zombie {
    __u32 job;
    __u32 serial;
};

struct spawn_key {
    __u32 serial; /* of the budget */
    __u32 number;
};

struct exec_event {
    struct probe_event head;
    char argv[EVENT_MAX_ARGV];
};

enum request_kind {
    REQUEST_CREATE, /* of a container or an exec */
    REQUEST_START,
    REQUEST_BUILD,        /* with the legacy builder; the owner's job is the one that asked */
    REQUEST_BUILD_OUTPUT, /* the same, once the answer has begun */
};

/* A request that an engine has yet to answer. */
struct unanswered_request {
    __u64 inode; /* of the socket that sent it */
    struct container_owner owner;
    __u32 kind; /* enum request_kind */
};

enum mark_kind {
    MARK_OUTSIDE_EXEC, /* a process outside every fence has asked for this exec */
    MARK_BUILD_STEP,   /* the legacy builder has named this step to a job; only the short id is known */
};

struct mark_key {
    struct container_id id;
    __u32 kind; /* enum mark_kind */
};

struct mark {
    __u32 job;
    __u32 serial;
    __u32 engine_uid;
};

/* One of the latest requests of a user. */
struct recent_request {
    __u64 engine; /* its key in `asks` */
    __u64 serial; /* of its job */
};

#define TEXT_SIZE 1024

/* Slots of `scratch_texts`. Each program has its own, since one program may preempt another. */
enum {
    TEXT_OF_EXEC,
    TEXT_OF_SOCKET,
};

struct text {
    char bytes[TEXT_SIZE + CONTAINER_ID_LENGTH]; /* the extra bytes keep a read near the end in bounds */
    __u64 length;
    /* The remaining members are too large for the stack. */
    struct unanswered_request request;
    struct name_lookup lookup;
    struct mark_key mark;
    struct {
        struct probe_event head;
        union {
            struct container_id id;
            struct name_question question;
        };
    } event;
};

#define RULE_PATH_SIZE 4096

/* Slots of `scratch_rules`. */
enum {
    RULE_SCRATCH_OF_EXEC,
    RULE_SCRATCH_OF_WALK,
};

/* What is known so far of the process that the `fence` rules are being applied to. */
struct rule_scratch {
    __u64 sets;
    __u32 override;
    __u32 needs;
    __u32 fenced_as;
    __u32 is_daemon;
    __u32 is_pod;
    __u64 container; /* the id of its cgroup */
    /* A path is built from the middle of `path` backwards, and begins at `path_at`. */
    __u32 path_at;
    __u32 skipped; /* how many directories to leave out, for a ".." each */
    /* A written path is read backwards too, in the second half of `path`. */
    __u32 written_at;
    __u32 name_length;
    __u64 dentry;
    __u64 mount;
    struct rule_program_key key;
    struct rule_session session;
    char path[2 * RULE_PATH_SIZE + EVENT_MAX_NAME]; /* the extra bytes keep a read near the end in bounds */
};

MAP(state, BPF_MAP_TYPE_ARRAY, __u32, struct probe_state, BPF_F_MMAPABLE);
MAP(budgets, BPF_MAP_TYPE_ARRAY, __u32, struct budget, BPF_F_MMAPABLE);
/* The one page of activity counters. */
MAP(pulses, BPF_MAP_TYPE_ARRAY, __u32, struct activity_counters, BPF_F_MMAPABLE);
MAP(loan, BPF_MAP_TYPE_ARRAY, __u32, struct loan_memory, BPF_F_MMAPABLE);
MAP(forkfence_tags, BPF_MAP_TYPE_TASK_STORAGE, int, struct tag, BPF_F_NO_PREALLOC);
MAP(forkfence_spare, BPF_MAP_TYPE_HASH, __u64, struct spare_tag, 0); /* by the address of the task */
MAP(processes, BPF_MAP_TYPE_HASH, __u32, struct process, 0);
/* By the ids in `process.passed_on` and `process.inherited`. */
MAP(estates, BPF_MAP_TYPE_HASH, __u64, struct inherited_pages, 0);
MAP(zombies, BPF_MAP_TYPE_HASH, __u64, struct zombie, 0); /* by the address of the task */
/* The time of each recent fork. See spawn_rate.h. */
MAP(spawn_times, BPF_MAP_TYPE_LRU_HASH, struct spawn_key, __u64, 0);
/* The daemon's restart records. */
MAP(memos, BPF_MAP_TYPE_HASH, struct restart_record_key, struct restart_record, BPF_F_NO_PREALLOC);
/* Requests that a container engine has yet to answer, by the address of the engine's socket. */
MAP(asks, BPF_MAP_TYPE_LRU_HASH, __u64, struct unanswered_request, 0);
/* By a word_make() of a request's place among its user's latest, and the index of that user's budget. */
MAP(recent_asks, BPF_MAP_TYPE_LRU_HASH, __u64, struct recent_request, 0);
/* Which job each container or exec belongs to. */
MAP(deeds, BPF_MAP_TYPE_HASH, struct container_id, struct container_owner, BPF_F_NO_PREALLOC);
/* The names of containers that the daemon is looking up. */
MAP(container_names, BPF_MAP_TYPE_LRU_HASH, struct container_name, struct name_lookup, 0);
/* What is known of a container or an exec that has no job. */
MAP(container_marks, BPF_MAP_TYPE_LRU_HASH, struct mark_key, struct mark, 0);
MAP(builds, BPF_MAP_TYPE_HASH, __u64, struct open_build, BPF_F_NO_PREALLOC);
/* The start time of each process that the daemon has taken out of its job, by its pid. */
MAP(released, BPF_MAP_TYPE_LRU_HASH, __u32, __u64, 0);
/* The programs that have limits of their own, and the job that each command has for each of them. */
MAP(programs, BPF_MAP_TYPE_HASH, struct program_key, struct listed_program, BPF_F_NO_PREALLOC);
MAP(program_jobs, BPF_MAP_TYPE_HASH, struct program_job_key, __u32, BPF_F_NO_PREALLOC);
/* The index of each user's budget, by uid. An entry is written once its budget is complete. */
MAP(users, BPF_MAP_TYPE_HASH, __u32, __u32, BPF_F_NO_PREALLOC);
/* The ceiling's `fence` rules, and the sessions that they have made. See fence_rules.h. */
MAP(rule_states, BPF_MAP_TYPE_ARRAY, __u32, struct rule_state, BPF_F_MMAPABLE);
MAP(rule_programs, BPF_MAP_TYPE_LPM_TRIE, struct rule_program_key, struct rule_program, BPF_F_NO_PREALLOC);
MAP(rule_users, BPF_MAP_TYPE_HASH, struct rule_user_key, struct rule_user, BPF_F_NO_PREALLOC);
/* Only for the daemon: the id that each name of a user or a group last had, by a hash of the name. */
MAP(rule_accounts, BPF_MAP_TYPE_HASH, __u64, __u32, BPF_F_NO_PREALLOC);
MAP(rule_limits, BPF_MAP_TYPE_ARRAY, __u32, struct rule_limits, 0);
MAP(rule_sessions, BPF_MAP_TYPE_HASH, __u32, struct rule_session, BPF_F_NO_PREALLOC);
MAP(rule_pods, BPF_MAP_TYPE_HASH, struct pod_uid, struct rule_pod, BPF_F_NO_PREALLOC);
/* The start time of each container's entry point, by the id of its cgroup. */
MAP(pod_entry_points, BPF_MAP_TYPE_LRU_HASH, __u64, __u64, 0);
/* Bytes written. See disk_contract.h and disk.h. */
MAP(disk_budgets, BPF_MAP_TYPE_ARRAY, __u32, struct disk_budget, BPF_F_MMAPABLE);
MAP(disk_windows, BPF_MAP_TYPE_HASH, __u32, struct disk_window,
    BPF_F_NO_PREALLOC);                                                 /* by the budget's index */
MAP(disk_threads, BPF_MAP_TYPE_LRU_HASH, __u64, struct disk_thread, 0); /* by the address of the task */
MAP(disk_files, BPF_MAP_TYPE_LRU_HASH, struct disk_file_key, struct disk_file, 0);
MAP(disk_growths, BPF_MAP_TYPE_LRU_HASH, struct disk_name_key, struct disk_growth, 0);
MAP(disk_names, BPF_MAP_TYPE_LRU_HASH, struct disk_name_key, struct disk_name, 0);
/* The `disk_writes` of each entry of `programs` that has one, and the counterpart of `rule_limits`. */
MAP(disk_programs, BPF_MAP_TYPE_HASH, struct program_key, __u64, BPF_F_NO_PREALLOC);
MAP(disk_rules, BPF_MAP_TYPE_ARRAY, __u32, struct rule_disk_limits, 0);
MAP(scratch_disk, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct disk_scratch, 0);
/* For `on_limit: wait`. See wait_rules.h. */
MAP(wait_states, BPF_MAP_TYPE_ARRAY, __u32, struct wait_state, BPF_F_MMAPABLE);
MAP(wait_rules, BPF_MAP_TYPE_HASH, __u32, struct wait_rule, BPF_F_NO_PREALLOC);
MAP(wait_stops, BPF_MAP_TYPE_HASH, struct wait_stop_key, struct wait_stop, 0);
MAP(wait_cgroups, BPF_MAP_TYPE_HASH, struct wait_cgroup, __u32, BPF_F_NO_PREALLOC);
MAP(scratch_release, BPF_MAP_TYPE_ARRAY, __u32, struct release, 0);
MAP(scratch_rules, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct rule_scratch, 0);
MAP(scratch_texts, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct text, 0);
MAP(scratch, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct exec_event, 0);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} events SEC(".maps");

static __always_inline struct probe_state *state_get(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&state, &zero);
}

static __always_inline struct budget *budget_at(__u32 index)
{
    return index == BUDGET_NONE ? NULL : bpf_map_lookup_elem(&budgets, &index);
}
