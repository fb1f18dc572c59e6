#include "transport/agent/hook_server.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/io/fd_passing.h"
#include "base/io/line_reader.h"
#include "base/io/writer.h"
#include "base/list.h"
#include "base/proc/procfs.h"
#include "base/text.h"
#include "protocol/address.h"
#include "transport/agent/announced.h"

enum {
    MOST_HOOKS = 256, /* at once; any more wait to be accepted */
    ACCEPT_PAUSE_MS = 100,
};

/* One run of `forkfence hook`. */
struct hook {
    TAILQ_ENTRY(hook) link;
    struct hook_server *server;
    int fd;
    pid_t pid;
    struct line_reader reader;
    struct writer writer;
    enum {
        HOOK_READING,
        HOOK_WAITING,
        HOOK_ANSWERED
    } state;
    char *line; /* which `request` points into */
    const struct profile *profile;
    struct hook_request request;
    struct announced *announced; /* or NULL */
    struct told_list told;       /* what its answer is about to tell the agent */
};

struct hook_server {
    struct gate_session *session;
    const struct profile *profile;
    struct table other_profiles; /* by name */
    void (*tell)(void *context, const char *text);
    void *context;
    bool has_complained;

    int fd;
    bool is_from_daemon;      /* `fd` passes sockets, and is no listener */
    struct event *acceptable; /* NULL until there is `fd` */
    struct event *wake;
    TAILQ_HEAD(, hook) hooks;
    size_t hook_count;
    struct announcements announcements;
};

static void leave_call(struct hook *hook, bool is_over)
{
    struct announced *announced = TAKE(hook->announced);

    if (announced && !--announced->hooks && is_over)
        announced_free(announced);
}

static void hook_free(struct hook *hook)
{
    /* If the agent has stopped waiting for a decision, nobody is to be asked for one any more. */
    leave_call(hook, true);
    TAILQ_REMOVE(&hook->server->hooks, hook, link);
    hook->server->hook_count--;
    hook_request_release(&hook->request);
    line_reader_release(&hook->reader);
    writer_close(&hook->writer);
    close(hook->fd);
    free(hook->line);
    free(hook);
}

/* With a NULL or empty `text`, the hook prints nothing. A hook whose answer lacks the final line break denies
 * its call. */
static void answer(struct hook *hook, const char *kind, const char *text)
{
    CLEANUP(freep)
    char *printed = text && *text ? hook_answer(hook->profile, &hook->request, kind, text) : NULL;

    if (printed)
        writer_write(&hook->writer, printed, strlen(printed));
    writer_write(&hook->writer, "\n", 1);
    told_list_report(&hook->told, printed && hook->writer.fd >= 0 && writer_is_idle(&hook->writer));
    hook->state = HOOK_ANSWERED;
}

static int find_profile(struct hook_server *server, const char *name, const struct profile **found,
                        struct error *error)
{
    struct profile *profile = table_get(&server->other_profiles, name, strlen(name));
    bool is_own =
        server->profile && text_equal(server->profile->name, name) && !text_equal(name, PROFILE_SHELL);

    *found = is_own ? server->profile : profile;
    if (*found)
        return 0;
    if (strchr(name, '/'))
        return error_set(
            error, -EINVAL,
            "give it the name of the profile, which is that of its file up to the first dot, and not a path");

    int r = profile_load(name, &profile, error);

    if (r == 0)
        table_put(&server->other_profiles, name, strlen(name), profile);
    *found = profile;
    return r;
}

/* A line is the name of a profile, a space, and the agent's JSON. */
static int read_request(struct hook *hook, const struct frame *frame, struct error *error)
{
    if (frame->oversized)
        return error_set(error, -E2BIG, "its input is longer than %d MiB", FRAMER_MAX_LINE >> 20);
    hook->line = memory_copy_n(frame->bytes, frame->length);

    size_t name_length = strcspn(hook->line, " \n");
    CLEANUP(freep) char *name = memory_copy_n(hook->line, name_length);

    return find_profile(hook->server, name, &hook->profile, error)
               ?: hook_request_read(hook->profile, hook->line + name_length, frame->length - name_length,
                                    &hook->request, error);
}

static void tell(const struct hook_server *server, char *text)
{
    server->tell(server->context, text);
    free(text);
}

