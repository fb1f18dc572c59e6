/* Copies what a server reads and writes on its pipes and stream sockets into a ring of the tap's own. */
#include "attach.h"
#include "process.h"

#define S_IFMT 0170000
#define S_IFIFO 0010000
#define S_IFSOCK 0140000
#define SOCK_STREAM 1
#define MSG_PEEK 2
#define MOST_STEPS 1024 /* chunks and vectors of one system call */

char tap_license[] SEC("license") = "Dual MIT/GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode___tap {
    unsigned short i_mode;
};

struct file___tap {
    void *private_data;
};

struct socket___tap {
    short type;
};

#ifdef __TARGET_ARCH_x86
struct pt_regs___tap {
    unsigned long di, si, r10, orig_ax;
};
#define CALL_NUMBER orig_ax
#define CALL_FD di
#define CALL_DATA si
#define CALL_FLAGS r10
#define CALL_THIRD dx
struct pt_regs___third {
    unsigned long dx;
};
enum {
    READ = 0,
    WRITE = 1,
    READV = 19,
    WRITEV = 20,
    SENDTO = 44,
    RECVFROM = 45,
    SENDMSG = 46,
    RECVMSG = 47
};
#else
struct pt_regs___tap {
    __u64 regs[31];
    __u64 orig_x0;
    __s32 syscallno;
};
#define CALL_NUMBER syscallno
#define CALL_FD orig_x0
#define CALL_DATA regs[1]
#define CALL_FLAGS regs[3]
#define CALL_THIRD regs[2]
struct pt_regs___third {
    __u64 regs[31];
};
enum {
    READ = 63,
    WRITE,
    READV,
    WRITEV,
    SENDTO = 206,
    RECVFROM,
    SENDMSG = 211,
    RECVMSG
};
#endif

#pragma clang attribute pop

struct span {
    __u64 address;
    __u64 length;
};

/* The state of a copy is kept in a map, so that the verifier does not track its values through the loop. */
struct copy {
    __u64 vector; /* the next struct iovec */
    __u64 left;
    struct span span;
    struct tap_chunk head;
    char bytes[TAP_CHUNK];
};

MAP(tap_states, BPF_MAP_TYPE_ARRAY, __u32, struct tap_state, BPF_F_MMAPABLE);
/* One for each thread, so that it does not matter whether the program can be preempted. */
MAP(tap_copies, BPF_MAP_TYPE_TASK_STORAGE, int, struct copy, BPF_F_NO_PREALLOC);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} tap_ring SEC(".maps");

static __always_inline struct tap_state *tap_get(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&tap_states, &zero);
}

static __always_inline struct copy *copy_get(void)
{
    return bpf_task_storage_get(&tap_copies, bpf_get_current_task_btf(), NULL,
                                BPF_LOCAL_STORAGE_GET_F_CREATE);
}

/* The inode of a pipe or a stream socket, or 0. */
static __always_inline __u64 stream_of(struct task_struct *task, __u32 fd, bool *network)
{
    struct file **files = BPF_CORE_READ(task, files, fdt, fd);
    struct file *file = NULL;

    bpf_probe_read_kernel(&file, sizeof(void *), files + fd);

    struct inode *inode = BPF_CORE_READ(file, f_inode);
    __u32 type = BPF_CORE_READ((struct inode___tap *)inode, i_mode) & S_IFMT;
    struct socket___tap *socket = BPF_CORE_READ((struct file___tap *)file, private_data);

    if (type == S_IFSOCK && BPF_CORE_READ(socket, type) == SOCK_STREAM) {
        struct sock *sock = BPF_CORE_READ((struct socket *)socket, sk);

        *network = BPF_CORE_READ(sock, __sk_common.skc_family) != AF_UNIX ||
                   BPF_CORE_READ((struct unix_sock *)sock, addr);
    } else if (type != S_IFIFO) {
        return 0;
    }
    return BPF_CORE_READ(inode, i_ino);
}

