/* Counts the bytes that fenced threads write to files, with no hook on system calls.
 *
 * The kernel keeps two counters for each thread: the bytes that it has dirtied or written directly, and the
 * dirty bytes that it has deleted. The programs here only choose when to read them, and note which file they
 * are about. So an event that is skipped, or that two daemons' programs both see, changes no total. */
#pragma once

#include "disk_thread.h"

#define SMALLEST_PAGE 4096ULL
#define SECTOR_SHIFT 9
#define OUTSIDE_STEP (4 << 20) /* a task outside every fence is looked up again after deleting this much */

static __always_inline bool disk_is_regular(__u16 mode)
{
    return (mode & S_IFMT) == S_IFREG;
}

/* No more than the folio's size. Where pages are larger, the rest is charged at the thread's next event. */
static __always_inline __u64 disk_least_size(const struct folio *folio)
{
    const struct folio___wrapped_flags *newer = (const void *)folio;
    __u64 flags = bpf_core_field_exists(newer->flags.f) ? newer->flags.f : folio->flags;

    if (!(flags >> bpf_core_enum_value(enum pageflags, PG_head) & 1))
        return SMALLEST_PAGE;
    if (bpf_core_field_exists(folio->_folio_order))
        return SMALLEST_PAGE << folio->_folio_order;
    return bpf_core_field_exists(folio->_flags_1) ? SMALLEST_PAGE << (folio->_flags_1 & 0xff) : SMALLEST_PAGE;
}

static __always_inline struct pt_regs *disk_user_registers(struct task_struct *task)
{
    return (struct pt_regs *)bpf_task_pt_regs(task); // NOLINT(*-int-to-ptr)
}

/* Whether the task is in a write() or a pwrite() of fewer than `size` bytes. */
static __always_inline bool disk_writes_less(struct task_struct *task, __u64 size)
{
    struct pt_regs *registers = disk_user_registers(task);

    /* A worker of io_uring has the registers of the thread that made it. */
    return !(task->flags & PF_IO_WORKER) &&
           (SYSCALL_NUMBER(registers) == SYSCALL_WRITE || SYSCALL_NUMBER(registers) == SYSCALL_PWRITE) &&
           SYSCALL_ARGUMENT_3(registers) < size;
}

/* The kernel adds the folio to the thread's counter just after this. */
SEC("tp_btf/writeback_dirty_folio")
int BPF_PROG(disk_dirty, struct folio *folio, struct address_space *mapping)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct disk_scratch *last = disk_scratch_get();

    if (!DISK_HAS_COUNTERS || !last || !mapping)
        return 0;

    __u64 size = disk_least_size(folio);
    __u64 written = DISK_WRITTEN_BY(task) + size;
    bool is_partial = size > SMALLEST_PAGE && disk_writes_less(task, size);

    /* Nearly every event of any task ends here, with no look-up in a hash. */
    if (!is_partial && last->writer == task->start_time && last->mapping == (__u64)mapping &&
        written - last->written < DISK_BATCH)
        return 0;

    const struct process *process = process_find(task);
    bool is_file = disk_is_regular(mapping->host->i_mode);

    last->writer = task->start_time;
    last->mapping = is_file || !process ? address_of(mapping) : 0;
    last->written = written;
    if (!process)
        return 0;
    disk_thread_begin(0, false);

    struct disk_thread *thread = disk_thread_find(task);
    const struct inode *inode = mapping->host;
    struct disk_file_key file = {inode->i_ino, inode->i_generation, inode->i_sb->s_dev};

    if (!thread)
        return 0;
    /* Metadata is left out, because reading and deleting dirty it too. */
    if (!is_file) {
        thread->written += size;
        return 0;
    }
    if (!disk_same_file(&file, &thread->file)) {
        disk_flush_or_kill(process, 0);
        disk_turn_to(process->job, address_of(inode), 0);
    }
    disk_flush_or_kill(process, is_partial ? SMALLEST_PAGE : size);
    disk_defer(thread, written);
    return 0;
}

/* The address of the inode that the first argument of the current system call names, if that is a regular
 * file that is open for direct I/O. Otherwise 0. */
static __always_inline __u64 disk_direct_inode(struct task_struct *task)
{
    __u64 fd = SYSCALL_ARGUMENT_1(disk_user_registers(task));
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    struct file *file = NULL;

    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
    if (!(BPF_CORE_READ(file, f_flags) & O_DIRECT) || !disk_is_regular(BPF_CORE_READ(file, f_inode, i_mode)))
        return 0;
    return (__u64)BPF_CORE_READ(file, f_inode);
}

/* The kernel gives this flag to direct writes, and otherwise only to metadata. */
static __always_inline bool disk_is_direct(const struct bio *bio)
{
    return bio->bi_opf >> bpf_core_enum_value(enum req_flag_bits, __REQ_IDLE) & 1 &&
           !(bio->bi_opf >> bpf_core_enum_value(enum req_flag_bits, __REQ_META) & 1);
}

/* A direct write is in the thread's counter by now. A bio that writes dirty folios back adds nothing to it.
 */
