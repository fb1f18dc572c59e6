#include "audit/file_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/text.h"

#define GZIP_MAGIC "\x1f\x8b"

void log_part_free(struct log_part *part)
{
    if (!part)
        return;
    if (part->gzip)
        (void)gzclose(part->gzip);
    else
        closep(&part->fd);
    free(part->path);
    free(part);
}

void log_part_read_head(struct log_part *part)
{
    if (part->is_stream || part->gzip)
        return;

    ssize_t length = pread(part->fd, part->head.bytes, LOG_PART_HEAD_SIZE, 0);

    part->head.length = length > 0 ? (size_t)length : 0;
}

static void begin_gzip(struct log_part *part)
{
    part->gzip = gzdopen(part->fd, "rb");
    if (!part->gzip)
        memory_exhausted();

    int length = gzread(part->gzip, part->head.bytes, LOG_PART_HEAD_SIZE);

    part->head.length = length > 0 ? (size_t)length : 0;
    (void)gzrewind(part->gzip);
}

int log_part_open(const char *path, int flags, struct log_part **opened)
{
    bool is_stdin = text_equal(path, "-");
    CLEANUP(closep)
    int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                      : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | flags);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (S_ISDIR(status.st_mode))
        return -EISDIR;

    struct log_part *part = memory_new(1, sizeof(*part));

    part->path = memory_copy(is_stdin ? "stdin" : path);
    part->fd = TAKE_FD(fd);
    part->is_stream = is_stdin || !S_ISREG(status.st_mode);
    log_part_read_head(part);
    if (memcmp(part->head.bytes, GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0)
        begin_gzip(part);
    *opened = part;
    return 0;
}

ssize_t log_part_read(struct log_part *part, char *bytes, size_t size)
{
    ssize_t length = part->gzip ? gzread(part->gzip, bytes, (unsigned)size) : read(part->fd, bytes, size);
    int fault = length < 0 ? Z_ERRNO : Z_OK;
    int cause = errno;

    if (length > 0)
        return length;
    if (part->gzip)
        (void)gzerror(part->gzip, &fault);
    if (fault == Z_OK)
        return 0;
    return fault == Z_ERRNO ? -cause : -EBADMSG;
}

bool log_part_has_head(const struct log_part *part, const struct log_part_head *head)
{
    return head->length && head->length == part->head.length &&
           memcmp(head->bytes, part->head.bytes, head->length) == 0;
}

bool log_part_is_replaced(const struct log_part *part)
{
    struct stat named;
    struct stat own;

    return stat(part->path, &named) == 0 && fstat(part->fd, &own) == 0 &&
           (named.st_ino != own.st_ino || named.st_dev != own.st_dev);
}

bool log_part_rewind_if_cut(struct log_part *part)
{
    struct stat status;

    return !part->gzip && fstat(part->fd, &status) == 0 && status.st_size < lseek(part->fd, 0, SEEK_CUR) &&
           lseek(part->fd, 0, SEEK_SET) == 0;
}
