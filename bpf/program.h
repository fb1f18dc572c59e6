/* Limits that follow the program. When a process of an agent's command execs a program that has limits of its
 * own, it moves to the job that the command has for that program, and its descendants are born there. */
#pragma once

#include "job.h"
#include "process.h"

#define LONGEST_PATH 4096

/* How program_hash_path() reads a path. */
#define PATH_IN_USER_MEMORY 1
#define PATH_NEEDS_SLASH 2     /* an option, or a word with no slash, gives 0 */
#define PATH_WITHOUT_VERSION 4 /* "python3.12" is read as "python" */

/* The hash of the file name at the end of a path, or 0. */
__noinline __u64 program_hash_path(__u64 address, __u32 how)
{
    __u32 zero = 0;
    struct exec_event *copy = bpf_map_lookup_elem(&scratch, &zero);
    const void *path = (const void *)address; // NOLINT(*-int-to-ptr)
    __u64 hash = PROGRAM_HASH_START;

    if (!copy)
        return 0;

    long size = how & PATH_IN_USER_MEMORY ? bpf_probe_read_user_str(copy->argv, LONGEST_PATH, path)
                                          : bpf_probe_read_kernel_str(copy->argv, LONGEST_PATH, path);

    if (size < 2 || (how & PATH_NEEDS_SLASH && copy->argv[0] == '-'))
        return 0;
    /* The position is kept in the map, so that the verifier does not track its value through the loop. */
    copy->head.status = size - 1;
    for (int count = 0; count < PROGRAM_HASHED_BYTES && READ_ONCE(copy->head.status); count++) {
        __u32 at = (READ_ONCE(copy->head.status) - 1) & (LONGEST_PATH - 1);
        __u8 byte = copy->argv[at];

        if (byte == '/')
            return hash;
        copy->head.status = at;
        if (how & PATH_WITHOUT_VERSION && (byte == '.' || (__u8)(byte - '0') < 10))
            continue;
        how &= ~PATH_WITHOUT_VERSION;
        hash = program_hash_add(hash, byte);
    }
    return how & PATH_NEEDS_SLASH ? 0 : hash;
}

static __always_inline struct listed_program *program_find(__u32 session_serial, __u64 name)
{
    struct program_key key = {.name = name, .serial = session_serial};

    return name ? bpf_map_lookup_elem(&programs, &key) : NULL;
}

/* The address of the current process's second argument, or 0. */
static __always_inline __u64 program_second_argument(void)
{
    struct mm_struct *mm = bpf_get_current_task_btf()->mm;
    __u32 zero = 0;
    struct exec_event *copy = bpf_map_lookup_elem(&scratch, &zero);
    const void *first = (const void *)mm->arg_start; // NOLINT(*-int-to-ptr)
    long size = copy ? bpf_probe_read_user_str(copy->argv, LONGEST_PATH, first) : 0;

    return size > 0 && mm->arg_start + size < mm->arg_end ? mm->arg_start + size : 0;
}

/* The name of the listed program that an exec runs, or 0. A script comes before its interpreter. `file` is
 * the path that was given to the exec, and `binary` differs from it if that file begins with #!. */
__noinline __u64 program_choose(__u32 session_serial, __u64 file, __u64 binary)
{
    __u64 name = 0;

    if (file != binary)
        name = program_hash_path(file, 0);
    else if (program_find(session_serial, program_interpreter(program_hash_path(file, PATH_WITHOUT_VERSION))))
        name = program_hash_path(program_second_argument(), PATH_IN_USER_MEMORY | PATH_NEEDS_SLASH);
    if (program_find(session_serial, name))
        return name;
    name = program_hash_path(binary, 0);
    return program_find(session_serial, name) ? name : 0;
}

/* Begins the job for a program within the command whose first job is at `first_index`. It starts directly
 * under the session, because the call's budget has no room for it until the daemon has heard of it. */
