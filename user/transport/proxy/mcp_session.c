#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "transport/proxy/backend.h"

struct expired_seat {
    const struct grant *grant;
    const char *cause;
};

static void on_idle(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    seat_expire(context, "idle", "the session has ended because it was idle (--idle-timeout)");
}

void seat_init(struct seat *seat, struct proxy *proxy, struct visit *visit, struct party *party, bool shared,
               void (*end)(struct seat *seat))
{
    *seat = (struct seat){
        .proxy = proxy,
        .grant = visit->grant,
        .party = party,
        .number = ++proxy->last_seat_number,
        .end = end,
        .last_used = clock_monotonic(),
        .idle_timer = evtimer_new(proxy->home.base, on_idle, seat),
    };
    TAILQ_INIT(&seat->visits);
    TAILQ_INIT(&seat->waiting);
    TAILQ_INSERT_TAIL(&proxy->seats, seat, entry);
    proxy->seat_count++;
    if (shared && seat->grant->seat_was_evicted)
        party_add_note(party,
                       "forkfence: your previous session was idle, and was ended to make room for another "
                       "(--max-sessions). What its calls started may no longer be running.");
    if (shared) {
        seat->grant->seat = seat;
        seat->grant->seat_was_evicted = false;
    }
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
    TAILQ_INSERT_TAIL(&seat->visits, visit, entry);
    exchange_set_group(visit->exchange, seat->number);
    evtimer_del(seat->idle_timer);
}

void seat_leave(struct visit *visit)
{
    struct seat *seat = TAKE(visit->seat);

    if (visit->awaited)
        TAILQ_REMOVE(&visit->awaited->waiting, visit, entry);
    visit->awaited = NULL;
    if (!seat)
        return;
    TAILQ_REMOVE(&seat->visits, visit, entry);
    if (seat->ending)
        return;
    /* A client that nobody uses still opens its stream again whenever that breaks. */
    if (!visit->lasting) {
        seat->last_used = clock_monotonic();
        TAILQ_REMOVE(&seat->proxy->seats, seat, entry);
        TAILQ_INSERT_TAIL(&seat->proxy->seats, seat, entry);
    }
    if (TAILQ_EMPTY(&seat->visits))
        evtimer_add(seat->idle_timer, CLOCK_DELAY(seat->proxy->options->idle_timeout));
}

bool seat_is_backed_up(const struct seat *seat)
{
    return http_server_is_backed_up(seat->proxy->server, seat->number);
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

void seat_expire(struct seat *seat, const char *reason, const char *cause)
{
    seat->party->end_reason = reason;
    seat->end_cause = cause;
    if (seat->id)
        *(struct expired_seat *)lru_cache_put(&seat->proxy->end_causes, seat->id, sizeof(struct expired_seat)) =
            (struct expired_seat){seat->grant, cause};
    seat_end(seat);
}

const char *seat_recall_cause(struct proxy *proxy, const struct grant *grant, const char *id)
{
    const struct expired_seat *expired = lru_cache_get(&proxy->end_causes, id);

    return expired && expired->grant == grant ? expired->cause : NULL;
}

void seat_release(struct seat *seat)
{
    struct proxy *proxy = seat->proxy;

    seat_hide(seat);
    while (!TAILQ_EMPTY(&seat->visits))
        seat_leave(TAILQ_FIRST(&seat->visits));
    TAILQ_REMOVE(&proxy->seats, seat, entry);
    proxy->seat_count--;
    event_free(seat->idle_timer);
    free(seat->id);
    free(seat->version);
    TAILQ_FOREACH_SAFE(visit, &seat->waiting, entry) {
        seat_leave(visit);
        visit->exchange->changed = NULL;
        proxy->backend->serve(proxy->backend, visit);
    }
}
