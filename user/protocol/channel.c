#include "protocol/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/buffer.h"
#include "base/callback.h"
#include "base/io/close_async.h"

enum {
    READ_SIZE = 16 << 10,
    KEPT_CAPACITY = 64 << 10,
    MOST_FDS = 253, /* in one message: the kernel would close any that do not fit, on this thread */
    MAX_UNSENT = 16 << 20,
};

struct channel {
    int fd;
    struct event *readable;
    struct event *writable;
    const struct channel_handlers *handlers;
    void *context;
    struct buffer input; /* the start of a line */
    struct buffer output;
    int received_fd;
    int unsent_fd; /* goes with the next bytes */
    int failure;
    bool paused;
    bool dispatching;
    bool freed; /* by a handler */
};

union fd_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MOST_FDS * sizeof(int))];
};

static void throttle(struct channel *channel, bool paused)
{
    if (paused && !channel->paused)
        event_del(channel->readable);
    else if (!paused && channel->paused)
        event_add(channel->readable, NULL);
    channel->paused = paused;
}

static void fail(struct channel *channel, int error)
{
    throttle(channel, false);
    if (!channel->failure)
        channel->failure = error;
    buffer_release(&channel->output);
    event_del(channel->writable);
    event_active(channel->readable, EV_READ, 0);
}

static void flush(struct channel *channel)
{
    struct iovec bytes = {channel->output.data, channel->output.length};
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
    union fd_space space;

    if (channel->unsent_fd >= 0) {
        memset(space.bytes, 0, CMSG_SPACE(sizeof(int)));
        space.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(space.bytes + CMSG_LEN(0), &channel->unsent_fd, sizeof(int));
        message.msg_control = space.bytes;
        message.msg_controllen = CMSG_SPACE(sizeof(int));
    }

    ssize_t sent = sendmsg(channel->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);

    if (sent < 0 && errno != EAGAIN && errno != EINTR) {
        fail(channel, -errno);
        return;
    }
    if (sent > 0) {
        closep(&channel->unsent_fd);
        channel->unsent_fd = -1;
        buffer_drop(&channel->output, (size_t)sent);
    }
    if (channel->handlers->throttles)
        throttle(channel, channel->output.length > KEPT_CAPACITY);
    if (channel->output.length)
        event_add(channel->writable, NULL);
    else if (channel->output.capacity > KEPT_CAPACITY)
        buffer_release(&channel->output);
}

DEFINE_CALLBACK(on_writable, flush)

bool channel_is_idle(const struct channel *channel)
{
    return !channel->output.length;
}

/* For a line that has just been added to the output. Returns whether the caller has to start a write. */
static bool accept_line(struct channel *channel, bool was_idle)
{
    if (channel->output.length > MAX_UNSENT)
        fail(channel, -ENOBUFS);
    else if (!was_idle && channel->handlers->throttles)
        throttle(channel, channel->output.length > KEPT_CAPACITY);
    return was_idle && !channel->failure;
}

static bool enqueue_message(struct channel *channel, const struct control_message *message)
{
    bool was_idle = channel_is_idle(channel);

    if (channel->failure)
        return false;
    control_message_encode(message, &channel->output);
    return accept_line(channel, was_idle);
}

static bool enqueue_line(struct channel *channel, const char *line)
{
    bool was_idle = channel_is_idle(channel);

    if (channel->failure)
        return false;
    buffer_add_text(&channel->output, line);
    buffer_add_text(&channel->output, "\n");
    return accept_line(channel, was_idle);
}

static void attach_fd(struct channel *channel, int fd)
{
    closep(&channel->unsent_fd);
    channel->unsent_fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    if (channel->unsent_fd < 0)
        fail(channel, -errno);
}

void channel_send(struct channel *channel, const struct control_message *message)
{
    if (enqueue_message(channel, message))
        flush(channel);
}

void channel_send_soon(struct channel *channel, const struct control_message *message)
{
    if (enqueue_message(channel, message))
        event_active(channel->writable, EV_WRITE, 0);
}

void channel_send_fd(struct channel *channel, const struct control_message *message, int fd)
{
    attach_fd(channel, fd);
    channel_send(channel, message);
}

void channel_send_line(struct channel *channel, const char *line)
{
    if (enqueue_line(channel, line))
        flush(channel);
}

int channel_take_fd(struct channel *channel)
{
    return TAKE_FD(channel->received_fd);
}

