#include "transport/tap/inputs.h"

#include <dirent.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/memory.h"

static bool add_input(struct table *inputs, DIR *directory, const char *name)
{
    struct stat status;

    if (fstatat(dirfd(directory), name, &status, 0) < 0 ||
        !(S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
        return false;
    table_put(inputs, &(uint64_t){status.st_ino}, sizeof(uint64_t), inputs);
    return true;
}

/* Its stdin; or, since some servers move that out of their tools' way, any stream that it has by now. */
void inputs_find(struct table *inputs, pid_t pid)
{
    CLEANUP(freep) char *path = memory_format("/proc/%d/fd", pid);
    DIR *directory = opendir(path);

    if (!directory) {
        log_notice("cannot read %s (%m), so calls over stdio will not be seen", path);
        return;
    }
    if (!add_input(inputs, directory, "0")) {
        for (const struct dirent *entry; (entry = readdir(directory));)
            add_input(inputs, directory, entry->d_name);
    }
    closedir(directory);
}

bool inputs_include(const struct table *inputs, uint64_t stream)
{
    return table_get(inputs, &stream, sizeof(stream));
}
