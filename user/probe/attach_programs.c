#include "probe/attach_programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <malloc.h>

#include "base/memory.h"
#include "probe/iterator.h"
#include "probe/object.h"

enum {
    MOST_PASSES = 1000,
};

struct annex {
    struct bpf_object *object;
    struct bpf_link *link;
};

void annex_free(struct annex *annex)
{
    if (!annex)
        return;
    bpf_link__destroy(annex->link);
    bpf_object__close(annex->object);
    free(annex);
}

DEFINE_CLEANUP(struct annex *, annex_free)

static int open_object(struct annex *annex, const struct probe *probe, const char *start, const char *end)
{
    struct bpf_map *map;

    annex->object = bpf_object__open_mem(start, (uintptr_t)end - (uintptr_t)start, NULL);
    if (!annex->object)
        return -errno;
    bpf_object__for_each_map(map, annex->object)
    {
        const char *name = bpf_map__name(map);
        int fd = bpf_map__is_internal(map) ? -1 : bpf_object__find_map_fd_by_name(probe->object, name);
        int r = fd < 0 ? 0 : bpf_map__reuse_fd(map, fd);

        if (r < 0)
            return r;
    }
    return 0;
}

static int load(struct annex *annex)
{
    int r = bpf_object__load(annex->object);

    malloc_trim(0); /* libbpf has parsed and freed the kernel's BTF */
    return r;
}

int annex_open_walk(const struct probe *probe, struct annex **opened)
{
    CLEANUP(annex_freep) struct annex *annex = memory_new(1, sizeof(*annex));
    int r = open_object(annex, probe, walk_object_start, walk_object_end) ?: load(annex);

    if (r == 0)
        *opened = TAKE(annex);
    return r;
}

int annex_walk(struct annex *annex, const char *program, struct walk *walk)
{
    int map = bpf_object__find_map_fd_by_name(annex->object, "walks");
    uint32_t zero = 0;
    int r = 0;

    walk->again = true;
    for (int count = 0; r == 0 && walk->again && !walk->full; count++) {
        walk->again = false;
        r = count == MOST_PASSES ? -EBUSY : bpf_map_update_elem(map, &zero, walk, BPF_ANY);
        r = r ?: iterator_run(annex->object, program) ?: bpf_map_lookup_elem(map, &zero, walk);
    }
    return r == 0 && walk->full ? -ENOSPC : r;
}

int annex_open_tap(const struct probe *probe, const struct tap_state *state, struct annex **opened)
{
    CLEANUP(annex_freep) struct annex *annex = memory_new(1, sizeof(*annex));
    uint32_t zero = 0;
    int r = open_object(annex, probe, tap_object_start, tap_object_end);

    r = r ?: bpf_map__set_max_entries(bpf_object__find_map_by_name(annex->object, "tap_ring"), TAP_RING);
    r = r ?: load(annex);
    r = r
            ?: bpf_map_update_elem(bpf_object__find_map_fd_by_name(annex->object, "tap_states"), &zero, state,
                                   0);
    if (r < 0)
        return r;
    annex->link = bpf_program__attach(bpf_object__next_program(annex->object, NULL));
    if (!annex->link)
        return -errno;
    *opened = TAKE(annex);
    return 0;
}

int annex_ring_fd(const struct annex *annex)
{
    return bpf_object__find_map_fd_by_name(annex->object, "tap_ring");
}
