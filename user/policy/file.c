#include "policy/file.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/proc/procfs.h"
#include "base/text.h"

static char *digest_of(const struct buffer *text)
{
    static const uint64_t key[2];

    return memory_format("%016" PRIx64, hash_keyed(key, buffer_text(text), text->length));
}

static char *inode_of(const struct stat *status)
{
    return memory_format("%ju:%ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
}

/* NULL if /proc does not tell. */
static char *own_view(void)
{
    ino_t mounts = procfs_own_namespace("mnt");
    struct stat root;

    if (!mounts || stat("/", &root) < 0)
        return NULL;

    CLEANUP(freep) char *inode = inode_of(&root);

    return memory_format("%ju:%s", (uintmax_t)mounts, inode);
}

/* Such a path names another file in each process, and the descriptor may have been closed and used again. */
static bool names_descriptor(const char *path)
{
    static const char *const prefixes[] = {"/dev/fd/", "/dev/stdin", "/proc/"};

    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

/* Symbolic links stay, because replacing one is a common way to install a new file. */
static char *absolute_path(const char *path)
{
    CLEANUP(freep) char *directory = *path == '/' ? NULL : getcwd(NULL, 0);

    if (!directory)
        return memory_copy(path);
    return memory_format("%s/%s", text_equal(directory, "/") ? "" : directory, path);
}

void policy_version_free(struct policy_version *version)
{
    if (!version)
        return;
    policy_free(version->policy);
    free((char *)version->stamp.path);
    free((char *)version->stamp.digest);
    free((char *)version->stamp.inode);
    free((char *)version->stamp.view);
    free(version);
}

static int load_version(const char *path, struct policy_version **loaded, struct error *error)
{
    CLEANUP(policy_version_freep) struct policy_version *version = memory_new(1, sizeof(*version));
    CLEANUP(buffer_release) struct buffer text = {0};
    struct policy_stamp *stamp = &version->stamp;
    struct stat status;
    bool is_regular = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    int result = policy_load_text(path, &text, &version->policy, error);

    if (result < 0)
        return result;
    stamp->path = absolute_path(path);
    if (is_regular && *stamp->path == '/' && !names_descriptor(stamp->path)) {
        stamp->digest = digest_of(&text);
        stamp->inode = inode_of(&status);
        stamp->view = own_view();
    }
    *loaded = TAKE(version);
    return 0;
}

int policy_file_open(const char *path, struct policy_file **file, struct error *error)
{
    struct policy_version *version = NULL;
    int result = path ? load_version(path, &version, error) : 0;

    if (result < 0)
        return result;
    if (!version) {
        version = memory_new(1, sizeof(*version));
        version->policy = policy_new();
    }
    *file = memory_new(1, sizeof(**file));
    (*file)->latest = version;
    return 0;
}

void policy_file_free(struct policy_file *file)
{
    while (file && file->latest) {
        struct policy_version *version = file->latest;

        file->latest = version->older;
        policy_version_free(version);
    }
    free(file);
}

int policy_file_read(const struct policy_file *file, struct policy_version **version, struct error *error)
{
    const char *path = file->latest->stamp.path;
    struct stat status;

    assert(file->latest->stamp.digest);
    /* Opening a FIFO would block the gate. */
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, -EINVAL, "%s: cannot read the policy: it is not a regular file", path);

    CLEANUP(policy_version_freep) struct policy_version *loaded = NULL;
    int result = load_version(path, &loaded, error);

    if (result < 0)
        return result;
    if (!loaded->stamp.digest)
        return error_set(error, -EAGAIN, "%s: the file was replaced while it was read; try again", path);
    *version = TAKE(loaded);
    return 0;
}

const struct policy_version *policy_file_add(struct policy_file *file, struct policy_version *version)
{
    const struct policy_stamp *latest = &file->latest->stamp;

    if (text_equal(version->stamp.digest, latest->digest) &&
        text_equal(version->stamp.inode, latest->inode)) {
        policy_version_free(version);
    } else {
        version->older = file->latest;
        file->latest = version;
    }
    return file->latest;
}

enum policy_change policy_stamp_compare(const struct policy_stamp *stamp)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    struct stat status;

    if (!stamp->path || !stamp->digest || stat(stamp->path, &status) < 0 || !S_ISREG(status.st_mode))
        return POLICY_CHANGE_UNKNOWN;

    CLEANUP(freep) char *inode = inode_of(&status);
    CLEANUP(freep) char *view = own_view();
    bool same_inode = stamp->inode && text_equal(inode, stamp->inode);
    bool same_view = view && stamp->view && text_equal(view, stamp->view);

    if ((!same_inode && !same_view) || buffer_read_file(&text, stamp->path, POLICY_MAX_SIZE) < 0)
        return POLICY_CHANGE_UNKNOWN;

    CLEANUP(freep) char *digest = digest_of(&text);

    return text_equal(digest, stamp->digest) ? POLICY_UNCHANGED : POLICY_CHANGED;
}