static void begin(struct hook *hook, const struct frame *frame)
{
    struct hook_server *server = hook->server;
    struct announcements *all = &server->announcements;
    const struct hook_request *request = &hook->request;
    struct error error;
    int r = read_request(hook, frame, &error);

    hook->state = HOOK_WAITING;
    if (r < 0 && !server->has_complained)
        tell(server,
             memory_format("forkfence: a hook %s: %s",
                           r == -E2BIG ? "has denied its call" : "was ignored, so no rule judged its call",
                           error.text));
    server->has_complained |= r < 0;
    /* The model chooses how large and how deep its input is, and must not get past a rule that way. */
    if (r == -E2BIG) {
        hook->state = HOOK_ANSWERED;
        return;
    }
    if (request->phase == HOOK_UNKNOWN || server->session->state != GATE_SESSION_OPEN) {
        answer(hook, "deny",
               request->phase == HOOK_BEFORE ? "forkfence: refused the call: the session is ending." : NULL);
        return;
    }
    if (request->phase == HOOK_PROMPT) {
        announcements_give_up(all);
        return;
    }
    hook->announced = request->phase == HOOK_BEFORE ? announced_begin(all, hook->profile, request)
                                                    : announced_find(all, request);
    if (!hook->announced)
        return;
    hook->announced->hooks++;
    if (request->phase != HOOK_BEFORE)
        announced_end(hook->announced, request->phase == HOOK_AFTER ? "ok" : "error");
    else if (hook->announced->call->state == CALL_HELD && hook->announced->hooks == 1 &&
             !server->is_from_daemon)
        tell(server,
             memory_format(
                 "forkfence: %s waits for approval; `forkfence approvals` in another terminal lists it",
                 hook->announced->call->tool));
}

static void answer_before(struct hook *hook)
{
    const struct gate_call *call = hook->announced ? hook->announced->call : NULL;

    if (call && (gate_call_is_waiting(call) || call->state == CALL_ADMITTING))
        return;

    const char *denial = call ? announced_denial(hook->announced) : NULL;

    if (denial)
        told_list_add_call(&hook->told, call);
    answer(hook, "deny", denial);
    leave_call(hook, false);
}

/* An MCP server inherits the agent's $SHELL, and the model does not read what that prints for a server. The
 * agent itself has the gate's own output. */
static bool is_shell_of_another(const struct hook *hook)
{
    struct procfs_stat stat;

    if (!text_equal(hook->profile->name, PROFILE_SHELL) || procfs_stat(hook->pid, &stat) < 0)
        return false;

    int64_t output = procfs_fd_inode(stat.parent, STDOUT_FILENO);

    return output >= 0 && output != procfs_fd_inode(getpid(), STDOUT_FILENO) &&
           stat.parent != hook->server->session->child.pid;
}

static enum note_reach reach_of(const struct hook *hook)
{
    if (hook->request.phase == HOOK_PROMPT)
        return NOTES_ALL;
    return is_shell_of_another(hook) ? NOTES_OWN : NOTES_UNRESERVED;
}

static void answer_after(struct hook *hook)
{
    struct hook_server *server = hook->server;
    CLEANUP(buffer_release) struct buffer notes = {0};

    /* Every note about the call comes before the daemon's answer to its end. */
    if (hook->announced && hook->announced->call->state == CALL_ENDING)
        return;

    int64_t wait_ms = hook->request.phase == HOOK_ENDED
                          ? 0
                          : announcements_take_notes(&server->announcements, hook->announced, reach_of(hook),
                                                     &notes, &hook->told);

    if (wait_ms) {
        evtimer_add(server->wake, CLOCK_DELAY(wait_ms));
        return;
    }
    answer(hook, "note", notes.data);
    leave_call(hook, true);
    /* Another hook may have been waiting to see whether this one would come. */
    event_active(server->wake, EV_TIMEOUT, 0);
}

static void step(struct hook *hook)
{
    struct frame frame;

    if (hook->state == HOOK_READING && line_reader_next(&hook->reader, &frame))
        begin(hook, &frame);
    /* A hook sends nothing more, so this only watches for it to hang up. */
    while (hook->state == HOOK_WAITING && line_reader_next(&hook->reader, &frame))
        ;
    if (hook->state == HOOK_WAITING && !line_reader_is_done(&hook->reader))
        (hook->request.phase == HOOK_BEFORE ? answer_before : answer_after)(hook);
    if (hook->state == HOOK_ANSWERED ? writer_is_idle(&hook->writer) : line_reader_is_done(&hook->reader))
        hook_free(hook);
}

