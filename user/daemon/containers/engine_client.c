#include "daemon/containers/engine_client.h"

#include <errno.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io/worker.h"
#include "daemon/containers/container.h"

enum {
    REPLY_TIMEOUT_MS = 15000,
};

struct engine_request {
    struct event_base *base;
    struct engine_access access;
    char *text;
    engine_handler *done; /* NULL once cancelled */
    void *context;
    int fd;                 /* or a negative errno */
    struct event *readable; /* NULL while the worker has it */
};

static void engine_request_free(struct engine_request *request)
{
    event_release(request->readable);
    closep(&request->fd);
    free(request->text);
    free(request);
}

static void finish_request(struct engine_request *request, int status)
{
    engine_handler *done = request->done;
    void *context = request->context;

    engine_request_free(request);
    if (done)
        done(context, status);
}

static int connect_to_engine(const struct engine_access *access)
{
    CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 ||
        connect(fd, (const struct sockaddr *)(const void *)access->address, access->address_length) < 0)
        return -errno;
    return TAKE_FD(fd);
}

/* This makes the system calls itself, because the C library's functions would change the ids of every thread.
 * The real and saved ids stay, so that the user cannot signal this thread. */
static int connect_as_user(const struct engine_access *access)
{
    int count = getgroups(0, NULL);
    CLEANUP(freep) gid_t *groups = memory_new((size_t)count + 1, sizeof(gid_t));
    cap_t capabilities = cap_get_proc();
    uid_t uid = geteuid();
    gid_t gid = getegid();
    int r;

    count = getgroups(count, groups);
    if (syscall(SYS_setgroups, access->group_count, access->groups) < 0 ||
        syscall(SYS_setresgid, -1, access->gid, -1) < 0 || syscall(SYS_setresuid, -1, access->uid, -1) < 0)
        r = -errno;
    else
        r = connect_to_engine(access);
    (void)syscall(SYS_setresuid, -1, uid, -1);
    (void)syscall(SYS_setresgid, -1, gid, -1);
    (void)syscall(SYS_setgroups, count, groups);
    (void)cap_set_proc(capabilities);
    cap_free(capabilities);
    return r;
}

/* This runs in the worker, since looking up a path can block. */
static void send_request(void *task)
{
    struct engine_request *request = task;
    CLEANUP(closep)
    int fd = request->access.uid == geteuid() ? connect_to_engine(&request->access)
                                              : connect_as_user(&request->access);

    request->fd =
        fd >= 0 && send(fd, request->text, strlen(request->text), MSG_NOSIGNAL) < 0 ? -errno : TAKE_FD(fd);
}

/* Only the status matters, and it is in the first bytes that come. */
static void on_readable(evutil_socket_t fd, short what, void *context)
{
    char start[sizeof("HTTP/1.1 200")] = "";
    int status = -EPROTO;

    if (what & EV_TIMEOUT)
        status = -ETIMEDOUT;
    else if (recv(fd, start, sizeof(start) - 1, 0) == sizeof(start) - 1 && strncmp(start, "HTTP/", 5) == 0)
        status = (int)strtol(start + strlen("HTTP/1.1"), NULL, 10);
    finish_request(context, status);
}

static void on_sent(void *task, bool abandoned)
{
    struct engine_request *request = task;

    if (abandoned)
        request->done = NULL;
    if (!request->done || request->fd < 0) {
        finish_request(request, request->fd);
        return;
    }
    request->readable = event_new(request->base, request->fd, EV_READ, on_readable, request);
    if (!request->readable || event_add(request->readable, CLOCK_DELAY(REPLY_TIMEOUT_MS)) < 0)
        finish_request(request, -ENOMEM);
}

struct engine_request *engine_send(struct daemon *daemon, const struct engine_access *access,
                                   const char *target, const char *body, engine_handler *done, void *context)
{
    struct engine_request *request = memory_new(1, sizeof(*request));

    *request = (struct engine_request){
        .base = daemon->base,
        .access = *access,
        .text = memory_format("%s HTTP/1.0\r\nHost: localhost\r\nContent-Type: application/json\r\n"
                              "Content-Length: %zu\r\n\r\n%s",
                              target, strlen(body), body),
        .done = done,
        .context = context,
        .fd = -1,
    };
    if (!containers_of(daemon)->engine_worker)
        containers_of(daemon)->engine_worker = worker_new(daemon->base);
    worker_submit(containers_of(daemon)->engine_worker, send_request, on_sent, request);
    return request;
}

void engine_cancel(struct engine_request *request)
{
    if (request && request->readable)
        engine_request_free(request);
    else if (request)
        request->done = NULL;
}