__noinline int program_begin_job(__u32 first_index, __u32 session_serial, __u64 name)
{
    const struct listed_program *program = program_find(session_serial, name);
    struct budget *first = budget_at(first_index);

    if (!program || !first || __sync_fetch_and_add(&first->job.programs, 1) >= COMMAND_MAX_PROGRAMS)
        return BUDGET_NONE;

    __u32 index = job_prepare(first_index, ROLE_PLAIN);
    struct budget *job = budget_at(index);

    if (!job)
        return BUDGET_NONE;
    budget_init_parent(job, job->job.session);
    job->limits = program->limits;

    const __u64 *disk_max = bpf_map_lookup_elem(&disk_programs, &(struct program_key){name, session_serial});

    disk_limit(index, disk_max ? *disk_max : 0);
    job->job.part = PART_PROGRAM;
    job->job.program = program_id(name);
    job->job.limits_deferred_until = first->job.limits_deferred_until;
    job_publish(job);
    return (int)index;
}

/* The command's job for a program, which is begun if need be. BUDGET_NONE if a table is full. The daemon
 * keeps all jobs of a command, and their entries in `program_jobs`, for as long as any of them has a process.
 */
__noinline int program_job(__u32 first_index, __u32 session_serial, __u64 name)
{
    const struct budget *first = budget_at(first_index);

    if (!first)
        return BUDGET_NONE;

    struct program_job_key key = {first->serial, program_id(name)};
    const __u32 *found = bpf_map_lookup_elem(&program_jobs, &key);

    if (found)
        return (int)*found;

    __u32 index = program_begin_job(first_index, session_serial, name);

    if (index == BUDGET_NONE || !bpf_map_update_elem(&program_jobs, &key, &index, BPF_NOEXIST))
        return (int)index;
    /* Another process of the command has begun that job at the same moment, or the map is full. */

    job_formed(index);
    found = bpf_map_lookup_elem(&program_jobs, &key);
    return found ? (int)*found : BUDGET_NONE;
}

/* Moves the current process, which has one thread and is charged no memory, and returns the verdict. Its
 * thread counts in both jobs for a moment, so the command never looks as if nothing of it ran. */
static __always_inline int program_move(struct process *process, struct tag *tag, __u32 to)
{
    struct budget *job = budget_at(to);
    bool deferred = false;
    __u32 from = process->job;

    if (job)
        budget_is_deferred(job, &deferred);
    process_charge_cpu(bpf_get_current_task_btf(), tag, 0);
    if (tag->counted)
        budget_add(to, METER_THREADS, 1);
    budget_add(from, METER_PROCESSES, -1);
    tag->job = process->job = to;

    /* Only the job's own limit is checked, since the levels above have counted the process all along. */
    int level = budget_take_level(to, deferred ? BUDGET_NONE : to, METER_PROCESSES, 1, 0);

    budget_add_upwards(word_index(level), METER_PROCESSES, 1);
    if (tag->counted)
        budget_add(from, METER_THREADS, -1);
    job_formed(to);
    return level >> WORD_SHIFT;
}

/* Runs at each exec of a fenced process, and returns the verdict. */
static __always_inline int program_follow(struct process *process, struct tag *tag, struct linux_binprm *exec)
{
    struct budget *job = budget_at(process->job);
    struct budget *session = job && job->job.part ? budget_at(job->job.session) : NULL;

    if (!session || !session->session.has_programs || !tag || job->job.role != ROLE_PLAIN)
        return 0;

    __u64 name = program_choose(session->serial, address_of(exec->filename), address_of(exec->interp));
    bool in_program = job->job.part == PART_PROGRAM;

    if (!name || (in_program && job->job.program == program_id(name)))
        return 0;

    __u32 first_index = in_program ? job->job.origin : process->job;
    const struct budget *first = budget_at(first_index);
    const struct budget *call = first ? budget_at(budget_parent((struct budget *)first)) : NULL;

    /* A process that is being killed must not leave the budget that says so. */
    if (!call || job->ending || call->ending)
        return STOP_JOB;

    __u32 to = program_job(first_index, session->serial, name);

    if (to == BUDGET_NONE)
        return budget_breach(process->job, process->job, LIMIT_CAPACITY, 0, 0);
    return program_move(process, tag, to);
}
