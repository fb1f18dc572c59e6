/* The probe's copy of the ceiling's `fence` rules. bpf/fence_rules.h explains their form. */
#pragma once

#include <stdbool.h>

#include "bpf/fence_rules.h"
#include "probe/probe.h"

struct fence_program_entry {
    char *text;
    bool is_prefix; /* it also matches any longer text, as a directory does */
    struct rule_program program;
};

struct fence_user_entry {
    const char *name; /* or a number, as the ceiling has it */
    unsigned line;
    bool is_group;
    struct rule_user user;
};

struct fence_table {
    struct fence_program_entry *programs;
    size_t program_count;
    struct fence_user_entry *users;
    size_t user_count;
    uint32_t needs; /* RULES_NEED_*; 0 if there are no rules */
};

/* What a session has until the daemon has seen it, under one override. */
struct first_limits {
    struct rule_limits budgets;
    struct rule_disk_limits disks;
};

/* Replaces all rules at once. After a failure the old ones hold. `ids` has the id of each of the table's
 * users, or -1. `limits` has one item for each override. */
int fence_rules_publish(const struct probe *probe, const struct fence_table *table, const int64_t *ids,
                        const struct first_limits limits[static RULE_LIMITS_COUNT]);

/* The id that this daemon or an earlier one last found for the name, or -1. */
int64_t fence_rules_recall_id(const struct probe *probe, const struct fence_user_entry *entry);

/* The entry for a path or a name, which is all zero if there is none. Any thread may call this. */
struct rule_program fence_rules_find_program(const struct probe *probe, const char *text);
/* Whether the present rules would begin the same kind of session for the same process. */
bool fence_rules_cover(const struct probe *probe, const struct rule_session *origin,
                       enum fenced_as fenced_as);

/* Why the probe began the session with this budget. All zero if it could not note that. */
struct rule_session fence_rules_read_origin(const struct probe *probe, const struct budget *session);
void fence_rules_forget_origin(const struct probe *probe, const struct budget *session);

/* Tells the probe that a daemon is there to free its sessions. It needs to hear that every few seconds. */
void fence_rules_show_presence(const struct probe *probe);
/* How often the kernel has skipped the program that applies the rules. */
uint64_t fence_rules_count_skipped(const struct probe *probe);
