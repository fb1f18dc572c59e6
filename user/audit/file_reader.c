#include "audit/file_reader.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/text.h"

#define GZIP_MAGIC "\x1f\x8b"

void file_reader_free(struct file_reader *file)
{
    if (!file)
        return;
    if (file->gzip)
        (void)gzclose(file->gzip);
    else
        closep(&file->fd);
    free(file->path);
    free(file);
}

void file_reader_read_head(struct file_reader *file)
{
    if (file->is_stream || file->gzip)
        return;

    ssize_t length = pread(file->fd, file->head.bytes, FILE_HEAD_SIZE, 0);

    file->head.length = length > 0 ? (size_t)length : 0;
}

static void begin_gzip(struct file_reader *file)
{
    uint32_t trailer;

    /* A compressed file ends with the size of its text. */
    if (pread(file->fd, &trailer, sizeof(trailer), file->size - (int64_t)sizeof(trailer)) == sizeof(trailer))
        file->size = le32toh(trailer);
    file->gzip = gzdopen(file->fd, "rb");
    if (!file->gzip)
        memory_exhausted();

    int length = gzread(file->gzip, file->head.bytes, FILE_HEAD_SIZE);

    file->head.length = length > 0 ? (size_t)length : 0;
    (void)gzrewind(file->gzip);
}

int file_reader_open(const char *path, int flags, struct file_reader **opened)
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

    struct file_reader *file = memory_new(1, sizeof(*file));

    file->path = memory_copy(is_stdin ? "stdin" : path);
    file->fd = TAKE_FD(fd);
    file->is_stream = is_stdin || !S_ISREG(status.st_mode);
    file->size = status.st_size;
    file_reader_read_head(file);
    if (memcmp(file->head.bytes, GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0)
        begin_gzip(file);
    *opened = file;
    return 0;
}

ssize_t file_reader_read(struct file_reader *file, char *bytes, size_t size)
{
    ssize_t length = file->gzip ? gzread(file->gzip, bytes, (unsigned)size) : read(file->fd, bytes, size);
    int fault = length < 0 ? Z_ERRNO : Z_OK;
    int cause = errno;

    if (length > 0)
        return length;
    if (file->gzip)
        (void)gzerror(file->gzip, &fault);
    if (fault == Z_OK)
        return 0;
    return fault == Z_ERRNO ? -cause : -EBADMSG;
}

bool file_reader_has_head(const struct file_reader *file, const struct file_head *head)
{
    return head->length && head->length == file->head.length &&
           memcmp(head->bytes, file->head.bytes, head->length) == 0;
}

bool file_reader_is_replaced(const struct file_reader *file)
{
    struct stat named;
    struct stat own;

    return stat(file->path, &named) == 0 && fstat(file->fd, &own) == 0 &&
           (named.st_ino != own.st_ino || named.st_dev != own.st_dev);
}

bool file_reader_rewind_if_cut(struct file_reader *file)
{
    struct stat status;

    return !file->gzip && fstat(file->fd, &status) == 0 && status.st_size < lseek(file->fd, 0, SEEK_CUR) &&
           lseek(file->fd, 0, SEEK_SET) == 0;
}
