#include "probe/spare_tags.h"

#include "probe/map_entries.h"

int spare_tag_find(int map, uint32_t pid, bool foreign, struct tag *tag)
{
    CLEANUP(map_entries_release) struct map_entries entries = {0};
    int r = map_entries_read(map, sizeof(uint64_t), sizeof(struct spare_tag), &entries);
    const struct spare_tag *spares = (const void *)entries.values.data;
    bool found = false;

    for (size_t i = 0; i < entries.count; i++) {
        if (spares[i].pid != pid && !(foreign && spares[i].tgid == pid))
            continue;
        if (!found || spares[i].start_time == spares[i].leader_start_time)
            *tag = spares[i].tag;
        found = true;
    }
    return r < 0 ? r : found;
}
