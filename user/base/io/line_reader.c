#include "base/io/line_reader.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "base/callback.h"

enum {
    READ_SIZE = 64 << 10,
};

static void reader_read(struct line_reader *reader, size_t size)
{
    ssize_t got = read(reader->fd, framer_reserve(&reader->framer, size), size);

    if (got > 0)
        framer_commit(&reader->framer, (size_t)got);
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        framer_end(&reader->framer);
}

static void read_if_wanted(struct line_reader *reader)
{
    /* The event is removed only when it fires and no line is wanted. That saves two system calls for each
     * line. */
    if (!reader->wanted) {
        event_del(reader->event);
        return;
    }
    reader->wanted = false;
    reader_read(reader, READ_SIZE);
    if (reader->wake)
        event_active(reader->wake, EV_TIMEOUT, 0);
}

DEFINE_CALLBACK(on_readable, read_if_wanted)

void line_reader_init(struct line_reader *reader, struct event_base *base, int fd)
{
    *reader = (struct line_reader){
        .fd = fd,
        .event = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, reader),
        .framer.limit = FRAMER_MAX_LINE,
    };
}

void line_reader_release(struct line_reader *reader)
{
    event_free(reader->event);
    framer_release(&reader->framer);
}

bool line_reader_next(struct line_reader *reader, struct frame *frame)
{
    if (framer_next(&reader->framer, frame))
        return true;
    framer_trim(&reader->framer);
    reader->wanted = !reader->framer.ended;
    if (reader->wanted)
        event_add(reader->event, NULL);
    return false;
}

void line_reader_drain(struct line_reader *reader)
{
    int waiting = 0;

    if (reader->framer.ended)
        return;
    event_del(reader->event);
    if (ioctl(reader->fd, FIONREAD, &waiting) == 0 && waiting > 0)
        reader_read(reader, (size_t)waiting);
    framer_end(&reader->framer);
}

bool line_reader_is_done(const struct line_reader *reader)
{
    const struct framer *framer = &reader->framer;

    return framer->ended && framer->start == framer->buffer.length && !framer->oversized;
}

bool line_reader_is_hung_up(const struct line_reader *reader)
{
    struct pollfd state = {.fd = reader->fd, .events = POLLRDHUP};

    return poll(&state, 1, 0) > 0;
}
