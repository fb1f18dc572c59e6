/* Charges a thread's writes to its job and its file, and gives back what is deleted. disk.h has the programs
 * that call this. */
#pragma once

#include "disk_budget.h"
#include "disk_growth.h"
#include "disk_name.h"
#include "process.h"

#define DISK_BATCH (256 << 10)        /* a thread that stays with one file is charged in steps of this size */
#define DISK_MOST_UNCHARGED (4 << 20) /* a batch and the largest folio */

/* A kernel without these counters does not get the programs. */
#define DISK_WRITTEN_BY(task) ((task)->ioac.write_bytes)
#define DISK_CANCELLED_BY(task) ((task)->ioac.cancelled_write_bytes)
#define DISK_PASSED_BY(task) ((task)->ioac.wchar)
#define DISK_HAS_COUNTERS bpf_core_field_exists(struct task_io_accounting, cancelled_write_bytes)

static __always_inline struct disk_thread *disk_thread_find(struct task_struct *task)
{
    __u64 key = (__u64)task;
    struct disk_thread *thread = bpf_map_lookup_elem(&disk_threads, &key);

    return thread && thread->start_time == task->start_time ? thread : NULL;
}

/* A thread that has no record yet is charged for what it writes from now on, and for its last `written`
 * bytes. Its counter may hold more, from before it was fenced or before its record was evicted. */
__noinline int disk_thread_begin(__u64 written, bool is_deleting)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 key = (__u64)task;

    if (!DISK_HAS_COUNTERS || disk_thread_find(task))
        return 0;

    struct disk_thread thread = {
        .start_time = task->start_time,
        .written = DISK_WRITTEN_BY(task) - MIN(written, DISK_WRITTEN_BY(task)),
        .cancelled = is_deleting ? 0 : DISK_CANCELLED_BY(task),
    };

    return (int)bpf_map_update_elem(&disk_threads, &key, &thread, BPF_ANY);
}

/* The record outlives the thread's exit, at which its last files are closed and may be deleted. */
static __always_inline void disk_thread_release(struct task_struct *task)
{
    __u64 key = address_of(task);

    if (DISK_HAS_COUNTERS && DISK_WRITTEN_BY(task) | DISK_CANCELLED_BY(task))
        bpf_map_delete_elem(&disk_threads, &key);
}

/* The kernel counts a whole folio, even if one byte of it has changed. So after a small write, the rest of a
 * large folio is charged only as the thread passes that many bytes to write(): it may be filling the folio,
 * which gives no further event. `written` is what the thread's counter is about to be. */
static __always_inline void disk_defer(struct disk_thread *thread, __u64 written)
{
    if (written <= thread->written)
        return;
    thread->deferred += written - thread->written;
    thread->written = written;
}

static __always_inline void disk_end_deferral(struct disk_thread *thread, __u64 passed)
{
    __u64 due = MIN(thread->deferred, passed - thread->passed);

    thread->passed = passed;
    thread->deferred -= due;
    thread->written -= due;
}

/* Makes the job the last writer of the file that the current thread is writing to. */
__noinline int disk_file_take(__u32 job_index)
{
    const struct disk_thread *thread = disk_thread_find(bpf_get_current_task_btf());
    const struct budget *job = budget_at(job_index);
    const struct budget *session = job ? budget_at(job->job.session) : NULL;

    if (!thread || !session || !thread->inode_address)
        return 0;

    const struct disk_file *known = bpf_map_lookup_elem(&disk_files, &thread->file);
    struct disk_file file = {.job_serial = job->serial,
                             .session_serial = session->serial,
                             .job = job_index,
                             .session = job->job.session};

    if (!known || known->job_serial != job->serial)
        bpf_map_update_elem(&disk_files, &thread->file, &file, BPF_ANY);
    return 0;
}

/* Adds to the file of the current thread. Returns the part that has not been deleted already. */
__noinline __s64 disk_file_add(__u32 job_index, __s64 bytes)
{
    const struct disk_thread *thread = disk_thread_find(bpf_get_current_task_btf());

    disk_file_take(job_index);

    struct disk_file *file = thread ? bpf_map_lookup_elem(&disk_files, &thread->file) : NULL;

    if (!thread || !file)
        return bytes;

    __s64 total = __sync_fetch_and_add(&file->bytes, bytes) + bytes;
    /* The thread may have closed the file, and the inode's memory may be another's by now. */
    struct disk_file_key present = disk_key_of(thread->inode_address);

    if (disk_same_file(&present, &thread->file))
        disk_name_offer(file->job_serial, thread->inode_address, total);
    return total < 0 ? 0 : MIN(total, bytes);
}

/* Charges what the current thread has written since the last time, and `ahead` bytes that the kernel is about
 * to count. Returns whether its process must die. */
__noinline int disk_flush(__u32 job, __u64 ahead)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct disk_thread *thread = disk_thread_find(task);

    if (!DISK_HAS_COUNTERS || !thread)
        return false;
    disk_end_deferral(thread, DISK_PASSED_BY(task));

    __u64 written = DISK_WRITTEN_BY(task) + ahead;
    __s64 bytes = (__s64)(written - thread->written);

    if (bytes <= 0)
        return false;
    thread->written = written;
    bytes = disk_file_add(job, bytes);

    int verdict = bytes ? disk_charge(job, bytes) : 0;

    if (verdict & DISK_HAS_FLOOR)
        disk_grow(job, thread->file.device, bytes, DISK_REPORT_STEP);
    return verdict & DISK_STOP;
}

/* What the current thread writes next goes to this inode, or with 0 to an unknown file on `device`. */
__noinline int disk_turn_to(__u32 job, __u64 inode_address, __u32 device)
{
    struct disk_thread *thread = disk_thread_find(bpf_get_current_task_btf());
    struct disk_file_key file =
        inode_address ? disk_key_of(inode_address) : (struct disk_file_key){.device = device};

    if (!thread || disk_same_file(&file, &thread->file))
        return 0;
    /* A thread that alternates between two devices must not send an event each time. */
    if (file.device != thread->file.device)
        disk_grow(job, thread->file.device, 0, DISK_BATCH);
    thread->file = file;
    thread->inode_address = inode_address;
    return disk_file_take(job);
}

static __always_inline void disk_flush_or_kill(const struct process *process, __u64 ahead)
{
    /* Podman's monitor writes its container's log, and must live to see that container die. */
    if (disk_flush(process->job, ahead) && !process->monitor)
        bpf_send_signal(SIGKILL);
}

/* Gives back dirty bytes of a file that were deleted, to the job that wrote them. So nobody gains by deleting
 * the files of others. */
__noinline int disk_credit(__u64 inode_address, __s64 bytes)
{
    struct disk_file_key key = disk_key_of(inode_address);
    struct disk_file *file = bpf_map_lookup_elem(&disk_files, &key);

    if (!file)
        return 0;

    __s64 charged = __sync_fetch_and_add(&file->bytes, -bytes);
    const struct budget *job = budget_at(file->job);
    const struct budget *session = budget_at(file->session);

    /* The writer may have yet to be charged for its last bytes, and then will not be. */
    if (charged - bytes < -DISK_MOST_UNCHARGED)
        file->bytes = -DISK_MOST_UNCHARGED;
    if (charged <= 0)
        return 0;
    bytes = MIN(bytes, charged);
    disk_name_offer(file->job_serial, inode_address, charged - bytes);
    if (session && session->serial == file->session_serial)
        disk_refund(job && job->serial == file->job_serial ? file->job : file->session, bytes);
    return 0;
}
