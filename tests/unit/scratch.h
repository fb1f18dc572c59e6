/* A directory for one test's files, and what the test writes to stderr. */
#pragma once

#include "unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/buffer.h"

static char scratch[64];
static int scratch_real_stderr;

/* The last four results stay valid. */
static inline const char *scratch_path(const char *name)
{
    static char paths[4][256];
    static unsigned next;
    char *path = paths[next++ % 4];

    (void)snprintf(path, sizeof(paths[0]), "%s/%s", scratch, name);
    return path;
}

static inline bool scratch_has(const char *name)
{
    return access(scratch_path(name), F_OK) == 0;
}

static inline void scratch_write(const char *name, const char *text)
{
    CLEANUP(closep) int fd = open(scratch_path(name), O_WRONLY | O_CREAT | O_TRUNC, 0600);

    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
}

static inline unsigned scratch_mode(const char *name)
{
    struct stat status;

    assert_int_equal(stat(scratch_path(name), &status), 0);
    return status.st_mode & ALLPERMS;
}

/* How often a file holds `part`. */
static inline int scratch_count(const char *name, const char *part)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    int count = 0;

    assert_int_equal(buffer_read_file(&text, scratch_path(name), 1 << 24), 0);
    for (const char *at = buffer_text(&text); (at = strstr(at, part)); at++)
        count++;
    return count;
}

static inline int scratch_begin(void **state)
{
    (void)state;
    (void)snprintf(scratch, sizeof(scratch), "/tmp/forkfence-XXXXXX");
    return mkdtemp(scratch) ? 0 : -1;
}

/* Sends stderr to the file "stderr" until the test ends. */
static inline void scratch_capture_stderr(void)
{
    CLEANUP(closep) int fd = open(scratch_path("stderr"), O_WRONLY | O_CREAT | O_APPEND, 0600);

    scratch_real_stderr = dup(STDERR_FILENO);
    assert_int_equal(dup2(fd, STDERR_FILENO), STDERR_FILENO);
}

static inline int scratch_remove(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static inline int scratch_end(void **state)
{
    (void)state;
    if (scratch_real_stderr) {
        (void)dup2(scratch_real_stderr, STDERR_FILENO);
        close(scratch_real_stderr);
        scratch_real_stderr = 0;
    }
    return nftw(scratch, scratch_remove, 8, FTW_DEPTH | FTW_PHYS);
}

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_begin, scratch_end)
