/* The few kernel types that the probe reads. libbpf finds each field's real offset at load time. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define EINTR 4
#define EAGAIN 11
#define EBUSY 16
#define EEXIST 17
#define ENOSPC 28
#define ETIMEDOUT 110
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define SIGKILL 9
#define SIGSTOP 19
#define CLONE_THREAD 0x10000
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000
#define PF_USER_WORKER 0x4000 /* since 6.4 */
#define TASK_NEW 0x800
#define EXIT_DEAD 0x10
#define FIRST_PID_NAMESPACE 0xeffffffcU
#define MAX_PID_NAMESPACE_DEPTH 32
#define SECOND_NS 1000000000ULL
#define S_IFMT 0170000
#define S_IFREG 0100000
#define TMPFS_MAGIC 0x01021994
#define OVERLAYFS_SUPER_MAGIC 0x794c7630
#define REQ_OP_MASK 0xff
#define REQ_OP_WRITE 1
#define FALLOC_FREES 0x0a /* FALLOC_FL_PUNCH_HOLE and FALLOC_FL_COLLAPSE_RANGE */

enum {
    MM_FILEPAGES,
    MM_ANONPAGES,
    MM_SWAPENTS,
    MM_SHMEMPAGES,
    MM_COUNTERS,
};

enum pid_type {
    PIDTYPE_PID,
    PIDTYPE_TGID,
};

enum req_flag_bits {
    __REQ_META, // NOLINT(*-reserved-identifier,cert-dcl*)
    __REQ_IDLE, // NOLINT(*-reserved-identifier,cert-dcl*)
};

enum pageflags {
    PG_head,
};

enum iter_type {
    ITER_IOVEC,
    ITER_UBUF,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    int counter;
} atomic_t;

typedef struct {
    __s64 counter;
} atomic_long_t;

struct percpu_counter {
    __s64 count;
};

struct mm_struct {
    unsigned long arg_start;
    unsigned long arg_end;
    unsigned long env_start;
    unsigned long env_end;
    struct file *exe_file;
    struct percpu_counter rss_stat[MM_COUNTERS];
};

struct mm_rss_stat {
    atomic_long_t count[MM_COUNTERS];
};

struct mm_struct___before_6_2 {
    struct mm_rss_stat rss_stat;
};

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct task_struct *child_reaper;
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct signal_struct {
    atomic_t live;
    int group_exit_code;
};

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct super_block {
    __u32 s_dev;
    unsigned long s_magic;
};

struct inode {
    __u16 i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    __u64 i_blocks;
    struct hlist_head i_dentry;
    __u32 i_generation;
};

struct address_space {
    struct inode *host;
};

struct folio {
    unsigned long flags;
    struct address_space *mapping;
    unsigned long _flags_1; /* its lowest byte is the order of a large folio, unless the next member exists */
    unsigned char _folio_order;
};

typedef struct {
    unsigned long f;
} memdesc_flags_t;

struct folio___wrapped_flags {
    memdesc_flags_t flags;
};

struct block_device {
    __u32 bd_dev;
};

struct bvec_iter {
    unsigned int bi_size;
};

struct bio {
    struct block_device *bi_bdev;
    __u32 bi_opf;
    struct bvec_iter bi_iter;
};

struct task_io_accounting {
    __u64 wchar;
    __u64 write_bytes;
    __u64 cancelled_write_bytes;
};

/* A thread's registers at the start of its system call. */
#ifdef __TARGET_ARCH_arm64
struct pt_regs {
    __u64 regs[31];
    __u64 orig_x0;
    __s32 syscallno;
};

#define O_DIRECT 0200000
#define SYSCALL_FALLOCATE 47
#define SYSCALL_WRITE 64
#define SYSCALL_PWRITE 68
#define SYSCALL_NUMBER(registers) ((registers)->syscallno)
#define SYSCALL_ARGUMENT_1(registers) ((registers)->orig_x0)
#define SYSCALL_ARGUMENT_2(registers) ((registers)->regs[1])
#define SYSCALL_ARGUMENT_3(registers) ((registers)->regs[2])
#define SYSCALL_ARGUMENT_4(registers) ((registers)->regs[3])
#else
struct pt_regs {
    unsigned long r10;
    unsigned long dx;
    unsigned long si;
    unsigned long di;
    unsigned long orig_ax;
};

