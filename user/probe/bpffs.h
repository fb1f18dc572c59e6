/* Where a host daemon pins its probe. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define BPFFS_SYSTEM "/sys/fs/bpf"

struct bpffs {
    char *directory; /* of this daemon's pins */
    char *own_mount; /* NULL on the system's bpffs */
};

bool bpffs_is_mounted(const char *path);
/* Creates the directory for this state directory, on the system's bpffs or else on one that it mounts under
 * `run_directory`. */
int bpffs_open(struct bpffs *bpffs, const char *state_path, const char *run_directory, struct error *error);
/* Removes the directory, which must be empty, and the mount if no other daemon uses it. */
void bpffs_remove(const struct bpffs *bpffs);
void bpffs_release(struct bpffs *bpffs);
