/* The control socket. A line's first byte picks one of three connections, and a line of that byte alone hangs
 * up. */
#include "fuzz.h"
#include "rig.h"

enum {
    CONNECTIONS = 3,
};

static void read_answers(int fd)
{
    char ignored[16 << 10];

    while (read(fd, ignored, sizeof(ignored)) > 0)
        ;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct event_base *base;
    struct daemon *daemon = rig_open(&base);
    int fds[CONNECTIONS] = {-1, -1, -1};

    for (struct json rest = {(const char *)data, size}; rest.length;) {
        size_t length;
        CLEANUP(freep) char *line = fuzz_cut(&rest, '\n', &length);
        int *fd = &fds[(unsigned char)line[0] % CONNECTIONS];

        if (*fd < 0)
            *fd = rig_connect(daemon);
        if (length <= 1 || write(*fd, line + 1, length - 1) < 0 || write(*fd, "\n", 1) < 0)
            close(TAKE_FD(*fd));
        event_base_loop(base, EVLOOP_NONBLOCK);
        read_answers(*fd);
    }
    for (size_t i = 0; i < CONNECTIONS; i++)
        closep(&fds[i]);
    rig_close(daemon);
    return 0;
}
