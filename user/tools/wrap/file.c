#include "tools/wrap/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/xattr.h>

#include "base/text.h"

#define ACL_ATTRIBUTE "system.posix_acl_access"

enum {
    LARGEST = 64 << 20,
    CREATE = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
};

int config_file_check_path(const char *path, struct error *error)
{
    CLEANUP(buffer_release) struct buffer valid = {0};

    text_add_valid(&valid, path, strlen(path));
    if (text_equal(buffer_text(&valid), path))
        return 0;
    return error_set(error, -EILSEQ, "%s is not UTF-8, so a config cannot name it", path);
}

int config_file_read(const char *path, struct config_file *file, struct error *error)
{
    *file = (struct config_file){.path = realpath(path, NULL)};
    if (!file->path || stat(file->path, &file->status) < 0)
        return error_set(error, -errno, "cannot read %s: %m", path);
    if (!S_ISREG(file->status.st_mode))
        return error_set(error, -EINVAL, "%s is not a regular file", path);

    int r = buffer_read_file(&file->text, file->path, LARGEST);

    if (r == -EFBIG)
        return error_set(error, r, "%s is too large: a config may have at most %d MiB", path, LARGEST >> 20);
    return r < 0 ? error_set(error, r, "cannot read %s: %s", path, strerror(-r)) : 0;
}

/* Only a failure to copy the ACL is an error. Without the ACL, the mode's group bits would mean something
 * else. */
static int copy_attributes(const char *path, int fd)
{
    CLEANUP(freep) char *names = memory_new(1, XATTR_LIST_MAX);
    CLEANUP(freep) char *value = memory_new(1, XATTR_SIZE_MAX);
    ssize_t length = listxattr(path, names, XATTR_LIST_MAX);

    (void)fremovexattr(fd, ACL_ATTRIBUTE); /* the directory's default */
    for (const char *name = names; name - names < length; name += strlen(name) + 1) {
        ssize_t size = getxattr(path, name, value, XATTR_SIZE_MAX);

        if ((size < 0 || fsetxattr(fd, name, value, (size_t)size, 0) < 0) && strcmp(name, ACL_ATTRIBUTE) == 0)
            return -errno;
    }
    return 0;
}

static int fill(const struct config_file *file, int fd, const struct buffer *text, struct error *error)
{
    if (fchown(fd, file->status.st_uid, file->status.st_gid) < 0)
        return error_set(error, -errno, "cannot keep the owner and group of %s: %m", file->path);
    for (size_t done = 0; done < text->length;) {
        ssize_t count = write(fd, text->data + done, text->length - done);

        if (count < 0)
            return error_set(error, -errno, "cannot write beside %s: %m", file->path);
        done += (size_t)count;
    }
    if (copy_attributes(file->path, fd) < 0 || fchmod(fd, file->status.st_mode & ALLPERMS) < 0)
        return error_set(error, -errno, "cannot keep the permissions of %s: %m", file->path);
    return fsync(fd) < 0 ? error_set(error, -errno, "cannot write beside %s: %m", file->path) : 0;
}

/* Writes PATH.forkfence.SUFFIX, or if that exists the first free one of PATH.forkfence-2.SUFFIX and so on. */
static int write_beside(const struct config_file *file, const char *suffix, const struct buffer *text,
                        char **written, struct error *error)
{
    for (int number = 1;; number++) {
        CLEANUP(freep)
        char *path = number == 1 ? memory_format("%s.forkfence.%s", file->path, suffix)
                                 : memory_format("%s.forkfence-%d.%s", file->path, number, suffix);
        CLEANUP(closep) int fd = open(path, CREATE, S_IRUSR | S_IWUSR);

        if (fd < 0 && errno == EEXIST)
            continue;
        if (fd < 0)
            return error_set(error, -errno, "cannot create %s: %m", path);

        int r = fill(file, fd, text, error);

        if (r < 0)
            (void)unlink(path);
        else
            *written = TAKE(path);
        return r;
    }
}

