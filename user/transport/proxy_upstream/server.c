#include "transport/proxy_upstream/server.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/proc/pidfd.h"
#include "base/text.h"
#include "gate/session/shared_loop.h"

enum {
    START_INTERVAL = 25,
    START_TIMEOUT_MS = 10000, /* for a command to listen, before clients are served and told that it does not */
    SEEK_INTERVAL = 200,
    SLOWEST_SEEK = 10000,
    CHECK_INTERVAL = 1000,
};

void station_wake(struct station *station)
{
    event_active(station->wake, EV_TIMEOUT, 0);
}

static void wake_after(struct station *station, int64_t delay)
{
    evtimer_add(station->wake, CLOCK_DELAY(delay));
}

static void set_fault(struct station *station, const char *text)
{
    if (!text_equal(station->fault.text, text) && station->options->kind == STATION_AUTO)
        log_notice("%s; requests are refused meanwhile", text);
    error_set(&station->fault, 0, "%s", text);
}

static void begin_ending(struct station *station, const char *cause)
{
    if (station->state == STATION_ENDING)
        return;
    station->state = STATION_ENDING;
    set_fault(station, cause);
    pool_flush(station->pool);
    station_wake(station);
}

const char *station_fault(struct station *station)
{
    if (station->state == STATION_READY && station->options->kind == STATION_AUTO &&
        !port_is_held(&station->port, &station->holder))
        begin_ending(station, "the server no longer listens");
    return station->state == STATION_READY ? NULL : station->fault.text;
}

static const char *guard(void *station)
{
    return station_fault(station);
}

static void on_server_exit(evutil_socket_t fd, short what, void *station)
{
    (void)fd, (void)what;
    begin_ending(station, "the server has exited");
}

static bool has_no_party(void *station)
{
    return !((struct station *)station)->parties;
}

static void open_guest(struct station *station)
{
    station->state = STATION_OPENING;
    guest_open(&station->guest, station->home, &station->settings, station->wake);
    station->guest.take_leave = has_no_party;
    station->guest.leave_context = station;
}

static int hold_process(struct station *station, pid_t pid, struct error *error)
{
    CLEANUP(closep) int pidfd = pidfd_from_pid(pid);

    if (pidfd < 0)
        return error_set(error, pidfd, "there is no process %d here (%s)", pid, strerror(-pidfd));
    if (procfs_pidfd_pid(pidfd) != pid)
        return error_set(error, -ESRCH, "/proc belongs to another pid namespace: mount this one's");
    if (!procfs_argv_read(&station->argv, pid) ||
        (station->options->kind == STATION_AUTO && !port_is_held(&station->port, &station->holder)))
        return error_set(error, -ESRCH, "process %d has exited, or is part of the kernel", pid);
    station->holder.pid = pid;
    station->settings.command = station->argv.words;
    station->pidfd = TAKE_FD(pidfd);
    station->exit = event_new(station->home->base, station->pidfd, EV_READ, on_server_exit, station);
    event_add(station->exit, NULL);
    return 0;
}

static void seek_later(struct station *station)
{
    wake_after(station, station->delay);
    station->delay = MIN(MAX(2 * station->delay, SEEK_INTERVAL), SLOWEST_SEEK);
}

static void seek(struct station *station)
{
    struct port_sockets sockets;
    struct error error;

    port_list(&station->port, &sockets);
    if (!sockets.count) {
        error_set(&error, 0, "no server listens on %s", station->options->destination->authority);
        set_fault(station, error.text);
        station->delay = 0;
        wake_after(station, SEEK_INTERVAL);
    } else if (port_find_holder(&station->port, &sockets, &station->holder, &error) < 0 ||
               hold_process(station, station->holder.pid, &error) < 0) {
        /* The socket of a server that is exiting outlasts its descriptors for a moment. */
        if (!*station->fault.text || station->delay > 2 * SEEK_INTERVAL)
            set_fault(station, error.text);
        seek_later(station);
    } else {
        error_set(&station->fault, 0, "the server is not fenced yet");
        open_guest(station);
    }
}

static void join(struct station *station)
{
    station->state = STATION_JOINING;
    if (station->options->kind == STATION_REMOTE) {
        guest_start_remote(&station->guest);
    } else if (station->options->kind == STATION_COMMAND) {
        CLEANUP(closep) int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

        guest_start(&station->guest, nothing, -1);
    } else {
        guest_seize(&station->guest, station->pidfd);
    }
}

static bool is_delivered(void *pool)
{
    return !pool_is_dialling(pool);
}

