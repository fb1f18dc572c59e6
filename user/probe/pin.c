#include "probe/pin.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "util/text.h"

#define LINK_PREFIX "link_"
#define LAST_MAP "state" /* pinned last and removed first, so that it vouches for the rest */

static bool is_pinned(const struct bpf_map *map)
{
    return !bpf_map__is_internal(map) && strncmp(bpf_map__name(map), "scratch", strlen("scratch")) != 0;
}

static int open_pin(const char *directory, const char *name)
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

static struct bpf_map_info map_info(int fd)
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
    CLEANUP(closep) int fd = open_pin(directory, "processes");
    uint32_t key;

    return fd >= 0 && bpf_map_get_next_key(fd, NULL, &key) == 0;
}

int pin_inspect(const char *directory, struct probe_options *options, struct error *error)
{
    CLEANUP(closep) int fd = open_pin(directory, LAST_MAP);
    CLEANUP(closep) int events = open_pin(directory, "events");
    struct probe_state state = {0};
    uint32_t zero = 0;

    if (fd >= 0 && map_info(fd).value_size == sizeof(state))
        (void)bpf_map_lookup_elem(fd, &zero, &state);
    if (state.layout == CONTRACT_LAYOUT && state.pid_namespace == probe_pid_namespace()) {
        options->slots = state.slots;
        options->ring_size = map_info(events).max_entries;
        return 1;
    }
    if (fd >= 0 && has_processes(directory))
        return error_set(
            error, -EBUSY,
            "the live sessions pinned in %s are those of %s: end them, or remove that directory to "
            "lift their limits",
            directory,
            state.layout == CONTRACT_LAYOUT ? "a daemon in another pid namespace"
                                            : "a version that this one cannot adopt");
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

        CLEANUP(closep) int fd = open_pin(directory, bpf_map__name(map));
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
