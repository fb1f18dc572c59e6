#include "base/proc/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>

bool descriptors_to_spare(void)
{
    struct rlimit limit;
    int unused = 0;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return true;
    /* The kernel gives out the lowest number, so the highest are the last to go. */
    for (int fd = (int)limit.rlim_cur - 1; fd >= 0 && unused < DESCRIPTORS_SPARE; fd--)
        unused += fcntl(fd, F_GETFD) < 0;
    return unused == DESCRIPTORS_SPARE;
}

void descriptors_allow_all(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}
