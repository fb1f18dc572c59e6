#include "daemon/kubernetes/pod_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "protocol/address.h"

#define SOCKET_NAME "socket"

enum {
    VOLUME_TIMEOUT_MS = 60000,
};

/* Opens a directory as the node's pid 1 sees it. A mount of the kubelet's directory would instead keep every
 * pod's volumes busy, and show their secrets in the daemon's container. */
static int open_on_node(const char *path)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    CLEANUP(closep) int root = open("/proc/1/root", (int)how.flags);
    int fd = root < 0 ? -1 : (int)syscall(SYS_openat2, root, path, &how, sizeof(how));

    return fd < 0 ? -errno : fd;
}

/* The pod may put anything at that name, but neither unlinkat() nor bind() follows a link there. */
static int listen_in(int directory)
{
    CLEANUP(freep) char *path = memory_format("/proc/self/fd/%d/" SOCKET_NAME, directory);

    (void)unlinkat(directory, SOCKET_NAME, 0);
    return address_listen_for_all(path);
}

static void complain(struct pod_socket *socket, const struct pod_name *pod, const char *path, int code)
{
    if (!socket->has_complained)
        log_error(0,
                  "pod %s/%s is not fenced: its label asks for a sidecar's socket, which cannot be made in "
                  "%s on the node (%s); it needs an emptyDir named " POD_SOCKET_VOLUME
                  ", and the daemon the right --kubelet-dir",
                  pod->namespace, pod->name, path, strerror(-code));
    socket->has_complained = true;
}

void pod_socket_keep_open(struct pod_socket *socket, struct daemon *daemon, const char *kubelet_path,
                          const struct pod_name *pod)
{
    CLEANUP(freep)
    char *path = memory_format("%s/pods/%s/volumes/kubernetes.io~empty-dir/" POD_SOCKET_VOLUME, kubelet_path,
                               pod->uid);
    CLEANUP(closep) int directory = open_on_node(path);
    struct stat status = {0};

    socket->wanted_since = socket->wanted_since ?: clock_monotonic();
    if (directory < 0) {
        /* The volume comes a moment after its pod, and goes a moment before it. */
        if (directory != -ENOENT ||
            (!socket->listener && clock_monotonic() - socket->wanted_since > VOLUME_TIMEOUT_MS))
            complain(socket, pod, path, directory);
        return;
    }
    if (socket->listener && fstatat(directory, SOCKET_NAME, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_dev == socket->device && status.st_ino == socket->inode)
        return;
    pod_socket_close(socket);

    int fd = listen_in(directory);

    if (fd < 0) {
        complain(socket, pod, path, fd);
        return;
    }
    (void)fstatat(directory, SOCKET_NAME, &status, AT_SYMLINK_NOFOLLOW);
    *socket = (struct pod_socket){
        .listener = listener_new_for_pod(daemon, fd, pod), .device = status.st_dev, .inode = status.st_ino};
}

void pod_socket_close(struct pod_socket *socket)
{
    listener_free(TAKE(socket->listener));
}
