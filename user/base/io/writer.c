#include "base/io/writer.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/callback.h"

void writer_close(struct writer *writer)
{
    if (writer->fd < 0)
        return;
    event_free(writer->writable);
    event_free(writer->hang_up);
    buffer_release(&writer->queue);
    close(TAKE_FD(writer->fd));
}

static void writer_wake(const struct writer *writer)
{
    if (writer->wake)
        event_active(writer->wake, EV_TIMEOUT, 0);
}

static void writer_break(struct writer *writer, int error)
{
    writer->error = error;
    writer_close(writer);
    writer_wake(writer);
}

static int writer_poll(const struct writer *writer, short events)
{
    struct pollfd state = {.fd = writer->fd, .events = events};

    return poll(&state, 1, 0) > 0 ? state.revents : 0;
}

static ssize_t write_once(const struct writer *writer, const char *bytes, size_t length)
{
    if (writer->kind == WRITER_SOCKET)
        return send(writer->fd, bytes, length, MSG_DONTWAIT);
    if (writer->kind == WRITER_PLAIN)
        return write(writer->fd, bytes, length);
    return writer_poll(writer, POLLOUT) ? write(writer->fd, bytes, MIN(length, (size_t)PIPE_BUF)) : 0;
}

/* How many bytes were taken. */
static size_t write_some(struct writer *writer, const char *bytes, size_t length)
{
    ssize_t taken = write_once(writer, bytes, length);

    if (taken < 0 && errno != EAGAIN && errno != EINTR)
        writer_break(writer, errno);
    return taken > 0 ? (size_t)taken : 0;
}

static void write_queue(struct writer *writer)
{
    writer->sent +=
        write_some(writer, writer->queue.data + writer->sent, writer->queue.length - writer->sent);
    if (writer->sent < writer->queue.length) {
        event_add(writer->writable, NULL);
        return;
    }
    buffer_release(&writer->queue);
    writer->sent = 0;
    writer_wake(writer);
}

DEFINE_CALLBACK(on_writable, write_queue)

/* A descriptor becomes readable when it loses its reader. A socket with input is readable too, and then only
 * a write can tell whether the reader has gone. */
static void check_hang_up(struct writer *writer)
{
    if (writer_poll(writer, 0) & (POLLERR | POLLHUP))
        writer_break(writer, EPIPE);
}

DEFINE_CALLBACK(on_hang_up, check_hang_up)

/* Opens a pipe or a terminal again, to get an O_NONBLOCK that no other process shares. This may fail for one
 * that belongs to another user. */
static int open_unshared(int fd)
{
    CLEANUP(freep) char *path = memory_format("/proc/self/fd/%d", fd);

    return open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

int writer_init(struct writer *writer, struct event_base *base, int fd)
{
    struct stat status;

    *writer = (struct writer){.fd = -1};
    if (fstat(fd, &status) < 0)
        return -errno;
    if (S_ISSOCK(status.st_mode)) {
        writer->kind = WRITER_SOCKET;
    } else if (S_ISFIFO(status.st_mode) || isatty(fd)) {
        writer->fd = open_unshared(fd);
        writer->kind = writer->fd < 0 ? WRITER_BLOCKING : WRITER_PLAIN;
    }
    if (writer->fd < 0)
        writer->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (writer->fd < 0)
        return -errno;
    writer->writable = event_new(base, writer->fd, EV_WRITE, on_writable, writer);
    writer->hang_up = event_new(base, writer->fd, EV_READ, on_hang_up, writer);
    event_add(writer->hang_up, NULL);
    return 0;
}

void writer_write(struct writer *writer, const char *bytes, size_t length)
{
    size_t taken = 0;

    if (writer->fd >= 0 && writer_is_idle(writer))
        taken = write_some(writer, bytes, length);
    if (writer->fd < 0 || taken == length)
        return;
    buffer_add(&writer->queue, bytes + taken, length - taken);
    event_add(writer->writable, NULL);
}

void writer_adopt(struct writer *writer, struct buffer buffer, size_t length)
{
    assert(length <= buffer.length);
    writer->queue = buffer;
    writer->sent = buffer.length - length;
    event_add(writer->writable, NULL);
}

bool writer_is_read(const struct writer *writer)
{
    int unread = 0;

    return writer_is_idle(writer) && (ioctl(writer->fd, FIONREAD, &unread) < 0 || !unread);
}
