#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "proxy/proxy.h"
#include "util/clock.h"

static void on_idle(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    seat_end(context);
}

bool seat_has_room(struct proxy *proxy, struct visit *visit)
{
    if (proxy->state == PROXY_SERVING && proxy->seat_count < proxy->options->max_sessions)
        return true;
    exchange_add_header(visit->exchange, "Retry-After", "1");
    if (proxy->state != PROXY_SERVING)
        visit_refuse(visit, STATUS_UNAVAILABLE, RPC_INTERNAL_ERROR, "the proxy is stopping");
    else
        visit_refuse(visit, STATUS_UNAVAILABLE, RPC_INTERNAL_ERROR,
                     "%zu sessions are open (--max-sessions); end one with DELETE, or try again later",
                     proxy->seat_count);
    return false;
}

void seat_init(struct seat *seat, struct proxy *proxy, struct visit *visit, bool shared,
               void (*end)(struct seat *seat))
{
    *seat = (struct seat){
        .proxy = proxy,
        .grant = visit->grant,
        .end = end,
        .idle_timer = evtimer_new(proxy->home.base, on_idle, seat),
    };
    LIST_INSERT_HEAD(&proxy->seats, seat, entry);
    proxy->seat_count++;
    if (shared)
        seat->grant->seat = seat;
    seat_join(seat, visit);
}

static char *random_id(void)
{
    unsigned long long bits[2];

    while (getrandom(bits, sizeof(bits), 0) != sizeof(bits)) {
        if (errno != EINTR)
            exit(log_error(EXIT_FAILURE, "cannot draw a session's id: %m"));
    }
    return memory_format("%016llx%016llx", bits[0], bits[1]);
}

bool seat_name(struct seat *seat, const char *id)
{
    struct table *table = &seat->proxy->seats_by_id;

    if (id && table_get(table, id, strlen(id)))
        return false;
    seat->id = id ? memory_copy(id) : random_id();
    if (!seat->ending)
        table_put(table, seat->id, strlen(seat->id), seat);
    return true;
}

void seat_join(struct seat *seat, struct visit *visit)
{
    visit->seat = seat;
    LIST_INSERT_HEAD(&seat->visits, visit, entry);
    evtimer_del(seat->idle_timer);
}

void seat_leave(struct visit *visit)
{
    struct seat *seat = TAKE(visit->seat);

    if (!seat)
        return;
    LIST_REMOVE(visit, entry);
    if (LIST_EMPTY(&seat->visits) && !seat->ending)
        evtimer_add(seat->idle_timer, CLOCK_DELAY(seat->proxy->options->idle_timeout));
}

static void seat_hide(struct seat *seat)
{
    if (seat->id && !seat->ending)
        table_remove(&seat->proxy->seats_by_id, seat->id, strlen(seat->id));
    if (seat->grant->seat == seat)
        seat->grant->seat = NULL;
    seat->ending = true;
    evtimer_del(seat->idle_timer);
}

void seat_end(struct seat *seat)
{
    if (seat->ending)
        return;
    seat_hide(seat);
    seat->end(seat);
}

void seat_release(struct seat *seat)
{
    seat_hide(seat);
    while (!LIST_EMPTY(&seat->visits))
        seat_leave(LIST_FIRST(&seat->visits));
    LIST_REMOVE(seat, entry);
    seat->proxy->seat_count--;
    event_free(seat->idle_timer);
    free(seat->id);
}
