/* One file of an audit log, plain or compressed, open for reading. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

enum {
    FILE_HEAD_SIZE = 512,
};

/* The first bytes of a file's text. They hold a time and ids, so they identify the file even after it has
 * been renamed or compressed. */
struct file_head {
    size_t length;
    char bytes[FILE_HEAD_SIZE];
};

struct file_reader {
    char *path;
    int fd;
    struct gzFile_s *gzip; /* NULL if it is plain */
    bool is_stream;
    struct file_head head;
    int64_t size; /* of its text, when it was opened */
};

/* `flags` are added to those of open(). "-" is stdin. */
int file_reader_open(const char *path, int flags, struct file_reader **opened);
void file_reader_free(struct file_reader *file);

/* The number of bytes, 0 at the end, -EBADMSG where compressed data is damaged, or another negative errno. */
ssize_t file_reader_read(struct file_reader *file, char *bytes, size_t size);
/* Reads the head again, for a file that may have grown. */
void file_reader_read_head(struct file_reader *file);
bool file_reader_has_head(const struct file_reader *file, const struct file_head *head);
/* Whether its path names another file by now. */
bool file_reader_is_replaced(const struct file_reader *file);
/* If the file has been truncated to less than what was read, rewinds it and returns true. */
bool file_reader_rewind_if_cut(struct file_reader *file);
