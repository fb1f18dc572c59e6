#include "base/proc/mounts.h"

#include <sys/sysmacros.h>

#include "base/text.h"

enum {
    MAX_MOUNTINFO_BYTES = 16 << 20,
    FIELD_ID = 0,
    FIELD_DEVICE = 2,
    FIELD_ROOT = 3,
    FIELD_POINT = 4,
};

int mounts_read(pid_t pid, struct buffer *out)
{
    CLEANUP(freep)
    char *path = pid ? memory_format("/proc/%d/mountinfo", pid) : memory_copy("/proc/self/mountinfo");

    return buffer_read_file(out, path, MAX_MOUNTINFO_BYTES);
}

/* The kernel writes a space in a mount's path as \040. */
static char *unescape(char *path)
{
    char *to = path;

    for (const char *at = path; *at; at++) {
        if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
            *to++ = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
            at += 3;
        } else {
            *to++ = *at;
        }
    }
    *to = '\0';
    return path;
}

static bool parse(char *line, struct mount_entry *mount)
{
    char *tail = strstr(line, " - ");
    char *fields[FIELD_POINT + 1];
    char *colon;

    if (!tail)
        return false;
    *tail = '\0';
    tail += strlen(" - ");
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        fields[i] = strsep(&line, " ");
    mount->type = strsep(&tail, " ");
    (void)strsep(&tail, " ");
    if (!tail || !fields[FIELD_POINT])
        return false;

    unsigned long major = strtoul(fields[FIELD_DEVICE], &colon, 10);

    mount->id = strtoull(fields[FIELD_ID], NULL, 10);
    mount->device = makedev(major, *colon ? strtoul(colon + 1, NULL, 10) : 0);
    mount->options = tail;
    mount->root = unescape(fields[FIELD_ROOT]);
    mount->point = unescape(fields[FIELD_POINT]);
    return true;
}

bool mounts_next(char **text, struct mount_entry *mount)
{
    for (char *line; (line = strsep(text, "\n"));) {
        if (parse(line, mount))
            return true;
    }
    return false;
}

bool mounts_locate(pid_t pid, dev_t device, const char *path, struct buffer *out)
{
    CLEANUP(buffer_release) struct buffer table = {0};
    const char *point = NULL;
    size_t shortest = SIZE_MAX;
    struct mount_entry mount;

    (void)mounts_read(pid, &table);
    /* A mount of the whole file system is preferred to a bind mount of a part. */
    for (char *rest = table.data; mounts_next(&rest, &mount);) {
        size_t length = text_equal(mount.root, "/") ? 0 : strlen(mount.root);

        if (mount.device == device && length < shortest && strncmp(path, mount.root, length) == 0 &&
            (path[length] == '/' || !path[length])) {
            point = text_equal(mount.point, "/") ? "" : mount.point;
            shortest = length;
        }
    }
    if (point)
        buffer_add_format(out, "%s%s", point, path + shortest);
    return point;
}
