#include "gate/calls/host_policy.h"

#include <errno.h>
#include <sys/stat.h>

int host_policy_read(int fd, struct host_policy **ceiling, struct error *error)
{
    struct policy *policy = NULL;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || status.st_size > POLICY_MAX_SIZE)
        return error_set(error, -EPROTO, "the daemon did not pass it");

    size_t length = (size_t)status.st_size;
    CLEANUP(freep) char *text = memory_new(length + 1, 1);

    /* Every gate shares the descriptor's offset. */
    if (pread(fd, text, length, 0) != status.st_size)
        return error_set(error, -EIO, "the daemon passed a file that cannot be read");

    int result = policy_parse("ceiling", text, length, &policy, error);

    if (result < 0)
        return result;
    *ceiling = memory_new(1, sizeof(**ceiling));
    **ceiling = (struct host_policy){.policy = policy, .holders = 1};
    return 0;
}

struct host_policy *host_policy_hold(struct host_policy *ceiling)
{
    if (ceiling)
        ceiling->holders++;
    return ceiling;
}

void host_policy_drop(struct host_policy *ceiling)
{
    if (!ceiling || --ceiling->holders)
        return;
    policy_free(ceiling->policy);
    free(ceiling);
}
