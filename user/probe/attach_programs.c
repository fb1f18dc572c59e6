#include "probe/attach_programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <malloc.h>

#include "base/memory.h"
#include "probe/iterator.h"

enum {
    MOST_PASSES = 1000,
};

struct attach_programs {
    struct bpf_object *object;
};

void attach_programs_free(struct attach_programs *programs)
{
    if (!programs)
        return;
    bpf_object__close(programs->object);
    free(programs);
}

DEFINE_CLEANUP(struct attach_programs *, attach_programs_free)

int attach_programs_open_object(const struct probe *probe, enum object_name name, struct bpf_object **object)
{
    struct bpf_map *map;
    int r = object_open(name, object);

    if (r < 0)
        return r;
    bpf_object__for_each_map(map, *object)
    {
        const char *map_name = bpf_map__name(map);
        int fd = bpf_map__is_internal(map) ? -1 : bpf_object__find_map_fd_by_name(probe->object, map_name);

        r = fd < 0 ? 0 : bpf_map__reuse_fd(map, fd);
        if (r < 0)
            return r;
    }
    return 0;
}

int attach_programs_load_object(struct bpf_object *object)
{
    int r = bpf_object__load(object);

    malloc_trim(0); /* libbpf has parsed and freed the kernel's BTF */
    return r;
}

static int open_walker(const struct probe *probe, enum object_name name, struct attach_programs **opened)
{
    CLEANUP(attach_programs_freep) struct attach_programs *programs = memory_new(1, sizeof(*programs));
    int r = attach_programs_open_object(probe, name, &programs->object)
                ?: attach_programs_load_object(programs->object);

    if (r == 0)
        *opened = TAKE(programs);
    return r;
}

int attach_programs_open_walk(const struct probe *probe, struct attach_programs **opened)
{
    return open_walker(probe, OBJECT_WALK, opened);
}

int attach_programs_open_fence_walk(const struct probe *probe, struct attach_programs **opened)
{
    return open_walker(probe, OBJECT_FENCE_WALK, opened);
}

int attach_programs_add_candidate(struct attach_programs *programs, int pidfd,
                                  const struct rule_candidate *candidate)
{
    return bpf_map_update_elem(bpf_object__find_map_fd_by_name(programs->object, "candidates"), &pidfd,
                               candidate, BPF_ANY);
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
