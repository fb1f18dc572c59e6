/* The ceiling's `fence` rules, in the form that the probe and the daemon share.
 *
 * Rules are matched in two halves. A process's uid and groups give the sets of users that it is in, and its
 * program gives the sets for which a rule names that program. A rule applies if a set is in both.
 *
 * Every entry has the lowest bit of its ceiling's generation in its key. The daemon writes a new ceiling's
 * entries beside the old ones and then raises `rule_state.generation`, so no exec sees a mixture. One that
 * finds no entry at that moment is made up for by the walk that follows. */
#pragma once

#include "contract.h"

#define USERS_BUT_ROOT 1ULL /* whom a rule by agent or program covers unless it names users or groups */
#define USERS_FENCED 2ULL   /* whom the rules by user or group name; each further bit is one rule's own */

#define RULE_TEXT_SIZE 255
#define RULE_NO_OVERRIDE 64 /* follows the numbers of the ceiling's `overrides` */
#define RULE_LIMITS_COUNT (RULE_NO_OVERRIDE + 1)
#define RULE_SESSION_GROUPS 8
#define RULE_OWN_UIDS 4
#define RULE_CANDIDATE_MATCHES 6

/* The bits of `rule_state.needs`, which spare an exec the look-ups that cannot match. */
#define RULES_NEED_PATH 1
#define RULES_NEED_NAME 2
#define RULES_NEED_UID 4
#define RULES_NEED_GROUPS 8
#define RULES_BY_USER 16 /* some rule takes a process whatever its program is */
#define RULES_BY_POD 32

#define RULE_FILTER_WORDS 64
#define RULE_BYTE_ONES 0x0101010101010101ULL

struct rule_state {
    __u32 generation;
    __u32 needs;       /* 0 if there are no rules */
    __u32 refused;     /* how many processes were killed because the tables had no room for their session */
    __u32 refused_uid; /* of the last one */
    __u64 checked_at;  /* CLOCK_MONOTONIC, in nanoseconds; a daemon sets it every second */
    __u32 own_uids[RULE_OWN_UIDS]; /* those under which the daemon and its children run forkfence's file */
    /* For each generation, the rule_filter_bit() of one name in each entry of `rule_programs`. An exec whose
     * paths have none of these names can match no entry, and is spared the look-ups. */
    __u64 filter[2][RULE_FILTER_WORDS];
};

/* For eight bytes of a path, a mask of those before the first slash or NUL. */
static inline __u64 rule_name_mask(__u64 word)
{
    const __u64 ones = RULE_BYTE_ONES;
    __u64 slashes = word ^ ones * '/';
    __u64 ends = (((word - ones) & ~word) | ((slashes - ones) & ~slashes)) & ones << 7;

    return ((ends & -ends) >> 7) - 1;
}

/* The filter's bit for the name that 16 bytes begin with. Only 15 of them count, as in a task's name. */
static inline __u32 rule_filter_bit(__u64 first, __u64 second)
{
    first &= rule_name_mask(first);
    /* The second word counts only if the name goes on. A branch here would burden the verifier. */
    second = (second & rule_name_mask(second)) << 8 & -(((first >> 56) + 255) >> 8);
    return ((first * 0x9e3779b97f4a7c15ULL + second) * 0xd6e8feb86659fd93ULL) >> 52;
}

/* An interpreter has a bit apart from a program of the same name, for which only its first four bytes count.
 */
static inline __u32 rule_filter_interpreter_bit(__u64 first)
{
    return rule_filter_bit((__u32)first, 0) ^ 1;
}

/* A key of `rule_programs`, which finds the entry with the longest matching prefix. The text is a file's path
 * or a program's name with its NUL, or a directory's path with its final slash. */
struct rule_program_key {
    __u32 bits; /* of `generation` and `text` */
    __u8 generation;
    char text[RULE_TEXT_SIZE];
};

struct rule_program {
    __u64 sets; /* of the users for whom a rule names it */
    __u8 as_server;
    __u8 is_interpreter; /* the path of its script is matched as well */
    __u8 is_daemon;      /* forkfence's own file */
};

struct rule_user_key {
    __u32 id;
    __u8 is_group;
    __u8 generation;
    __u16 zero;
};

struct rule_user {
    __u64 sets;
    __u64 override; /* the first one that names this user or group, or RULE_NO_OVERRIDE */
};

/* The key of `rule_pods`. */
struct pod_uid {
    char text[36];
};

/* A pod that a rule selects. The daemon keeps these up to date by itself, so they have no generation. */
struct rule_pod {
    __u32 uid; /* of the user that stands for its namespace */
    __u32 override;
    /* For the daemon, which may meet the pod's session before it has heard from Kubernetes. */
    char namespace[64];
    char name[256];
};

/* What the probe gives a new session until the daemon has seen it. `rule_limits` has one for each generation
 * and override. */
struct rule_limits {
    struct budget_limits user;
    struct budget_limits session;
    struct budget_limits call;
    __u32 ceiling_checksum;
};

/* Why a rule made a session, by the index of the session's budget. After a reload the daemon judges these
 * facts again, because the process that they describe may be gone or may run another program. */
struct rule_session {
    __u32 serial; /* of the budget */
    __u32 generation;
    __u32 uid;
    __u32 group_count;
    __u32 groups[RULE_SESSION_GROUPS]; /* those of the process that a rule named */
    union {
        /* The path or name that matched. Under a rule by user or by pod, it is the process's name. */
        char text[RULE_TEXT_SIZE + 1];
        struct {
            char process_name[16];
            struct pod_uid uid;
            __u32 pid; /* of the container's entry point */
        } pod;
    };
};

/* The daemon's finding about a process that was running before the rules, for the walk over all tasks. */
struct rule_candidate {
    __u32 count;
    struct rule_match {
        struct rule_program program;
        char text[RULE_TEXT_SIZE + 1];
    } matches[RULE_CANDIDATE_MATCHES]; /* the first one that covers the process's user holds */
};

/* What the rules make of a program that a member of these sets runs. `program` may be NULL. */
static inline enum fenced_as rule_decide(const struct rule_program *program, __u64 sets)
{
    if (program && program->sets & sets)
        return program->as_server ? FENCED_AS_SERVER : FENCED_AS_AGENT;
    return sets & USERS_FENCED ? FENCED_AS_USER : FENCED_BY_GATE;
}
