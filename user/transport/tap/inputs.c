#include "transport/tap/inputs.h"

#include <dirent.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/proc/procfs.h"

static bool add_input(struct table *inputs, DIR *directory, const char *name)
{
    struct stat status;

    if (fstatat(dirfd(directory), name, &status, 0) < 0 ||
        !(S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
        return false;
    table_put(inputs, &(uint64_t){status.st_ino}, sizeof(uint64_t), inputs);
    return true;
}

/* Takes the server's stdin. Some servers move that to another descriptor, out of their tools' way. If stdin
 * is no pipe or socket, every one that the server has by now is taken. */
void inputs_find(struct table *inputs, pid_t pid)
{
    CLEANUP(freep) char *path = procfs_path(pid, "fd");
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
