/* One file of an audit log, plain or compressed, open for reading. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

enum {
    PART_HEAD_SIZE = 512,
};

/* How a file begins. That holds a time and ids, so it tells the file under any name, compressed or not. */
struct part_head {
    size_t length;
    char bytes[PART_HEAD_SIZE];
};

struct part {
    char *path;
    int fd;
    struct gzFile_s *gzip; /* NULL if it is plain */
    bool is_stream;
    struct part_head head;
};

/* `flags` are added to those of open(). "-" is stdin. */
int part_open(const char *path, int flags, struct part **opened);
void part_free(struct part *part);

/* The number of bytes, 0 at the end, -EBADMSG where compressed data is damaged, or another negative errno. */
ssize_t part_read(struct part *part, char *bytes, size_t size);
/* For a file that may have grown. */
void part_read_head(struct part *part);
bool part_has_head(const struct part *part, const struct part_head *head);
/* Whether its path names another file by now. */
bool part_is_replaced(const struct part *part);
/* Returns whether it was cut shorter than what has been read, and is now read from its start. */
bool part_rewind_if_cut(struct part *part);
