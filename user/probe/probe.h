/* The loaded probe. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "bpf/disk_contract.h"
#include "bpf/fence_rules.h"
#include "bpf/loan.h"
#include "bpf/wait_rules.h"
#include "probe/mechanism.h"

#define PROBE_BTF_PATH "/sys/kernel/btf/vmlinux"
#define PROBE_RULES_PROGRAM "apply_rules"

enum {
    PROBE_MAX_RULE_ENTRIES = 16384, /* of programs, and as many of users and groups */
    PROBE_MAX_LINKS = 24,
    PROBE_LATE_PROGRAMS = 4,
};

struct probe_options {
    uint32_t slots;        /* budgets, and processes: a power of two, at most 65,536 */
    uint32_t ring_size;    /* bytes: a power of two */
    const char *mechanism; /* NULL: the best one that works */
    const char *pin_path;  /* a directory on a bpffs, whose maps are adopted; NULL: nothing is pinned */
    bool loads_late;       /* see late_programs.h */
    bool applies_rules;    /* it is the host's, and may be given `fence` rules */
};

struct probe {
    const struct mechanism *mechanism;
    struct probe_state *state; /* this and the next six are the kernel's own memory */
    struct rule_state *rules;
    struct wait_state *wait_state;
    struct loan_memory *loan;
    struct budget *budgets;
    struct disk_budget *disk_budgets;
    struct activity_counters *activity; /* read-only */
    uint32_t slots;
    bool only_near; /* only the first part of `budgets` is mapped; budget_at() maps the rest on demand */
    const char *disk_obstacle; /* why bytes written are not counted, or NULL if they are */
    int budgets_fd;
    int disk_budgets_fd;
    int disk_programs_fd;
    int activity_fd;
    int loan_fd;
    int tags_fd;
    int spare_tags_fd;
    int processes_fd;
    int events_fd;
    int restart_records_fd;
    int container_owners_fd;
    int container_names_fd;
    int builds_fd;
    int programs_fd;
    int program_jobs_fd;
    int users_fd;
    int wait_rules_fd;
    int wait_stops_fd;
    int wait_cgroups_fd;

    struct bpf_object *object;
    struct bpf_object *late_objects[PROBE_LATE_PROGRAMS];
    struct bpf_link *links[PROBE_MAX_LINKS];
    const char *link_names[PROBE_MAX_LINKS]; /* the name of each link's program */
    size_t link_count;
    struct bpf_link *cpu_link;
    struct bpf_link *allocation_link;
    struct ring_buffer *ring;
    struct probe_reader *reader;
};

/* Loads the probe, and tests its mechanism with one real fork over a limit. An error is one sentence that
 * says what to do. */
int probe_open(const struct probe_options *options, struct probe **probe, struct error *error);
void probe_free(struct probe *probe);
DEFINE_CLEANUP(struct probe *, probe_free)

/* This process's pid namespace, as an inode number. */
uint32_t probe_pid_namespace(void);

/* Turns the counting of running processes' CPU time on or off. While it is on, every task on the machine pays
 * a little for it. The CPU time of a process that exits is always counted. */
int probe_count_cpu(struct probe *probe, bool on);
/* Charges running processes the CPU time that they have used so far, in one pass over the machine's tasks. */
int probe_update_cpu(struct probe *probe);

/* `argv` holds the bytes that follow an exec event. */
typedef void probe_handler(void *context, const struct probe_event *event, const char *argv, size_t length);

/* Passes each waiting event to `handler`, and returns how many there were. It stops early only if they keep
 * coming after a whole ring's worth. */
size_t probe_read(struct probe *probe, probe_handler *handler, void *context);
