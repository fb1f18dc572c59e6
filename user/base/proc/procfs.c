#include "base/proc/procfs.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"

enum {
    LARGEST_FILE = 1 << 20,
    PARENT_FIELD = 4,
    USER_TIME_FIELD = 14,
    SYSTEM_TIME_FIELD = 15,
    START_TIME_FIELD = 22,
};

bool procfs_is_own(void)
{
    CLEANUP(buffer_release) struct buffer text = {0};

    return buffer_read_file(&text, "/proc/self/stat", LARGEST_FILE) == 0 &&
           strtol(buffer_text(&text), NULL, 10) == getpid();
}

static PRINTF(2, 0) char *path_from(pid_t pid, const char *format, va_list arguments)
{
    CLEANUP(freep) char *name = NULL;

    if (vasprintf(&name, format, arguments) < 0)
        memory_exhausted();
    return memory_format("/proc/%d/%s", pid, name);
}

char *procfs_path(pid_t pid, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *path = path_from(pid, format, arguments);
    va_end(arguments);
    return path;
}

int procfs_read(pid_t pid, struct buffer *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    CLEANUP(freep) char *path = path_from(pid, format, arguments);
    va_end(arguments);
    return buffer_read_file(out, path, LARGEST_FILE);
}

static ino_t inode_at(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_ino : 0;
}

ino_t procfs_namespace(pid_t pid, const char *kind)
{
    CLEANUP(freep) char *path = procfs_path(pid, "ns/%s", kind);

    return inode_at(path);
}

ino_t procfs_own_namespace(const char *kind)
{
    CLEANUP(freep) char *path = memory_format("/proc/self/ns/%s", kind);

    return inode_at(path);
}

DIR *procfs_list_processes(void)
{
    return opendir("/proc");
}

DIR *procfs_list(pid_t pid, const char *name)
{
    CLEANUP(freep) char *path = procfs_path(pid, "%s", name);

    return opendir(path);
}

int procfs_list_next(DIR *listing)
{
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (isdigit((unsigned char)entry->d_name[0]))
            return (int)strtol(entry->d_name, NULL, 10);
    }
    return -1;
}

void procfs_list_close(DIR *listing)
{
    if (listing)
        closedir(listing);
}

int procfs_stat(pid_t pid, struct procfs_stat *stat)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    int r = procfs_read(pid, &text, "stat");
    /* The second field is the name, which may hold spaces and parentheses. */
    const char *at = strrchr(buffer_text(&text), ')');

    for (int field = 3; at && (at = strchr(at + 1, ' ')); field++) {
        if (field == PARENT_FIELD)
            stat->parent = (pid_t)strtol(at, NULL, 10);
        if (field == USER_TIME_FIELD || field == SYSTEM_TIME_FIELD)
            stat->cpu_ticks = (field == USER_TIME_FIELD ? 0 : stat->cpu_ticks) + strtoull(at, NULL, 10);
        if (field == START_TIME_FIELD) {
            stat->start_time = strtoull(at, NULL, 10);
            return 0;
        }
    }
    return r < 0 ? r : -EIO;
}

/* The number after `label` in a file of "Name:\tvalue" lines. */
static int read_labelled(const char *path, const char *label, long long *number)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    int r = buffer_read_file(&text, path, LARGEST_FILE);
    const char *line = strstr(buffer_text(&text), label);

    if (r < 0 || !line)
        return r < 0 ? r : -EBADF;
    *number = strtoll(line + strlen(label), NULL, 10);
    return 0;
}

int procfs_uid(pid_t pid, uid_t *uid)
{
    CLEANUP(freep) char *path = procfs_path(pid, "status");
    long long number = 0;
    int r = read_labelled(path, "\nUid:", &number);

    if (r == 0)
        *uid = (uid_t)number;
    return r;
}

pid_t procfs_pidfd_pid(int pidfd)
{
    CLEANUP(freep) char *path = memory_format("/proc/self/fdinfo/%d", pidfd);
    long long number = 0;
    int r = read_labelled(path, "\nPid:", &number);

    return r < 0 ? r : number > 0 ? (pid_t)number : -ESRCH;
}

int64_t procfs_fd_inode(pid_t pid, int fd)
{
    CLEANUP(freep) char *path = procfs_path(pid, "fdinfo/%d", fd);
    long long number = 0;

    return read_labelled(path, "\nino:", &number) ?: number;
}

void procfs_command(pid_t pid, size_t most, struct buffer *out)
{
    CLEANUP(freep) char *path = procfs_path(pid, "cmdline");
    CLEANUP(freep) char *bytes = memory_new(most, 1);
    CLEANUP(closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, bytes, most);

    if (length > 0)
        buffer_add(out, bytes, (size_t)length);
}

bool procfs_descends_from(pid_t pid, pid_t ancestor)
{
    struct procfs_stat stat = {.parent = pid};

    for (int depth = 0; depth < PROCFS_MOST_ANCESTORS && stat.parent != ancestor; depth++) {
        if (stat.parent <= 0 || procfs_stat(stat.parent, &stat) < 0)
            return false;
    }
    return true;
}

bool procfs_argv_read(struct procfs_argv *argv, pid_t pid)
{
    size_t count = 0;

    procfs_argv_release(argv);
    procfs_command(pid, PROCFS_LONGEST_COMMAND, &argv->text);
    argv->words = memory_new(argv->text.length + 1, sizeof(char *));
    for (size_t at = 0; at < argv->text.length; at += strlen(argv->text.data + at) + 1)
        argv->words[count++] = argv->text.data + at;
    return count;
}

void procfs_argv_release(struct procfs_argv *argv)
{
    buffer_release(&argv->text);
    free(TAKE(argv->words));
}
