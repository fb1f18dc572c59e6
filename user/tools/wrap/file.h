/* Reads a client's config file, and replaces it atomically. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"

struct config_file {
    char *path; /* with symlinks followed */
    struct stat status;
    struct buffer text;
    char *backup; /* the path of the backup, once the file has been replaced */
};

/* Release `file` either way. */
int config_file_read(const char *path, struct config_file *file, struct error *error);
/* Keeps the file's owner, mode and extended attributes, and saves its old text in a new file beside it. */
int config_file_replace(struct config_file *file, const struct buffer *text, struct error *error);
void config_file_release(struct config_file *file);
