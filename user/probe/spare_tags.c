#include "probe/spare_tags.h"

#include <bpf/bpf.h>
#include <errno.h>

enum {
    BATCH = 64,
};

int spare_tag_find(int map, uint32_t pid, bool foreign, struct tag *tag)
{
    uint64_t keys[BATCH];
    struct spare_tag spares[BATCH];
    uint32_t position;
    bool found = false;
    int r = 0;

    for (bool first = true; r == 0; first = false) {
        uint32_t count = BATCH;

        r = bpf_map_lookup_batch(map, first ? NULL : &position, &position, keys, spares, &count, NULL);
        for (uint32_t i = 0; (r == 0 || r == -ENOENT) && i < count; i++) {
            if (spares[i].pid != pid && !(foreign && spares[i].tgid == pid))
                continue;
            if (!found || spares[i].start_time == spares[i].leader_start_time)
                *tag = spares[i].tag;
            found = true;
        }
    }
    return r == -ENOENT ? found : r;
}
