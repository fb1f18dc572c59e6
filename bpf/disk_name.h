/* Keeps the path of the file that each job has written most to, so that a stop can name it. */
#pragma once

#include "task.h"

#define DISK_PATH_MOST_STEPS 32

static __always_inline struct disk_scratch *disk_scratch_get(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&scratch_disk, &zero);
}

static __always_inline struct disk_file_key disk_key_of(__u64 inode_address)
{
    struct inode *inode = (void *)inode_address; // NOLINT(*-int-to-ptr)

    return (struct disk_file_key){.inode = BPF_CORE_READ(inode, i_ino),
                                  .generation = BPF_CORE_READ(inode, i_generation),
                                  .device = BPF_CORE_READ(inode, i_sb, s_dev)};
}

static __always_inline bool disk_same_file(const struct disk_file_key *one, const struct disk_file_key *other)
{
    return one->inode == other->inode && one->generation == other->generation && one->device == other->device;
}

/* The address of one of the inode's directory entries, or 0. */
static __always_inline __u64 disk_dentry_of(__u64 inode_address)
{
    struct inode *inode = (void *)inode_address; // NOLINT(*-int-to-ptr)
    __u64 alias = (__u64)BPF_CORE_READ(inode, i_dentry.first);

    if (!alias)
        return 0;
    if (bpf_core_field_exists(struct dentry___named_union, d_u))
        return alias - bpf_core_field_offset(struct dentry___named_union, d_u.d_alias);
    return alias - bpf_core_field_offset(struct dentry, d_alias);
}

/* Puts a slash and the name of the scratch space's directory entry before the path so far, and goes up to its
 * parent. Returns false at the root of the file system, or if there is no room. */
__noinline int disk_path_step(void)
{
    struct disk_scratch *scratch = disk_scratch_get();

    if (!scratch)
        return false;

    struct dentry *dentry = (void *)scratch->dentry; // NOLINT(*-int-to-ptr)
    __u64 length = BPF_CORE_READ(dentry, d_name.len) & (DISK_PATH_SIZE - 1);
    __u64 at = scratch->name.path_at - length - 1;

    scratch->dentry = (__u64)BPF_CORE_READ(dentry, d_parent);
    scratch->name.is_cut = scratch->dentry != (__u64)dentry;
    barrier_var(at);
    if (!scratch->name.is_cut || !scratch->dentry || at >= DISK_PATH_SIZE)
        return false;
    scratch->name.path[at] = '/';
    bpf_probe_read_kernel(scratch->name.path + at + 1, length, BPF_CORE_READ(dentry, d_name.name));
    scratch->name.path_at = at;
    return true;
}

/* The job with this serial has written `bytes` in all to the inode at this address. */
__noinline int disk_name_offer(__u32 serial, __u64 inode_address, __s64 bytes)
{
    struct disk_file_key file = disk_key_of(inode_address);
    struct disk_name_key key = {serial, file.device};
    struct disk_name *largest = bpf_map_lookup_elem(&disk_names, &key);
    struct disk_scratch *scratch = disk_scratch_get();

    if (largest && largest->inode == file.inode && largest->generation == file.generation) {
        largest->bytes = bytes;
        return 0;
    }
    if (!scratch || bytes <= (largest ? largest->bytes : 0))
        return 0;
    scratch->dentry = disk_dentry_of(inode_address);
    if (!scratch->dentry)
        return 0;
    scratch->name.bytes = bytes;
    scratch->name.inode = file.inode;
    scratch->name.generation = file.generation;
    scratch->name.pid = process_visible_pid(bpf_get_current_task());
    scratch->name.path_at = DISK_PATH_SIZE;
    for (int step = 0; step < DISK_PATH_MOST_STEPS && disk_path_step(); step++)
        ;
    bpf_map_update_elem(&disk_names, &key, &scratch->name, BPF_ANY);
    return 0;
}
