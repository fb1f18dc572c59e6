/* The proxy's life: it listens, drains, and ends its sessions. */
#include <errno.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "http/server/origin.h"
#include "transport/proxy/backend.h"
#include "transport/proxy/checks.h"
#include "transport/proxy/tokens.h"

enum {
    FLUSH_TIMEOUT_MS = 2000,
    FILES_PER_SESSION = 8,
    FILES_SPARE = 64,
    END_CAUSES_BYTES = 256 << 10,
};

struct life {
    struct proxy proxy;
    struct event *timer;
    bool overdue;
    unsigned stops; /* times that the home has been asked to close */
};

/* A connection may have one to an upstream server beside it. Servers inherit the limit, so it rises no
 * further than it must. */
static void make_room_for_files(const struct proxy_options *options)
{
    rlim_t needed = 2 * options->server.max_connections + HTTP_SERVER_MAX_SURPLUS +
                    FILES_PER_SESSION * options->max_sessions + FILES_SPARE;
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= needed)
        return;
    limit.rlim_cur = MIN(needed, limit.rlim_max);
    if (setrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur < needed)
        log_notice("--max-connections and --max-sessions may need %ju open files, but the limit is %ju",
                   (uintmax_t)needed, (uintmax_t)limit.rlim_cur);
}

/* Before the home gives up sudo's privilege, so that the secrets may be root's and the port a low one. */
static int prepare(struct proxy *proxy, struct error *error)
{
    const struct proxy_options *options = proxy->options;
    int r = origin_check_lists(&options->server, error) ?: grants_load(options, &proxy->grants, error);

    if (r == 0)
        r = http_server_open(&options->server, &proxy->server, error);
    if (r < 0)
        return r;
    if (!http_server_is_loopback(proxy->server) && !options->tokens_path && !options->no_tokens)
        return error_set(
            error, -EINVAL,
            "%s is open to other machines: give --tokens FILE, or --no-tokens to let anyone call",
            options->server.listen);
    make_room_for_files(options);
    return 0;
}

static bool take_leave(void *context)
{
    ((struct life *)context)->stops++;
    return false;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    ((struct life *)context)->overdue = true;
}

static void set_deadline(struct life *life, int64_t timeout_ms)
{
    life->overdue = false;
    evtimer_add(life->timer, CLOCK_DELAY(timeout_ms));
}

static void drain(struct life *life)
{
    struct proxy *proxy = &life->proxy;

    proxy->state = PROXY_DRAINING;
    http_server_wind_down(proxy->server);
    set_deadline(life, proxy->options->drain_timeout);
    while (proxy->working && proxy->home.state == SESSION_OPEN && !life->overdue && life->stops < 2)
        session_step(&proxy->home);
    if (proxy->working)
        log_notice("stopping with %zu of the requests unanswered", proxy->working);
}

static void end_sessions(struct life *life)
{
    struct proxy *proxy = &life->proxy;
    struct seat *seat;

    proxy->state = PROXY_ENDING;
    TAILQ_FOREACH(seat, &proxy->seats, entry)
        seat_end(seat);
    while (proxy->seat_count)
        session_step(&proxy->home);
    proxy->backend->free(proxy->backend);
    proxy->backend = NULL;
    set_deadline(life, FLUSH_TIMEOUT_MS);
    while (!http_server_is_flushed(proxy->server) && !life->overdue)
        session_step(&proxy->home);
}

static void live(struct life *life)
{
    struct proxy *proxy = &life->proxy;
    struct session *home = &proxy->home;

    life->timer = evtimer_new(home->base, on_timer, life);
    home->take_leave = take_leave;
    home->leave_context = life;
    grants_name_default(proxy->grants, home->user);
    http_server_start(proxy->server, home->base, &front_handlers, proxy);
    log_notice("listening on %s" FRONT_PATH, http_server_url(proxy->server));
    while (!home->leaving)
        session_step(home);
    drain(life);
    end_sessions(life);
    home->take_leave = NULL;
    event_free(life->timer);
}

int proxy_run(const struct proxy_options *options, backend_opener *open, void *context)
{
    struct life life = {.proxy = {.options = options, .home_options = options->session}};
    struct proxy *proxy = &life.proxy;
    struct error error;
    bool prepared = prepare(proxy, &error) == 0;

    TAILQ_INIT(&proxy->seats);
    TAILQ_INIT(&proxy->kept.list);
    proxy->end_causes.size = END_CAUSES_BYTES;
    proxy->home_options.home = true;
    if (!prepared)
        log_notice("%s", error.text);
    else if ((proxy->backend = open(proxy, context)))
        live(&life);
    http_server_free(proxy->server);
    if (prepared)
        (void)session_end(&proxy->home);
    table_release(&proxy->seats_by_id, NULL);
    lru_cache_release(&proxy->end_causes);
    grants_free(proxy->grants);
    if (proxy->state == PROXY_SERVING)
        return 2;
    return proxy->home.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
