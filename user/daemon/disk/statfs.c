#include "daemon/disk/statfs.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/proc/mounts.h"
#include "base/thread.h"

struct statfs_task {
    struct statfs_query query;
    int holders; /* the thread and the caller, of which the last frees it */
    sem_t done;
    int result;
    struct space space;
};

static int read_mount(pid_t pid, const struct mount_entry *mount, struct space *space)
{
    CLEANUP(freep)
    char *path = pid ? memory_format("/proc/%d/root%s", pid, mount->point) : memory_copy(mount->point);
    CLEANUP(closep) int fd = open(path, O_PATH | O_CLOEXEC);
    struct statx status;
    struct statvfs figures;

    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status) < 0)
        return -errno;
    /* Another mount may cover this one. */
    if (status.stx_mnt_id != mount->id)
        return -ENODEV;
    if (fstatvfs(fd, &figures) < 0)
        return -errno;
    *space = (struct space){figures.f_blocks * figures.f_frsize, figures.f_bavail * figures.f_frsize};
    return figures.f_blocks ? 0 : -ENODATA;
}

/* Tries each mount of the device that a process has. `r` is returned if it has none. */
static int read_through(pid_t pid, struct statfs_task *task, int r)
{
    CLEANUP(buffer_release) struct buffer table = {0};
    struct mount_entry mount;

    (void)mounts_read(pid, &table);
    for (char *rest = table.data; r < 0 && mounts_next(&rest, &mount);) {
        if (mount.device != task->query.device)
            continue;
        r = read_mount(pid, &mount, &task->space);
        /* The daemon may not override the modes of directories. setfsuid() changes only this thread. */
        if (r == -EACCES) {
            uid_t own = (uid_t)setfsuid(task->query.uid);

            r = read_mount(pid, &mount, &task->space);
            (void)setfsuid(own);
        }
    }
    return r;
}

static void *run(void *context)
{
    struct statfs_task *task = context;
    /* This process comes first. If it is in a container, it sees the host's mounts through pid 1. */
    const pid_t viewers[] = {0, 1, task->query.writer};

    task->result = -ENODEV;
    for (size_t i = 0; i < ARRAY_SIZE(viewers) && task->result < 0; i++)
        task->result = read_through(viewers[i], task, task->result);
    sem_post(&task->done);
    statfs_free(task);
    return NULL;
}

struct statfs_task *statfs_start(struct statfs_query query)
{
    struct statfs_task *task = memory_new(1, sizeof(*task));
    pthread_t thread;

    *task = (struct statfs_task){.query = query, .holders = 2};
    sem_init(&task->done, 0, 0);

    int r = thread_start(&thread, run, task);

    if (r == 0) {
        pthread_detach(thread);
        return task;
    }
    task->holders--;
    task->result = r;
    sem_post(&task->done);
    return task;
}

int statfs_await(struct statfs_task *task, int64_t wait_us, struct space *space)
{
    int64_t deadline = clock_monotonic_us() + wait_us;
    struct timespec until = {.tv_sec = deadline / 1000000, .tv_nsec = deadline % 1000000 * 1000};
    int r;

    while ((r = sem_clockwait(&task->done, CLOCK_MONOTONIC, &until)) < 0 && errno == EINTR)
        ;
    if (r < 0)
        return -EINPROGRESS;
    *space = task->space;
    return task->result == -EINPROGRESS ? -EIO : task->result;
}

void statfs_free(struct statfs_task *task)
{
    if (!task || __atomic_sub_fetch(&task->holders, 1, __ATOMIC_ACQ_REL))
        return;
    sem_destroy(&task->done);
    free(task);
}
