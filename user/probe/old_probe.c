#include "probe/old_probe.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/proc/pidfd.h"
#include "base/proc/procfs.h"
#include "bpf/fence_rules.h"
#include "probe/map_entries.h"
#include "probe/pin.h"

#define RENAMED_MEMBER(type, name, former) \
    { \
        .path = #name, .former_path = (former), .offset = offsetof(struct type, name), \
        .size = sizeof(((struct type *)0)->name) \
    }
#define MEMBER(type, name) RENAMED_MEMBER(type, name, NULL)

enum {
    NS_PER_SECOND = 1000000000,
};

struct member_place {
    const char *path;
    const char *former_path; /* its name in an earlier release, or NULL */
    size_t offset;
    size_t size;
    bool is_optional; /* it reads as 0 in a layout that lacks it */
};

enum {
    MEMBER_KIND,
    MEMBER_ENDING,
    MEMBER_HIT,
};

/* Every layout must keep the meanings of these members. It may move them, and rename them with
 * RENAMED_MEMBER(). */
static const struct member_place budget_members[] = {
    [MEMBER_KIND] = MEMBER(budget, kind),
    [MEMBER_ENDING] = MEMBER(budget, ending),
    [MEMBER_HIT] = MEMBER(budget, hit),
    MEMBER(budget, use),
    MEMBER(budget, peak),
    MEMBER(budget, limits.max),
    MEMBER(budget, limits.observed),
    RENAMED_MEMBER(budget, job.limit_budget, "job.culprit"),
    MEMBER(budget, job.origin),
    MEMBER(budget, job.role),
    RENAMED_MEMBER(budget, job.is_server, "job.serves"),
    {.path = "session.fenced_as",
     .offset = offsetof(struct budget, session.fenced_as),
     .size = 1,
     .is_optional = true},
};

static const struct member_place process_members[] = {
    MEMBER(process, pid),
    MEMBER(process, job),
    MEMBER(process, start_time),
    MEMBER(process, surplus),
};

struct old_probe {
    char *directory;
    int processes_fd;
    int tags_fd;
    int restart_records_fd;
    size_t process_size;
    size_t tag_size;
    size_t budget_size;
    uint32_t slots;
    char *budgets;
    struct member_place in_budget[ARRAY_SIZE(budget_members)];
    struct member_place in_process[ARRAY_SIZE(process_members)];
};

DEFINE_CLEANUP(struct btf *, btf__free)

/* Follows a path such as "job.role" into a type that begins at `offset`, also through unnamed unions. */
static bool locate(const struct btf *btf, uint32_t id, const char *path, size_t offset,
                   struct member_place *found)
{
    const struct btf_type *type = btf__type_by_id(btf, btf__resolve_type(btf, id));
    size_t length = strcspn(path, ".");

    for (int i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        const char *name = btf__name_by_offset(btf, member->name_off);
        size_t at = offset + btf_member_bit_offset(type, i) / 8;

        if (!*name && locate(btf, member->type, path, at, found))
            return true;
        if (strlen(name) != length || strncmp(name, path, length) != 0)
            continue;
        if (path[length])
            return locate(btf, member->type, path + length + 1, at, found);
        *found = (struct member_place){.offset = at, .size = (size_t)btf__resolve_size(btf, member->type)};
        return true;
    }
    return false;
}

static bool locate_all(int map, const struct member_place *wanted, size_t count, struct member_place *found)
{
    struct bpf_map_info info = pin_map_info(map);
    CLEANUP(btf__freep) struct btf *btf = btf__load_from_kernel_by_id(info.btf_id);

    for (size_t i = 0; btf && i < count; i++) {
        const char *former = wanted[i].former_path;

        if (!locate(btf, info.btf_value_type_id, wanted[i].path, 0, &found[i]) &&
            !(former && locate(btf, info.btf_value_type_id, former, 0, &found[i])) && !wanted[i].is_optional)
            return false;
    }
    return btf;
}

static void copy_members(void *to, const struct member_place *own, const char *from,
                         const struct member_place *old, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy((char *)to + own[i].offset, from + old[i].offset, MIN(own[i].size, old[i].size));
}

