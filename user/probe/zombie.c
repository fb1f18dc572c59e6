#include "probe/zombie.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "probe/budget.h"

void zombies_purge(const struct probe *probe)
{
    int fd = bpf_object__find_map_fd_by_name(probe->object, "zombies");
    uint64_t next;
    bool more = bpf_map_get_next_key(fd, NULL, &next) == 0;

    /* The walk starts again when the probe deletes the key that it stands on, so it needs a bound. */
    for (uint32_t steps = 0; more && steps < probe->slots; steps++) {
        uint64_t task = next;
        struct zombie zombie;

        more = bpf_map_get_next_key(fd, &task, &next) == 0;
        if (bpf_map_lookup_elem(fd, &task, &zombie) < 0)
            continue;

        const struct budget *job = budget_at(probe, zombie.job);

        if (!job || SHARED_LOAD(job->serial) != zombie.serial)
            (void)bpf_map_delete_elem(fd, &task);
    }
}
