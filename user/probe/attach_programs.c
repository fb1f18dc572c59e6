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

struct attach_programs {
    struct bpf_object *object;
    struct bpf_link *link;
};

void attach_programs_free(struct attach_programs *programs)
{
    if (!programs)
        return;
    bpf_link__destroy(programs->link);
    bpf_object__close(programs->object);
    free(programs);
}

DEFINE_CLEANUP(struct attach_programs *, attach_programs_free)

static int open_object(struct attach_programs *programs, const struct probe *probe, const char *start,
                       const char *end)
{
    struct bpf_map *map;

    programs->object = bpf_object__open_mem(start, (uintptr_t)end - (uintptr_t)start, NULL);
    if (!programs->object)
        return -errno;
    bpf_object__for_each_map(map, programs->object)
    {
        const char *name = bpf_map__name(map);
        int fd = bpf_map__is_internal(map) ? -1 : bpf_object__find_map_fd_by_name(probe->object, name);
        int r = fd < 0 ? 0 : bpf_map__reuse_fd(map, fd);

        if (r < 0)
            return r;
    }
    return 0;
}

static int load(struct attach_programs *programs)
{
    int r = bpf_object__load(programs->object);

    malloc_trim(0); /* libbpf has parsed and freed the kernel's BTF */
    return r;
}

int attach_programs_open_walk(const struct probe *probe, struct attach_programs **opened)
{
    CLEANUP(attach_programs_freep) struct attach_programs *programs = memory_new(1, sizeof(*programs));
    int r = open_object(programs, probe, walk_object_start, walk_object_end) ?: load(programs);

    if (r == 0)
        *opened = TAKE(programs);
    return r;
}

int attach_programs_walk(struct attach_programs *programs, const char *program, struct walk *walk)
{
    int map = bpf_object__find_map_fd_by_name(programs->object, "walks");
    uint32_t zero = 0;
    int r = 0;

    walk->again = true;
    for (int count = 0; r == 0 && walk->again && !walk->full; count++) {
        walk->again = false;
        r = count == MOST_PASSES ? -EBUSY : bpf_map_update_elem(map, &zero, walk, BPF_ANY);
        r = r ?: iterator_run(programs->object, program) ?: bpf_map_lookup_elem(map, &zero, walk);
    }
    return r == 0 && walk->full ? -ENOSPC : r;
}

int attach_programs_open_tap(const struct probe *probe, const struct tap_state *state,
                             struct attach_programs **opened)
{
    CLEANUP(attach_programs_freep) struct attach_programs *programs = memory_new(1, sizeof(*programs));
    uint32_t zero = 0;
    int r = open_object(programs, probe, tap_object_start, tap_object_end);

    r = r ?: bpf_map__set_max_entries(bpf_object__find_map_by_name(programs->object, "tap_ring"), TAP_RING);
    r = r ?: load(programs);
    r = r
            ?: bpf_map_update_elem(bpf_object__find_map_fd_by_name(programs->object, "tap_states"), &zero,
                                   state, 0);
    if (r < 0)
        return r;
    programs->link = bpf_program__attach(bpf_object__next_program(programs->object, NULL));
    if (!programs->link)
        return -errno;
    *opened = TAKE(programs);
    return 0;
}

int attach_programs_ring_fd(const struct attach_programs *programs)
{
    return bpf_object__find_map_fd_by_name(programs->object, "tap_ring");
}