#define O_DIRECT 040000
#define SYSCALL_WRITE 1
#define SYSCALL_PWRITE 18
#define SYSCALL_FALLOCATE 285
#define SYSCALL_NUMBER(registers) ((registers)->orig_ax)
#define SYSCALL_ARGUMENT_1(registers) ((registers)->di)
#define SYSCALL_ARGUMENT_2(registers) ((registers)->si)
#define SYSCALL_ARGUMENT_3(registers) ((registers)->dx)
#define SYSCALL_ARGUMENT_4(registers) ((registers)->r10)
#endif

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
    unsigned int f_flags;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct qstr {
    __u32 len;
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
    unsigned char d_iname[32];
    struct hlist_node d_alias;
};

struct dentry___named_union {
    union {
        struct hlist_node d_alias;
    } d_u;
};

union shortname_store {
    unsigned long words[4];
};

struct dentry___since_6_14 {
    union shortname_store d_shortname;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct fs_struct {
    struct path root;
    struct path pwd;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

typedef struct {
    __u32 val;
} kuid_t;

typedef struct {
    __u32 val;
} kgid_t;

struct group_info {
    int ngroups;
    kgid_t gid[];
};

struct user_namespace {
    struct user_namespace *parent;
    int level;
    kuid_t owner;
};

struct cred {
    kuid_t uid;
    kuid_t suid;
    kgid_t gid;
    struct user_namespace *user_ns;
    kuid_t fsuid;
    kgid_t fsgid;
    struct group_info *group_info;
};

struct kernfs_node {
    const char *name;
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct nsproxy {
    struct mnt_namespace *mnt_ns;
};

struct sock_common {
    __be16 skc_dport;
    unsigned short skc_family;
};

struct sock {
    struct sock_common __sk_common;
    struct socket *sk_socket;
    const struct cred *sk_peer_cred;
};

struct socket {
    short type;
    struct file *file;
    struct sock *sk;
};

struct sockaddr_un {
    unsigned short sun_family;
};

struct unix_address {
    int len;
    struct sockaddr_un name[];
};

struct unix_sock {
    struct unix_address *addr;
    struct sock *peer;
};

struct iovec {
    void *iov_base;
    unsigned long iov_len;
};

struct iov_iter {
    __u8 iter_type;
    unsigned long count;
    void *ubuf; /* since 6.0 */
    const struct iovec *__iov;
};

struct iov_iter___before_6_4 {
    const struct iovec *iov;
};

struct msghdr {
    struct iov_iter msg_iter;
};

struct bpf_local_storage {
    struct hlist_head list;
};

struct bpf_local_storage_data {
    struct bpf_local_storage_map *smap;
    __u8 data[];
};

struct bpf_local_storage_elem {
    struct hlist_node snode;
    struct bpf_local_storage_data sdata;
};

struct task_struct {
    char comm[16];
    const struct cred *cred;
    const struct cred *real_cred;
    unsigned int in_execve : 1;
    struct nsproxy *nsproxy;
    struct css_set *cgroups;
    unsigned int __state;
    unsigned int flags;
    int tgid;
    int exit_state;
    int exit_code;
    __u64 start_time;
    __u64 start_boottime;
    struct sched_entity se;
    struct mm_struct *mm;
    struct fs_struct *fs;
    struct files_struct *files;
    struct task_struct *group_leader;
    struct task_struct *real_parent;
    struct pid *thread_pid;
    struct signal_struct *signal;
    struct task_io_accounting ioac;
    struct bpf_local_storage *bpf_storage;
};

struct linux_binprm {
    struct file *file;
    const char *filename;
    const char *interp;
};

struct bpf_iter__task {
    struct task_struct *task;
};

#pragma clang attribute pop

extern __u32 LINUX_KERNEL_VERSION __kconfig;

/* Linux 6.13 and later. */
extern int bpf_send_signal_task(struct task_struct *task, int signal, enum pid_type type,
                                __u64 value) __ksym __weak;

#define READ_ONCE(x) (*(volatile typeof(x) *)&(x))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
