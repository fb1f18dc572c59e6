/* One file of an audit log, plain or compressed, open for reading. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

enum {
    LOG_PART_HEAD_SIZE = 512,
};

/* How a file begins. That holds a time and ids, so it tells the file under any name, compressed or not. */
struct log_part_head {
    size_t length;
    char bytes[LOG_PART_HEAD_SIZE];
};

struct log_part {
    char *path;
    int fd;
    struct gzFile_s *gzip; /* NULL if it is plain */
    bool is_stream;
    struct log_part_head head;
};

/* `flags` are added to those of open(). "-" is stdin. */
int log_part_open(const char *path, int flags, struct log_part **opened);
void log_part_free(struct log_part *part);

/* The number of bytes, 0 at the end, -EBADMSG where compressed data is damaged, or another negative errno. */
ssize_t log_part_read(struct log_part *part, char *bytes, size_t size);
/* For a file that may have grown. */
void log_part_read_head(struct log_part *part);
bool log_part_has_head(const struct log_part *part, const struct log_part_head *head);
/* Whether its path names another file by now. */
bool log_part_is_replaced(const struct log_part *part);
/* Returns whether it was cut shorter than what has been read, and is now read from its start. */
bool log_part_rewind_if_cut(struct log_part *part);