SEC("tp_btf/block_bio_queue")
int BPF_PROG(disk_submit, struct bio *bio)
{
    struct task_struct *task = bpf_get_current_task_btf();

    if (!DISK_HAS_COUNTERS || (bio->bi_opf & REQ_OP_MASK) != REQ_OP_WRITE || !DISK_WRITTEN_BY(task))
        return 0;

    const struct process *process = process_find(task);

    if (!process)
        return 0;
    disk_thread_begin(bio->bi_iter.bi_size, false);

    const struct disk_thread *thread = disk_thread_find(task);
    __u64 inode_address = disk_direct_inode(task);

    /* Of an asynchronous write only the device is known. The counter has not grown again if this bio only
     * passes the write on to a lower device. */
    if (inode_address || (thread && disk_is_direct(bio) && DISK_WRITTEN_BY(task) > thread->written))
        disk_turn_to(process->job, inode_address, bio->bi_bdev->bd_dev);
    disk_flush_or_kill(process, 0);
    return 0;
}

/* If the folio was dirty, it is in the thread's second counter by now. */
SEC("tp_btf/mm_filemap_delete_from_page_cache")
int BPF_PROG(disk_delete, struct folio *folio)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct disk_scratch *last = DISK_HAS_COUNTERS && DISK_CANCELLED_BY(task) ? disk_scratch_get() : NULL;

    if (!last || (last->deleter == task->start_time && DISK_CANCELLED_BY(task) <= last->cancelled))
        return 0;

    /* A task closes its files after it has left its fence. Only a fenced writer's file gives a credit. */
    bool is_followed = task->flags & PF_EXITING || process_find(task);

    last->deleter = task->start_time;
    last->cancelled = DISK_CANCELLED_BY(task) + (is_followed ? 0 : OUTSIDE_STEP);
    if (!is_followed)
        return 0;
    disk_thread_begin(0, true);

    struct disk_thread *thread = disk_thread_find(task);

    if (!thread)
        return 0;

    __s64 bytes = (__s64)(DISK_CANCELLED_BY(task) - thread->cancelled);

    thread->cancelled += bytes;
    if (bytes > 0)
        disk_credit((__u64)BPF_CORE_READ(folio, mapping, host), bytes);
    return 0;
}

/* This is attached before on_exit, and so still finds the process. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(disk_exit, struct task_struct *task)
{
    struct disk_thread *thread =
        DISK_HAS_COUNTERS && DISK_WRITTEN_BY(task) | DISK_CANCELLED_BY(task) ? disk_thread_find(task) : NULL;
    const struct process *process = thread ? process_find(task) : NULL;

    if (process) {
        disk_flush(process->job, 0);
        disk_grow(process->job, thread->file.device, 0, 0);
    }
    return 0;
}

/* The current thread has asked fallocate() for `length` bytes of this inode. That writes nothing, so it
 * counts only against a floor. `size` is the room that the file takes now, or 0 if the whole length is to
 * count. */
__noinline int disk_allocated(__u64 inode_address, __u64 mode, __u64 length, __u64 size)
{
    struct inode *inode = (void *)inode_address; // NOLINT(*-int-to-ptr)
    struct task_struct *task = bpf_get_current_task_btf();
    const struct process *process = process_find(task);
    const struct budget *job = process ? budget_at(process->job) : NULL;
    __u64 type = BPF_CORE_READ(inode, i_sb, s_magic);

    /* An overlay passes the request on to a file below it. */
    if (!job || mode & FALLOC_FREES || !disk_is_regular(BPF_CORE_READ(inode, i_mode)) ||
        type == TMPFS_MAGIC || type == OVERLAYFS_SUPER_MAGIC || !disk_has_floor(process->job))
        return 0;
    disk_thread_begin(0, false);

    const struct disk_thread *thread = disk_thread_find(task);
    struct disk_file_key key = disk_key_of(inode_address);
    bool is_same_file = thread && disk_same_file(&key, &thread->file);

    disk_turn_to(process->job, inode_address, 0);

    struct disk_file *file = bpf_map_lookup_elem(&disk_files, &key);

    if (!file)
        return 0;
    /* The file may have been truncated since it was last seen. */
    if (size && (!is_same_file || size < file->allocated))
        file->allocated = 0;

    __u64 growth = size ? MIN(size - file->allocated, length) : length;

    file->allocated = size ?: file->allocated + length;
    disk_name_offer(job->serial, inode_address, (__s64)file->allocated);
    return disk_grow(process->job, key.device, growth, 0);
}

/* One of the next two is attached, and only once some budget has a floor. This one needs a trampoline. */
SEC("fexit/vfs_fallocate")
int BPF_PROG(disk_fallocate, struct file *file, int mode, __s64 offset, __s64 length, int result)
{
    /* A request that runs out of room may keep what it has got. */
    if (!result || result == -ENOSPC)
        disk_allocated(address_of(file->f_inode), mode, length, 0);
    return 0;
}

/* The file takes no room now, as after it was truncated. */
static __always_inline void disk_forget_allocation(__u64 inode_address)
{
    struct disk_file_key key = disk_key_of(inode_address);
    struct disk_file *file = bpf_map_lookup_elem(&disk_files, &key);

    if (file)
        file->allocated = 0;
}

/* ext4 marks an inode as dirty whenever it gives it blocks. */
SEC("tp_btf/writeback_mark_inode_dirty")
int BPF_PROG(disk_inode_dirty, struct inode *inode)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct pt_regs *registers = disk_user_registers(task);

    if (!inode->i_blocks && process_find(task))
        disk_forget_allocation(address_of(inode));
    else if (SYSCALL_NUMBER(registers) == SYSCALL_FALLOCATE && inode->i_blocks)
        disk_allocated(address_of(inode), (__u32)SYSCALL_ARGUMENT_2(registers), SYSCALL_ARGUMENT_4(registers),
                       inode->i_blocks << SECTOR_SHIFT);
    return 0;
}