static void map_budgets(struct old_probe *old)
{
    CLEANUP(closep) int fd = pin_open(old->directory, "budgets");
    struct bpf_map_info info = pin_map_info(fd);

    if (pin_map_info(old->restart_records_fd).value_size != sizeof(struct restart_record) ||
        !locate_all(fd, budget_members, ARRAY_SIZE(budget_members), old->in_budget) ||
        !locate_all(old->processes_fd, process_members, ARRAY_SIZE(process_members), old->in_process))
        return;
    old->budget_size = roundup(info.value_size, sizeof(uint64_t));
    old->budgets = mmap(NULL, info.max_entries * old->budget_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (old->budgets != MAP_FAILED)
        old->slots = info.max_entries;
}

/* Nobody would free the sessions that its `fence` rules went on beginning. A layout may have no rules. */
static void switch_off_rules(const char *directory)
{
    static const struct member_place wanted = MEMBER(rule_state, needs);
    CLEANUP(closep) int fd = pin_open(directory, "rule_states");
    CLEANUP(freep) char *rules = memory_new(pin_map_info(fd).value_size + 1, 1);
    struct member_place needs;
    uint32_t zero = 0;

    if (fd < 0 || !locate_all(fd, &wanted, 1, &needs) || bpf_map_lookup_elem(fd, &zero, rules) < 0)
        return;
    memset(rules + needs.offset, 0, needs.size);
    (void)bpf_map_update_elem(fd, &zero, rules, BPF_ANY);
}

struct old_probe *old_probe_open(const char *directory)
{
    struct old_probe *old = memory_new(1, sizeof(*old));

    old->directory = memory_copy(directory);
    old->processes_fd = pin_open(directory, "processes");
    old->tags_fd = pin_open(directory, "forkfence_tags");
    old->restart_records_fd = pin_open(directory, "memos");
    old->process_size = pin_map_info(old->processes_fd).value_size;
    old->tag_size = pin_map_info(old->tags_fd).value_size;
    map_budgets(old);
    switch_off_rules(directory);
    return old;
}

void old_probe_close(struct old_probe *old)
{
    if (old->slots)
        munmap(old->budgets, old->slots * old->budget_size);
    closep(&old->processes_fd);
    closep(&old->tags_fd);
    closep(&old->restart_records_fd);
    free(old->directory);
    free(old);
}

void old_probe_unload(struct old_probe *old)
{
    pin_remove(old->directory);
    (void)rmdir(old->directory);
    old_probe_close(old);
}

uint32_t old_probe_slots(const struct old_probe *old)
{
    return old->slots;
}

int old_probe_restart_records(const struct old_probe *old)
{
    return old->slots ? old->restart_records_fd : -1;
}

static uint32_t *word_at(const struct old_probe *old, uint32_t index, int member)
{
    return (void *)(old->budgets + index * old->budget_size + old->in_budget[member].offset);
}

bool old_probe_budget(const struct old_probe *old, uint32_t index, struct budget *budget)
{
    if (index == BUDGET_NONE || index >= old->slots || *word_at(old, index, MEMBER_KIND) == BUDGET_FREE)
        return false;
    *budget = (struct budget){0};
    copy_members(budget, budget_members, old->budgets + index * old->budget_size, old->in_budget,
                 ARRAY_SIZE(budget_members));
    /* The probe sets `ending` before it sets the bit in `hit`, so read `ending` again now that `hit` has been
     * copied. */
    budget->ending = __atomic_load_n(word_at(old, index, MEMBER_ENDING), __ATOMIC_SEQ_CST);
    return true;
}

void old_probe_end(const struct old_probe *old, uint32_t index)
{
    if (index < old->slots)
        __sync_bool_compare_and_swap(word_at(old, index, MEMBER_ENDING), 0, ENDING_BY_DAEMON);
}

void old_probe_clear_hit(const struct old_probe *old, uint32_t index, uint32_t bits)
{
    __sync_fetch_and_and(word_at(old, index, MEMBER_HIT), ~bits);
}

ssize_t old_probe_processes(const struct old_probe *old, struct old_process **processes)
{
    CLEANUP(map_entries_release) struct map_entries entries = {0};
    int r = old->processes_fd < 0
                ? old->processes_fd
                : map_entries_read(old->processes_fd, sizeof(uint32_t), old->process_size, &entries);
    const uint32_t *keys = (const void *)entries.keys.data;

    *processes = memory_resize(*processes, entries.count + 1, sizeof(**processes));
    for (size_t i = 0; i < entries.count; i++) {
        struct old_process *process = &(*processes)[i];

        *process = (struct old_process){.key = keys[i]};
        copy_members(&process->process, process_members, entries.values.data + i * old->process_size,
                     old->in_process, old->slots ? ARRAY_SIZE(process_members) : 0);
    }
    return r < 0 ? r : (ssize_t)entries.count;
}

bool old_probe_has_tagged(const struct old_probe *old, int pidfd)
{
    CLEANUP(freep) char *tag = memory_new(1, MAX(old->tag_size, 1));

    return bpf_map_lookup_elem(old->tags_fd, &pidfd, tag) == 0;
}

/* A process may have no tag in task storage. Its start time then identifies it. */
static bool began_at(pid_t pid, uint64_t start_ns)
{
    struct procfs_stat stat;

    return procfs_stat(pid, &stat) == 0 &&
           stat.start_time == start_ns / (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

int old_probe_signal(const struct old_probe *old, const struct old_process *process, int signal_number)
{
    pid_t pid = (pid_t)process->process.pid;
    CLEANUP(closep) int pidfd = pid ? pidfd_from_pid(pid) : -ESRCH;
    CLEANUP(freep) char *value = memory_new(1, old->process_size);
    struct process present = {0};

    if (pidfd < 0)
        return pidfd;
    /* The pid may have passed to another of this probe's processes before the pidfd was opened. */
    if (bpf_map_lookup_elem(old->processes_fd, &process->key, value) == 0)
        copy_members(&present, process_members, value, old->in_process, ARRAY_SIZE(process_members));
    if (present.start_time != process->process.start_time ||
        !(old_probe_has_tagged(old, pidfd) || began_at(pid, present.start_time)))
        return -ESRCH;
    return pidfd_signal(pidfd, signal_number);
}

void old_probe_release(const struct old_probe *old, const struct old_process *process)
{
    (void)bpf_map_delete_elem(old->processes_fd, &process->key);
}
