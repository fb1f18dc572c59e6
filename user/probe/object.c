#include "probe/object.h"

#include <bpf/libbpf.h>
#include <endian.h>
#include <errno.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/memory.h"

enum {
    GZIP_WINDOW_BITS = MAX_WBITS + 16, /* zlib's way to ask for the gzip format */
};

#define EMBED(name, file) \
    extern const unsigned char name##_start[], name##_end[]; \
    __asm__(".pushsection .rodata\n" \
            ".globl " #name "_start, " #name "_end\n" #name "_start:\n" \
            ".incbin \"" BPF_DIRECTORY "/" file ".gz\"\n" #name "_end:\n" \
            ".popsection\n")

EMBED(probe_object, "probe.bpf.o");
EMBED(plain_object, "probe.bpf.o.plain");
EMBED(walk_object, "walk.bpf.o");
EMBED(fence_walk_object, "fence_walk.bpf.o");
EMBED(tap_object, "tap.bpf.o");

static const struct {
    const unsigned char *start;
    const unsigned char *end;
} objects[] = {
    [OBJECT_PROBE] = {probe_object_start, probe_object_end},
    [OBJECT_PROBE_WITHOUT_KFUNCS] = {plain_object_start, plain_object_end},
    [OBJECT_WALK] = {walk_object_start, walk_object_end},
    [OBJECT_FENCE_WALK] = {fence_walk_object_start, fence_walk_object_end},
    [OBJECT_TAP] = {tap_object_start, tap_object_end},
};

/* A gzip file ends with the size of its contents. */
static uint32_t inflated_size(enum object_name name)
{
    uint32_t size;

    memcpy(&size, objects[name].end - sizeof(size), sizeof(size));
    return le32toh(size);
}

int object_open(enum object_name name, struct bpf_object **opened)
{
    uint32_t size = inflated_size(name);
    /* libbpf copies what it needs of these bytes while it opens them. */
    CLEANUP(freep) unsigned char *bytes = memory_new(size, 1);
    z_stream stream = {.next_in = objects[name].start,
                       .avail_in = (uInt)((uintptr_t)objects[name].end - (uintptr_t)objects[name].start),
                       .next_out = bytes,
                       .avail_out = size};

    *opened = NULL;
    if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        return -ENOMEM;

    int result = inflate(&stream, Z_FINISH);

    (void)inflateEnd(&stream);
    if (result != Z_STREAM_END)
        return -ENOEXEC;
    *opened = bpf_object__open_mem(bytes, size, NULL);
    return *opened ? 0 : -errno;
}
