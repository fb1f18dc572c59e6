#include "probe/pin.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/text.h"
#include "probe/object.h"

#define LINK_PREFIX "link_"
#define OLD_INFIX "_old_"
#define LAST_MAP "state" /* pinned last and removed first, so if it exists, all the others do */

static bool is_pinned(const struct bpf_map *map)
{
    return !bpf_map__is_internal(map) && strncmp(bpf_map__name(map), "scratch", strlen("scratch")) != 0;
}

int pin_open(const char *directory, const char *name)
{
    CLEANUP(freep) char *path = memory_format("%s/%s", directory, name);

    return bpf_obj_get(path);
}

static int store_pin(const char *directory, const char *name, int fd)
{
    CLEANUP(freep) char *path = memory_format("%s/%s", directory, name);
    int r = bpf_obj_pin(fd, path);

    return r == -EEXIST ? 0 : r;
}

struct bpf_map_info pin_map_info(int fd)
{
    struct bpf_map_info info = {0};
    uint32_t size = sizeof(info);

    (void)bpf_obj_get_info_by_fd(fd, &info, &size);
    return info;
}

/* Removes the pins whose names begin with `prefix`, except those that begin with `kept`. */
static void remove_pins(const char *directory, const char *prefix, const char *kept)
{
    DIR *listing = opendir(directory);

    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0 &&
            !(kept && strncmp(entry->d_name, kept, strlen(kept)) == 0))
            (void)unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}

void pin_remove(const char *directory)
{
    remove_pins(directory, LAST_MAP, NULL);
    remove_pins(directory, "", NULL);
}

static bool has_processes(const char *directory)
{
    CLEANUP(closep) int fd = pin_open(directory, "processes");
    uint32_t key;

    return fd >= 0 && bpf_map_get_next_key(fd, NULL, &key) == 0;
}

static bool is_defined_as(const struct bpf_map *map, const struct bpf_map_info *pinned)
{
    /* A map that is defined with at most one entry gets its size when it is first created. */
    return pinned->type == bpf_map__type(map) && pinned->key_size == bpf_map__key_size(map) &&
           pinned->value_size == bpf_map__value_size(map) && pinned->map_flags == bpf_map__map_flags(map) &&
           (bpf_map__max_entries(map) <= 1 || pinned->max_entries == bpf_map__max_entries(map));
}

static bool has_same_maps(const char *directory, const struct bpf_object *object)
{
    const struct bpf_map *map;

    bpf_object__for_each_map(map, object)
    {
        CLEANUP(closep) int fd = is_pinned(map) ? pin_open(directory, bpf_map__name(map)) : -ENOENT;
        struct bpf_map_info pinned = pin_map_info(fd);

        if (fd >= 0 && !is_defined_as(map, &pinned))
            return false;
    }
    return true;
}

/* All zero unless the map has this build's size. */
static struct probe_state read_state(int fd)
{
    struct probe_state state = {0};
    uint32_t zero = 0;

    if (pin_map_info(fd).value_size == sizeof(state))
        (void)bpf_map_lookup_elem(fd, &zero, &state);
    return state;
}

DEFINE_CLEANUP(struct bpf_object *, bpf_object__close)

/* If this build cannot use the maps in `directory`, moves all its pins to a directory beside it. */
static int set_aside(const char *directory, struct error *error)
{
    CLEANUP(closep) int fd = pin_open(directory, LAST_MAP);

    if (fd < 0)
        return 0;

    CLEANUP(bpf_object__closep) struct bpf_object *object = NULL;
    int r = object_open(OBJECT_PROBE_WITHOUT_KFUNCS, &object);
    CLEANUP(freep) char *aside = memory_format("%s" OLD_INFIX "%u", directory, pin_map_info(fd).id);

    if (r < 0)
        return error_set(error, r, "cannot read the probe's own maps: %s", strerror(-r));
    if (read_state(fd).layout == CONTRACT_LAYOUT && has_same_maps(directory, object))
        return 0;
    if (rename(directory, aside) < 0 || mkdir(directory, 0700) < 0)
        return error_set(error, -errno, "cannot move the pins of another layout to %s: %m", aside);
    return 0;
}

glob_t pin_find_old(const char *directory)
{
    struct buffer pattern = {0};
    glob_t found = {0};

    /* No character of the directory's name is to be taken for a wildcard. */
    for (const char *byte = directory; *byte; byte++)
        buffer_add_format(&pattern, "%s%c", strchr("*?[\\", *byte) ? "\\" : "", *byte);
    buffer_add_text(&pattern, OLD_INFIX "*");
    (void)glob(buffer_text(&pattern), 0, NULL, &found);
    buffer_release(&pattern);
    return found;
}

int pin_inspect(const char *directory, struct probe_options *options, struct error *error)
{
    int r = set_aside(directory, error);

    if (r < 0)
        return r;

    CLEANUP(closep) int fd = pin_open(directory, LAST_MAP);
    CLEANUP(closep) int events = pin_open(directory, "events");
    struct probe_state state = read_state(fd);

    if (state.layout == CONTRACT_LAYOUT && state.pid_namespace == probe_pid_namespace()) {
        options->slots = state.slots;
        options->ring_size = pin_map_info(events).max_entries;
        return 1;
    }
    if (fd >= 0 && has_processes(directory))
        return error_set(error, -EBUSY,
                         "the live sessions pinned in %s are those of a daemon in another pid namespace: end "
                         "them, or remove that directory to lift their limits",
                         directory);
    pin_remove(directory);
    return 0;
}

int pin_reuse(const char *directory, struct bpf_object *object)
{
    struct bpf_map *map;

    bpf_object__for_each_map(map, object)
    {
        if (!is_pinned(map))
            continue;

        CLEANUP(closep) int fd = pin_open(directory, bpf_map__name(map));
        /* A map that the older probe lacked starts empty. */
        int r = fd == -ENOENT ? 0 : fd < 0 ? fd : bpf_map__reuse_fd(map, fd);

        if (r < 0)
            return r;
    }
    return 0;
}

static int store_maps(const char *directory, const struct probe *probe)
{
    struct bpf_map *map;

    bpf_object__for_each_map(map, probe->object)
    {
        const char *name = bpf_map__name(map);
        int r =
            is_pinned(map) && !text_equal(name, LAST_MAP) ? store_pin(directory, name, bpf_map__fd(map)) : 0;

        if (r < 0)
            return r;
    }
    return store_pin(directory, LAST_MAP, bpf_object__find_map_fd_by_name(probe->object, LAST_MAP));
}

int pin_store(const char *directory, const struct probe *probe)
{
    struct bpf_link_info first = {0};
    uint32_t size = sizeof(first);
    int r =
        bpf_obj_get_info_by_fd(bpf_link__fd(probe->links[0]), &first, &size) ?: store_maps(directory, probe);
    CLEANUP(freep) char *generation = memory_format(LINK_PREFIX "%u_", first.id);

    for (size_t i = 0; i < probe->link_count && r == 0; i++) {
        CLEANUP(freep) char *name = memory_format("%s%s", generation, probe->link_names[i]);

        r = store_pin(directory, name, bpf_link__fd(probe->links[i]));
    }
    if (r == 0)
        remove_pins(directory, LINK_PREFIX, generation);
    return r;
}
