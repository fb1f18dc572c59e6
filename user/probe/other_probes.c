#include "probe/other_probes.h"

#include <bpf/bpf.h>

#include "base/proc/pidfd.h"
#include "base/proc/procfs.h"
#include "base/text.h"
#include "probe/spare_tags.h"

enum {
    LARGEST_TAG = 256, /* of any version */
};

static bool has_tag(int map, int pidfd)
{
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info);
    char tag[LARGEST_TAG];

    if (map < 0 || bpf_obj_get_info_by_fd(map, &info, &size) < 0)
        return false;
    if (text_equal(info.name, "forkfence_spare"))
        return info.key_size == sizeof(uint64_t) && info.value_size == sizeof(struct spare_tag) &&
               spare_tag_find(map, (uint32_t)procfs_pidfd_pid(pidfd), true, &(struct tag){0}) > 0;
    return info.type == BPF_MAP_TYPE_TASK_STORAGE && text_equal(info.name, "forkfence_tags") &&
           info.value_size <= sizeof(tag) && bpf_map_lookup_elem(map, &pidfd, tag) == 0;
}

bool other_probe_fences(int pidfd)
{
    for (uint32_t id = 0; bpf_map_get_next_id(id, &id) == 0;) {
        CLEANUP(closep) int map = bpf_map_get_fd_by_id(id);

        if (has_tag(map, pidfd))
            return true;
    }
    return false;
}

bool other_daemon_fences(pid_t daemon, int pidfd)
{
    CLEANUP(closep) int process = pidfd_from_pid(daemon);
    CLEANUP(procfs_list_closep) DIR *listing = procfs_list(daemon, "fd");
    bool fenced = false;

    if (!listing)
        return false;
    for (const struct dirent *entry; !fenced && (entry = readdir(listing));) {
        char target[32] = {0};

        if (readlinkat(dirfd(listing), entry->d_name, target, sizeof(target) - 1) < 0 ||
            !text_equal(target, "anon_inode:bpf-map"))
            continue;

        CLEANUP(closep) int map = (int)syscall(SYS_pidfd_getfd, process, strtol(entry->d_name, NULL, 10), 0);

        fenced = has_tag(map, pidfd);
    }
    return fenced;
}
