#include "probe/container_owner.h"

#include <bpf/bpf.h>

int container_owner_read(const struct probe *probe, const struct container_id *id,
                         struct container_owner *owner)
{
    return bpf_map_lookup_elem(probe->container_owners_fd, id, owner);
}

bool container_owner_next(const struct probe *probe, struct container_id *id, bool first)
{
    return bpf_map_get_next_key(probe->container_owners_fd, first ? NULL : id, id) == 0;
}

void container_owner_erase(struct probe *probe, const struct container_id *id, uint32_t serial)
{
    struct container_owner owner;

    if (container_owner_read(probe, id, &owner) == 0 && owner.serial == serial)
        (void)bpf_map_delete_elem(probe->container_owners_fd, id);
    __sync_fetch_and_sub(&probe->state->container_owner_count, 1);
}