/* Sends one chunk, or takes the next vector. Returns 1 to go on, 0 at the end, and -1 for a loss. */
__noinline int copy_step(void)
{
    struct copy *copy = copy_get();

    if (!copy)
        return -1;
    if (copy->left && !copy->span.length) {
        if (bpf_probe_read_user(&copy->span, sizeof(copy->span),
                                (void *)copy->vector)) // NOLINT(*-int-to-ptr)
            return -1;
        copy->vector += sizeof(copy->span);
        return 1;
    }

    __u64 length = MIN(copy->left, copy->span.length);

    barrier_var(length);
    if (length > TAP_CHUNK)
        length = TAP_CHUNK;
    if (bpf_probe_read_user(copy->bytes, length, (void *)copy->span.address) || // NOLINT(*-int-to-ptr)
        bpf_ringbuf_output(&tap_ring, &copy->head, sizeof(copy->head) + length, 0))
        return -1;
    copy->span.address += length;
    copy->span.length -= length;
    copy->left -= length;
    return copy->left > 0;
}

__noinline int tap_copy(__u64 registers, __u32 number, __s64 result)
{
    struct pt_regs___tap *call = (struct pt_regs___tap *)registers; // NOLINT(*-int-to-ptr)
    struct task_struct *task = bpf_get_current_task_btf();
    struct tap_state *tap = tap_get();
    bool written = number == WRITE || number == WRITEV || number == SENDTO || number == SENDMSG;
    bool network = false;
    __u64 stream = stream_of(task, BPF_CORE_READ(call, CALL_FD), &network);
    __u64 data = BPF_CORE_READ(call, CALL_DATA);
    __u64 third = BPF_CORE_READ((struct pt_regs___third *)call, CALL_THIRD);
    __u64 flags = number == RECVMSG ? third : number == RECVFROM ? BPF_CORE_READ(call, CALL_FLAGS) : 0;

    if (!tap || !stream || flags & MSG_PEEK || (!result && (written || (!third && number != RECVMSG))))
        return 0;

    struct copy *copy = copy_get();
    int more = copy ? 1 : -1;

    if (copy) {
        copy->head = (struct tap_chunk){bpf_ktime_get_ns(), stream, tap->lost, written, network};
        copy->left = result;
        copy->vector = data;
        copy->span = (struct span){data, result};
        if (number == READV || number == WRITEV || number == SENDMSG || number == RECVMSG)
            copy->span.length = 0;
        /* msg_iov follows the name and its length. */
        if (number == SENDMSG || number == RECVMSG)
            bpf_probe_read_user(&copy->vector, sizeof(copy->vector),
                                (void *)data + 16); // NOLINT(*-int-to-ptr)
    }
    for (int step = 0; step < MOST_STEPS && more > 0; step++)
        more = copy_step();
    if (more)
        __sync_fetch_and_add(&tap->lost, 1);
    return 0;
}

static __always_inline bool is_tapped(void)
{
    struct process *process = process_find(bpf_get_current_task_btf());
    struct tap_state *tap = process ? tap_get() : NULL;
    struct budget *job = tap && process->job == tap->server ? budget_at(process->job) : NULL;

    return job && job->serial == tap->serial;
}

/* Every system call on the machine runs this. A trampoline on read() would cost less, but it would miss a
 * read that began before it was attached, and an idle server is always waiting in one. */
SEC("tp_btf/sys_exit")
int BPF_PROG(on_system_call, void *registers, long result)
{
    if (result < 0 || !is_tapped())
        return 0;

    __u32 number = BPF_CORE_READ((struct pt_regs___tap *)registers, CALL_NUMBER);

    if (number == READ || number == WRITE || number == READV || number == WRITEV || number == SENDTO ||
        number == RECVFROM || number == SENDMSG || number == RECVMSG)
        tap_copy(address_of(registers), number, result);
    return 0;
}