static void step_all(struct hook_server *server)
{
    TAILQ_FOREACH_SAFE(hook, &server->hooks, link)
        step(hook);
    if (server->acceptable && server->hook_count < MOST_HOOKS)
        event_add(server->acceptable, NULL);
}

/* The process at the other end, or 0 if it is not inside the fence. Any process can connect to an abstract
 * address, but the daemon has checked each hook that it passes. */
static pid_t find_peer(const struct hook_server *server, int fd)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
                   (server->is_from_daemon || procfs_descends_from(peer.pid, getpid()))
               ? peer.pid
               : 0;
}

/* Returns the next hook's socket, or a negative errno. */
static int take_socket(const struct hook_server *server)
{
    if (server->is_from_daemon)
        return fd_passing_receive(server->fd);

    int fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    return fd < 0 ? -errno : fd;
}

static void accept_one(struct hook_server *server)
{
    struct event_base *base = server->session->base;
    CLEANUP(closep) int fd = take_socket(server);

    /* The socket stays readable while descriptors are short, and the loop would spin. */
    if (fd < 0 && fd != -EAGAIN) {
        event_del(server->acceptable);
        evtimer_add(server->wake, CLOCK_DELAY(ACCEPT_PAUSE_MS));
    }

    pid_t pid = fd < 0 ? 0 : find_peer(server, fd);

    if (!pid)
        return;

    struct hook *hook = memory_new(1, sizeof(*hook));

    hook->server = server;
    hook->fd = TAKE_FD(fd);
    hook->pid = pid;
    line_reader_init(&hook->reader, base, hook->fd);
    (void)writer_init(&hook->writer, base, hook->fd);
    hook->reader.wake = hook->writer.wake = server->wake;
    TAILQ_INSERT_TAIL(&server->hooks, hook, link);
    if (++server->hook_count == MOST_HOOKS)
        event_del(server->acceptable);
    step(hook);
}

DEFINE_CALLBACK(on_wake, step_all)
DEFINE_CALLBACK(on_acceptable, accept_one)

struct hook_server *hook_server_new(struct gate_session *session, const struct profile *profile,
                                    void (*tell_person)(void *context, const char *text), void *context)
{
    struct hook_server *server = memory_new(1, sizeof(*server));

    *server = (struct hook_server){
        .session = session,
        .profile = profile,
        .tell = tell_person,
        .context = context,
        .fd = -1,
        .wake = timer_new(session->base, on_wake, server),
    };
    TAILQ_INIT(&server->hooks);
    announcements_init(&server->announcements, &session->calls, server->wake);
    return server;
}

static void take_hooks(struct hook_server *server, int fd)
{
    server->fd = fd;
    server->acceptable = event_new(server->session->base, fd, EV_READ | EV_PERSIST, on_acceptable, server);
    event_add(server->acceptable, NULL);
}

int hook_server_listen(struct hook_server *server, struct error *error)
{
    CLEANUP(freep) char *address = address_of_hooks(getpid());
    int fd = address_listen(address);

    if (fd < 0)
        return error_set(error, fd, "cannot listen for the agent's hooks at %s: %s", address, strerror(-fd));
    take_hooks(server, fd);
    return 0;
}

void hook_server_take_from_daemon(struct hook_server *server, int socket)
{
    server->is_from_daemon = true;
    take_hooks(server, socket);
}

static void free_profile(void *profile)
{
    profile_free(profile);
}

void hook_server_free(struct hook_server *server)
{
    if (!server)
        return;
    TAILQ_FOREACH_SAFE(hook, &server->hooks, link)
        hook_free(hook);
    announcements_release(&server->announcements);
    table_release(&server->other_profiles, free_profile);
    event_release(server->acceptable);
    event_free(server->wake);
    closep(&server->fd);
    free(server);
}

void hook_server_add_note(struct hook_server *server, int64_t number, const char *text)
{
    announcements_add_note(&server->announcements, number, text);
}