/* A running client may write its config at any time. */
static int check_unchanged(const struct config_file *file, struct error *error)
{
    CLEANUP(buffer_release) struct buffer now = {0};

    if (buffer_read_file(&now, file->path, LARGEST) == 0 && now.length == file->text.length &&
        memcmp(buffer_text(&now), buffer_text(&file->text), now.length) == 0)
        return 0;
    return error_set(error, -EAGAIN, "%s has just changed: close the client, and try again", file->path);
}

static void sync_directory(const char *path)
{
    CLEANUP(freep) char *copy = memory_copy(path);
    CLEANUP(closep) int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0)
        (void)fsync(fd);
}

int config_file_replace(struct config_file *file, const struct buffer *text, struct error *error)
{
    CLEANUP(freep) char *backup = NULL;
    CLEANUP(freep) char *fresh = NULL;

    if (access(file->path, W_OK) < 0)
        return error_set(error, -errno, "cannot write %s: %m", file->path);
    (void)signal(SIGXFSZ, SIG_IGN);

    int r = write_beside(file, "bak", &file->text, &backup, error)
                ?: write_beside(file, "new", text, &fresh, error) ?: check_unchanged(file, error);

    if (r == 0 && fresh && rename(fresh, file->path) < 0)
        r = error_set(error, -errno, "cannot replace %s: %m", file->path);
    if (r == 0) {
        sync_directory(file->path);
        file->backup = TAKE(backup);
        return 0;
    }
    if (fresh)
        (void)unlink(fresh);
    if (backup)
        (void)unlink(backup);
    return r;
}

/* The length of the longest start of the absolute `path` that is an existing directory, with its slash. */
static size_t find_existing(const char *path, struct stat *status)
{
    CLEANUP(freep) char *copy = memory_copy(path);

    for (char *slash; (slash = strrchr(copy, '/')); *slash = '\0') {
        slash[1] = '\0';
        if (stat(copy, status) == 0)
            break;
    }
    return strlen(copy);
}

static int create(const char *path, size_t existing, const struct buffer *text, struct error *error)
{
    CLEANUP(config_file_release) struct config_file file = {.path = memory_copy(path)};
    CLEANUP(freep) char *fresh = NULL;
    mode_t mask = umask(0);

    (void)umask(mask);
    file.status = (struct stat){.st_uid = (uid_t)-1, .st_gid = (gid_t)-1, .st_mode = DEFFILEMODE & ~mask};
    for (const char *slash = path + existing; (slash = strchr(slash, '/')); slash++) {
        CLEANUP(freep) char *directory = memory_copy_n(path, (size_t)(slash - path));

        if (mkdir(directory, ACCESSPERMS) < 0 && errno != EEXIST)
            return error_set(error, -errno, "cannot create %s: %m", directory);
    }

    int r = write_beside(&file, "new", text, &fresh, error);

    /* Unlike rename(), link() spares a file that has appeared meanwhile. */
    if (r == 0 && fresh && link(fresh, path) < 0)
        r = error_set(error, -errno, "cannot create %s: %m", path);
    if (fresh)
        (void)unlink(fresh);
    sync_directory(path);
    return r;
}

int config_file_create(const char *path, const struct buffer *text, struct error *error)
{
    struct stat parent = {0};
    size_t existing = find_existing(path, &parent);

    (void)signal(SIGXFSZ, SIG_IGN);
    if (geteuid() == 0 && parent.st_uid != 0) {
        (void)setfsgid(parent.st_gid);
        (void)setfsuid(parent.st_uid);
    }

    int r = create(path, existing, text, error);

    (void)setfsuid(geteuid());
    (void)setfsgid(getegid());
    return r;
}

int config_file_remove(struct config_file *file, bool keeps_backup, struct error *error)
{
    CLEANUP(freep) char *backup = NULL;
    int r = keeps_backup ? write_beside(file, "bak", &file->text, &backup, error) : 0;

    r = r ?: check_unchanged(file, error);
    if (r == 0 && unlink(file->path) < 0)
        r = error_set(error, -errno, "cannot remove %s: %m", file->path);
    if (r == 0)
        file->backup = TAKE(backup);
    if (backup)
        (void)unlink(backup);
    return r;
}

void config_file_release(struct config_file *file)
{
    free(file->path);
    free(file->backup);
    buffer_release(&file->text);
}
