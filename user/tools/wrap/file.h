/* Reads a client's config file, and replaces it atomically. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"

struct config_file {
    char *path; /* with symlinks followed */
    struct stat status;
    struct buffer text;
    char *backup; /* the path of the backup, once the file has been replaced */
};

/* Refuses a path that a config could not spell, because it is not UTF-8. */
int config_file_check_path(const char *path, struct error *error);

/* Release `file` either way. */
int config_file_read(const char *path, struct config_file *file, struct error *error);
/* Keeps the file's owner, mode and extended attributes, and saves its old text in a new file beside it. */
int config_file_replace(struct config_file *file, const struct buffer *text, struct error *error);
/* Makes a file that does not exist, and its directories. What root makes in a user's directory is that
 * user's. */
int config_file_create(const char *path, const struct buffer *text, struct error *error);
int config_file_remove(struct config_file *file, bool keeps_backup, struct error *error);
void config_file_release(struct config_file *file);
