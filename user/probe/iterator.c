#include "probe/iterator.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "base/memory.h"

DEFINE_CLEANUP(struct bpf_link *, bpf_link__destroy)

int iterator_run(const struct bpf_object *object, const char *program)
{
    CLEANUP(bpf_link__destroyp)
    struct bpf_link *link = bpf_program__attach(bpf_object__find_program_by_name(object, program));
    CLEANUP(closep) int fd = link ? bpf_iter_create(bpf_link__fd(link)) : -errno;
    char nothing;

    if (fd < 0)
        return fd;
    while (read(fd, &nothing, 1) < 0) {
        if (errno != EAGAIN && errno != EINTR)
            return -errno;
    }
    return 0;
}
