#include "probe/neighbour.h"

#include <bpf/bpf.h>

#include "util/text.h"

enum {
    LARGEST_TAG = 256, /* of any version */
};

bool neighbour_fences(int pidfd)
{
    for (uint32_t id = 0; bpf_map_get_next_id(id, &id) == 0;) {
        CLEANUP(closep) int fd = bpf_map_get_fd_by_id(id);
        struct bpf_map_info info = {0};
        uint32_t size = sizeof(info);
        char tag[LARGEST_TAG];

        if (fd >= 0 && bpf_obj_get_info_by_fd(fd, &info, &size) == 0 &&
            info.type == BPF_MAP_TYPE_TASK_STORAGE && text_equal(info.name, "forkfence_tags") &&
            info.value_size <= sizeof(tag) && bpf_map_lookup_elem(fd, &pidfd, tag) == 0)
            return true;
    }
    return false;
}