static void on_ready(void *context, int64_t number, const cJSON *answer)
{
    struct station *station = context;
    pid_t server = station->holder.pid ?: station->guest.child.pid;

    (void)number;
    if (station->state != STATION_ASKING)
        return;
    if (!answer) {
        session_fail(&station->guest, "the daemon does not answer, so the session cannot start");
        return;
    }
    station->state = STATION_READY;
    station->delay = 0;
    if (server)
        pacer_watch(&station->guest.calls, server, is_delivered, station->pool);
    if (station->holder.pid)
        log_notice("fenced process %d, the server at %s", server, station->options->destination->name);
    station_wake(station);
}

static bool is_listened_on(const struct station *station)
{
    struct port_sockets sockets;

    port_list(&station->port, &sockets);
    return sockets.count;
}

/* Until the daemon hears `ready`, what the command starts is taken for the server. */
static void await_listening(struct station *station)
{
    station->state = STATION_STARTING;
    if (station->options->kind == STATION_COMMAND && !is_listened_on(station)) {
        error_set(&station->fault, 0, "the server does not listen on %s yet",
                  station->options->destination->authority);
        wake_after(station, START_INTERVAL);
        return;
    }
    station->state = STATION_ASKING;
    link_ask(station->guest.calls.link, fields_new("ready"), on_ready, station);
}

static void end_guest(struct station *station)
{
    station->state = STATION_OVER;
    if (station->exit)
        event_free(TAKE(station->exit));
    (void)session_end(&station->guest);
    closep(&station->pidfd);
    station->pidfd = -1;
}

static void pursue_ending(struct station *station)
{
    station->evict(station->owner);
    session_close(&station->guest);
    if (station->parties || station->guest.state != SESSION_CLOSED)
        return;
    end_guest(station);
    if (station->options->kind == STATION_AUTO) {
        station->state = STATION_SEEKING;
        event_del(station->wake);
        seek_later(station);
    } else if (station->guest.failed) {
        station->home->failed = true;
        session_close(station->home);
    } else {
        session_fail(station->home, "%s", station->fault.text);
    }
}

static void notice_end(struct station *station)
{
    const struct session *guest = &station->guest;
    int status = guest->child.status;
    struct error cause;

    if (guest->failed) {
        begin_ending(station, guest->failure.text);
    } else if (guest->child.exited) {
        error_set(&cause, 0,
                  WIFEXITED(status) ? "the server has exited with status %d"
                                    : "the server was killed by signal %d",
                  WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
        begin_ending(station, cause.text);
    }
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    struct station *station = context;

    (void)fd, (void)what;
    if (station->state != STATION_SEEKING && station->state != STATION_OVER)
        notice_end(station);
    if (station->state == STATION_SEEKING)
        seek(station);
    else if (station->state == STATION_OPENING && station->guest.opened)
        join(station);
    else if ((station->state == STATION_JOINING && station->guest.started) ||
             station->state == STATION_STARTING)
        await_listening(station);
    else if (station->state == STATION_READY && station->options->kind == STATION_AUTO &&
             !station_fault(station))
        wake_after(station, CHECK_INTERVAL);
    else if (station->state == STATION_ENDING)
        pursue_ending(station);
}

static int begin(struct station *station, struct error *error)
{
    const struct station_options *options = station->options;
    int r = options->kind == STATION_REMOTE ? 0 : port_open(&station->port, options->destination, error);

    if (r == 0 && options->kind == STATION_PID)
        r = hold_process(station, options->pid, error);
    if (r == 0 && options->kind == STATION_COMMAND && is_listened_on(station))
        r = error_set(
            error, -EADDRINUSE,
            "another process already listens on %s, and would get the calls; stop it, or use --pid auto",
            options->destination->authority);
    if (r == 0 && options->kind == STATION_AUTO) {
        station->state = STATION_SEEKING;
        seek(station);
    } else if (r == 0) {
        open_guest(station);
    }
    return r;
}

bool station_open(struct station *station, const struct station_options *options, struct session *home)
{
    int64_t deadline = clock_monotonic() + START_TIMEOUT_MS;
    struct error error;

    station->options = options;
    station->home = home;
    station->state = STATION_OVER;
    station->settings = *home->options;
    station->settings.home = false;
    station->pidfd = -1;
    station->pool = pool_new(home->base, options->destination);
    station->wake = evtimer_new(home->base, on_wake, station);
    pool_guard(station->pool, guard, station);
    if (begin(station, &error) < 0)
        session_fail(home, "%s", error.text);
    while (!home->leaving && station->state != STATION_READY && station->state != STATION_SEEKING &&
           (station->state != STATION_STARTING || clock_monotonic() < deadline))
        session_step(home);
    if (!home->leaving && station->state == STATION_STARTING)
        log_notice("%s; requests are refused until it does", station->fault.text);
    return !home->leaving;
}

void station_release(struct station *station)
{
    if (station->state != STATION_SEEKING && station->state != STATION_OVER)
        end_guest(station);
    event_free(station->wake);
    pool_free(station->pool);
    port_release(&station->port);
    procfs_argv_release(&station->argv);
}
