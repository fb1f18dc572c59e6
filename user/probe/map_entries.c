#include "probe/map_entries.h"

#include <bpf/bpf.h>
#include <errno.h>

enum {
    BATCH = 512,
};

int map_entries_read(int fd, size_t key_size, size_t value_size, struct map_entries *entries)
{
    uint32_t position;
    int r = 0;

    for (bool first = true; r == 0; first = false) {
        uint32_t count = BATCH;

        r = bpf_map_lookup_batch(fd, first ? NULL : &position, &position,
                                 buffer_reserve(&entries->keys, BATCH * key_size),
                                 buffer_reserve(&entries->values, BATCH * value_size), &count, NULL);
        entries->count += r == 0 || r == -ENOENT ? count : 0;
        buffer_resize(&entries->keys, entries->count * key_size);
        buffer_resize(&entries->values, entries->count * value_size);
    }
    return r == -ENOENT ? 0 : r;
}

void map_entries_release(struct map_entries *entries)
{
    buffer_release(&entries->keys);
    buffer_release(&entries->values);
}