static void keep_last_fd(struct channel *channel, struct msghdr *message)
{
    const struct cmsghdr *header = CMSG_FIRSTHDR(message);

    if (message->msg_flags & MSG_CTRUNC) {
        close_async(channel->received_fd);
        channel->received_fd = -EMFILE;
    }
    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
        return;
    for (size_t at = CMSG_LEN(0); at + sizeof(int) <= header->cmsg_len; at += sizeof(int)) {
        close_async(channel->received_fd);
        memcpy(&channel->received_fd, (const char *)header + at, sizeof(int));
    }
}

static int dispatch_line(struct channel *channel, const char *line, size_t length)
{
    CLEANUP(control_storage_release) struct control_storage storage = {0};
    struct control_message message;
    struct error error;
    int r = control_message_decode(line, length, channel->handlers->receives, &storage, &message, &error);

    if (r == -EBADMSG)
        return r;
    channel->handlers->message(channel->context, &message, r < 0 ? &error : NULL);
    return 0;
}

static int dispatch(struct channel *channel, const char *bytes, size_t length)
{
    while (length && !channel->freed) {
        const char *end = memchr(bytes, '\n', length);
        size_t part = end ? (size_t)(end - bytes) + 1 : length;
        int r = 0;

        if (channel->input.length + part > CHANNEL_MAX_MESSAGE)
            return -EMSGSIZE;
        if (end && !channel->input.length) {
            r = dispatch_line(channel, bytes, part);
        } else {
            buffer_add(&channel->input, bytes, part);
            if (end) {
                r = dispatch_line(channel, channel->input.data, channel->input.length);
                buffer_release(&channel->input);
            }
        }
        if (r < 0)
            return r;
        bytes += part;
        length -= part;
    }
    return 0;
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct channel *channel = context;
    char chunk[READ_SIZE];
    struct iovec bytes = {chunk, sizeof(chunk)};
    union fd_space space;
    struct msghdr message = {.msg_iov = &bytes,
                             .msg_iovlen = 1,
                             .msg_control = space.bytes,
                             .msg_controllen = sizeof(space.bytes)};
    ssize_t got = recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    int r = got < 0 ? -errno : 0;
    bool over = got <= 0;

    (void)what;
    if (r == -EAGAIN || r == -EINTR) {
        if (!channel->failure)
            return;
        r = channel->failure;
    }
    channel->dispatching = true;
    if (got > 0) {
        /* What the peer said before it hung up is read even after a write has failed. */
        keep_last_fd(channel, &message);
        r = dispatch(channel, chunk, (size_t)got);
        if (r == 0 && channel->failure != -EPIPE && channel->failure != -ECONNRESET)
            r = channel->failure;
        over = r < 0;
    }
    if (over && !channel->freed) {
        channel->failure = r < 0 ? r : -EPIPE;
        event_del(channel->readable);
        event_del(channel->writable);
        channel->handlers->closed(channel->context, r == -ECONNRESET || r == -EPIPE ? 0 : r);
    }
    channel->dispatching = false;
    if (channel->freed)
        channel_free(channel);
}

struct channel *channel_new(struct event_base *base, int fd, const struct channel_handlers *handlers,
                            void *context)
{
    struct channel *channel = memory_new(1, sizeof(*channel));

    *channel = (struct channel){
        .fd = fd,
        .readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, channel),
        .writable = event_new(base, fd, EV_WRITE, on_writable, channel),
        .handlers = handlers,
        .context = context,
        .received_fd = -1,
        .unsent_fd = -1,
    };
    if (!channel->readable || !channel->writable || event_add(channel->readable, NULL) < 0)
        memory_exhausted();
    return channel;
}

/* What is unread may carry descriptors, which would be closed with it. */
static void close_socket(int fd)
{
    int unread = 0;

    (void)shutdown(fd, SHUT_RDWR);
    if (ioctl(fd, FIONREAD, &unread) == 0 && unread > 0)
        close_async(fd);
    else
        close(fd);
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    channel->freed = true;
    if (channel->dispatching)
        return;
    event_free(channel->readable);
    event_free(channel->writable);
    close_socket(channel->fd);
    close_async(channel->received_fd);
    closep(&channel->unsent_fd);
    buffer_release(&channel->input);
    buffer_release(&channel->output);
    free(channel);
}
