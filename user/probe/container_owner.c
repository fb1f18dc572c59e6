#include "probe/container_owner.h"

#include <bpf/bpf.h>

int deed_read(const struct probe *probe, const struct container_id *id, struct deed *deed)
{
    return bpf_map_lookup_elem(probe->deeds_fd, id, deed);
}

bool deed_next(const struct probe *probe, struct container_id *id, bool first)
{
    return bpf_map_get_next_key(probe->deeds_fd, first ? NULL : id, id) == 0;
}

void deed_erase(struct probe *probe, const struct container_id *id, uint32_t serial)
{
    struct deed deed;

    if (deed_read(probe, id, &deed) == 0 && deed.serial == serial)
        (void)bpf_map_delete_elem(probe->deeds_fd, id);
    __sync_fetch_and_sub(&probe->state->deeds, 1);
}
