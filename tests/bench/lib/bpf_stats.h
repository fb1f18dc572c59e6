/* The time that the kernel counts for BPF programs. */
#pragma once

#include <err.h>
#include <linux/bpf.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
    int r = (int)syscall(SYS_bpf, command, attributes, sizeof(*attributes));

    if (r < 0)
        err(1, "bpf command %d", command);
    return r;
}

static inline struct bpf_prog_info read_info(const char *id)
{
    struct bpf_prog_info info = {0};
    union bpf_attr attributes;

    memset(&attributes, 0, sizeof(attributes));
    attributes.prog_id = (uint32_t)strtoul(id, NULL, 10);
    attributes.info.bpf_fd = (uint32_t)bpf(BPF_PROG_GET_FD_BY_ID, &attributes);
    attributes.info.info_len = sizeof(info);
    attributes.info.info = (uintptr_t)&info;
    bpf(BPF_OBJ_GET_INFO_BY_FD, &attributes);
    return info;
}

/* The kernel then counts until this process exits. */
static inline void enable_stats(void)
{
    union bpf_attr attributes;

    memset(&attributes, 0, sizeof(attributes));
    attributes.enable_stats.type = BPF_STATS_RUN_TIME;
    bpf(BPF_ENABLE_STATS, &attributes);
}
