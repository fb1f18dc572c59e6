#include "probe/bpffs.h"

#include <errno.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <zlib.h>

bool bpffs_is_mounted(const char *path)
{
    struct statfs status;

    return statfs(path, &status) == 0 && (uint32_t)status.f_type == BPF_FS_MAGIC;
}

static int make_directory(const char *path)
{
    return mkdir(path, 0700) < 0 && errno != EEXIST ? -errno : 0;
}

static int mount_own(const char *path)
{
    int r = make_directory(path);

    if (r < 0 || bpffs_is_mounted(path))
        return r;
    if (mount("bpf", path, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700") == 0)
        return 0;
    r = -errno;
    (void)rmdir(path);
    return r;
}

int bpffs_open(struct bpffs *bpffs, const char *state_path, const char *run_directory, struct error *error)
{
    CLEANUP(freep) char *state = realpath(state_path, NULL);
    CLEANUP(freep) char *own = memory_format("%s/bpf", run_directory);

    if (!state)
        return error_set(error, -errno, "cannot resolve %s: %s", state_path, strerror(errno));
    /* An earlier daemon's own mount comes first, in case the system's has appeared since. */
    if (bpffs_is_mounted(own) || !bpffs_is_mounted(BPFFS_SYSTEM)) {
        int r = mount_own(own);

        if (r < 0)
            return error_set(error, r, "no bpffs is at " BPFFS_SYSTEM ", and mounting one at %s failed: %s",
                             own, strerror(-r));
        bpffs->own_mount = TAKE(own);
    }

    CLEANUP(freep) char *parent = memory_format("%s/forkfence", bpffs->own_mount ?: BPFFS_SYSTEM);
    const Bytef *bytes = (const Bytef *)state;
    /* bpffs allows no dot in a name. */
    char *directory = memory_format("%s/%08lx%08lx", parent, crc32(0, bytes, (uInt)strlen(state)),
                                    adler32(1, bytes, (uInt)strlen(state)));
    int r = make_directory(parent) ?: make_directory(directory);

    if (r < 0) {
        free(directory);
        return error_set(error, r, "cannot create a directory in %s: %s", parent, strerror(-r));
    }
    bpffs->directory = directory;
    return 0;
}

void bpffs_remove(const struct bpffs *bpffs)
{
    if (!bpffs->directory)
        return;

    CLEANUP(freep) char *copy = memory_copy(bpffs->directory);

    if (rmdir(bpffs->directory) < 0 || rmdir(dirname(copy)) < 0 || !bpffs->own_mount)
        return;
    if (umount2(bpffs->own_mount, UMOUNT_NOFOLLOW) == 0)
        (void)rmdir(bpffs->own_mount);
}

void bpffs_release(struct bpffs *bpffs)
{
    free(bpffs->directory);
    free(bpffs->own_mount);
}
