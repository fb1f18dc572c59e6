#include "probe/late_programs.h"

#include <assert.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "base/text.h"
#include "probe/attach_programs.h"
#include "probe/iterator.h"

static const char *const names[PROBE_LATE_PROGRAMS] = {PROGRAM_CHARGE_CPU, PROGRAM_RELEASE, PROGRAM_FALLOCATE,
                                                       PROGRAM_INODE_DIRTY};

static size_t index_of(const char *name)
{
    size_t index = 0;

    while (index < ARRAY_SIZE(names) && !text_equal(names[index], name))
        index++;
    return index;
}

bool late_programs_include(const char *name)
{
    return index_of(name) < ARRAY_SIZE(names);
}

/* libbpf loads an object only once, so each late program needs a copy of the probe's, with the same maps. */
static int load(const struct probe *probe, const char *name, struct bpf_object **object)
{
    struct bpf_program *program;
    int r = attach_programs_open_object(probe, OBJECT_PROBE_WITHOUT_KFUNCS, object);

    if (r < 0)
        return r;
    bpf_object__for_each_program(program, *object)
    {
        bpf_program__set_autoload(program, text_equal(bpf_program__name(program), name));
    }
    return attach_programs_load_object(*object);
}

/* The object in which the program is loaded, or NULL with errno set. */
static struct bpf_object *object_with(struct probe *probe, const char *name)
{
    assert(late_programs_include(name));
    if (bpf_program__autoload(bpf_object__find_program_by_name(probe->object, name)))
        return probe->object;

    struct bpf_object **object = &probe->late_objects[index_of(name)];
    int r = *object ? 0 : load(probe, name, object);

    if (r < 0) {
        bpf_object__close(TAKE(*object));
        errno = -r;
    }
    return *object;
}

struct bpf_link *late_programs_attach(struct probe *probe, const char *name)
{
    struct bpf_object *object = object_with(probe, name);

    return object ? bpf_program__attach(bpf_object__find_program_by_name(object, name)) : NULL;
}

int late_programs_iterate(struct probe *probe, const char *name)
{
    struct bpf_object *object = object_with(probe, name);

    return object ? iterator_run(object, name) : -errno;
}

void late_programs_release(struct probe *probe)
{
    for (size_t i = 0; i < ARRAY_SIZE(probe->late_objects); i++)
        bpf_object__close(probe->late_objects[i]);
}
