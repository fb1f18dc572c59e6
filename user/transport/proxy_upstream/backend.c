#include "transport/proxy_upstream/backend.h"

#include "gate/session/shared_loop.h"
#include "transport/proxy/tokens.h"
#include "transport/proxy_upstream/forward.h"

enum {
    ROOM = 16, /* in the probe's tables, counted in sessions that have a server of their own */
    SPARE_FETCHES = 64,
};

struct forward {
    struct backend backend; /* first, so that it converts to the whole */
    struct proxy *proxy;
    struct station station;
    struct tenure *tenure; /* NULL with only one grant */
    int64_t last_party;
};

static void on_closed(struct liaison *liaison)
{
    struct berth *berth = liaison->owner;

    if (berth->deletion)
        exchange_reply(berth->deletion, STATUS_OK, NULL, "", 0);
    berth->station->parties--;
    station_wake(berth->station);
    party_release(&berth->party);
    buffer_release(&berth->strays);
    seat_release(&berth->seat);
    free(berth);
}

static void end_berth(struct seat *seat)
{
    struct berth *berth = (struct berth *)seat;
    const char *fault = station_fault(berth->station);

    berth->liaison.unreachable = fault;
    liaison_close(&berth->liaison, fault ?: seat->end_cause ?: "the session ended before the upstream replied", on_closed);
}

static void evict(void *owner)
{
    struct seat *seat;

    TAILQ_FOREACH(seat, &((struct forward *)owner)->proxy->seats, entry) {
        ((struct berth *)seat)->liaison.unreachable = true;
        seat_end(seat);
    }
}

static struct berth *berth_new(struct forward *forward, struct visit *visit)
{
    struct berth *berth = memory_new(1, sizeof(*berth));
    struct station *station = &forward->station;

    berth->station = station;
    berth->tenure = visit->initializes ? NULL : forward->tenure;
    berth->shared = !visit->initializes;
    berth->party = (struct party){
        .calls = &station->guest.calls,
        .policy = visit->grant->policy,
        .number = ++forward->last_party,
        .grant = visit->grant->name,
    };
    station->parties++;
    liaison_init(&berth->liaison, &berth->party, station->pool, berth);
    berth->liaison.stray = carriage_take_stray;
    seat_init(&berth->seat, forward->proxy, visit, &berth->party, berth->shared, end_berth);
    return berth;
}

/* A legacy request outlasts its client's connection, so the listener's bounds do not cover it. Replies and
 * cancellations get further room, because they may end what is in flight. */
static const char *overload(const struct forward *forward, const struct visit *visit)
{
    const struct http_server_options *server = &forward->proxy->options->server;
    const struct load *load = pool_load(forward->station.pool);

    if (load->fetches >= server->max_connections + (visit_asks(visit) ? SPARE_FETCHES : 2 * SPARE_FETCHES))
        return "too many requests are open at the upstream (--max-connections); try again";
    if (load->unsent + visit->exchange->body.length > http_server_room(server))
        return "too many large requests wait for the upstream to read them; try again";
    return NULL;
}

static void serve(struct backend *backend, struct visit *visit)
{
    struct forward *forward = (struct forward *)backend;
    const char *fault = station_fault(&forward->station) ?: overload(forward, visit);
    const char *trespass = tenure_check(forward->tenure, visit);

    if (visit->seat && visit->verb == VISIT_DELETE) {
        ((struct berth *)visit->seat)->deletion = visit->exchange;
        seat_end(visit->seat);
    } else if (!visit->seat && visit->message.kind == MESSAGE_CANCELLATION) {
        /* It names an id that the clients of any grant may be using. */
        exchange_reply(visit->exchange, STATUS_ACCEPTED, NULL, NULL, 0);
    } else if (fault) {
        visit_refuse_for_now(visit, fault);
    } else if (trespass) {
        visit_refuse(visit, STATUS_BAD_REQUEST, RPC_INVALID_PARAMS, "%s", trespass);
    } else if (visit->seat || (!visit->initializes && visit->grant->seat)) {
        if (!visit->seat)
            seat_join(visit->grant->seat, visit);
        carriage_start((struct berth *)visit->seat, visit);
    } else if (seat_has_room(forward->proxy, visit)) {
        carriage_start(berth_new(forward, visit), visit);
    }
}

static const char *fault(struct backend *backend)
{
    struct station *station = &((struct forward *)backend)->station;

    return station_fault(station)
               ?: link_connect(station->guest.calls.link) ? NULL
                                                          : "the daemon cannot be reached";
}

static void forward_free(struct backend *backend)
{
    station_release(&((struct forward *)backend)->station);
    tenure_free(((struct forward *)backend)->tenure);
    free(backend);
}

static void warn_of_grants(const struct proxy *proxy)
{
    const struct grant *grant;

    for (size_t i = 0; (grant = grants_at(proxy->grants, i)); i++) {
        const char *const *helpers = policy_helpers(grant->policy);
        uint32_t given = policy_session_resources(grant->policy).given & ~(1U << RESOURCE_CONCURRENT_CALLS);

        if (grant->policy != proxy->options->session.policy && (given || (helpers && *helpers)))
            log_notice(
                "the grants share one server, so its resources.session and helpers are those of --policy, "
                "not those of the grant %s",
                grant->name);
    }
}

struct backend *forward_open(struct proxy *proxy, void *context)
{
    warn_of_grants(proxy);
    if (!guest_open_home(&proxy->home, &proxy->home_options, ROOM))
        return NULL;

    struct forward *forward = memory_new(1, sizeof(*forward));

    *forward = (struct forward){
        .backend = {serve, fault, forward_free},
        .proxy = proxy,
        .tenure = grants_at(proxy->grants, 1) ? tenure_new() : NULL,
        .station = {.evict = evict, .owner = forward},
    };
    if (station_open(&forward->station, context, &proxy->home))
        return &forward->backend;
    forward_free(&forward->backend);
    return NULL;
}
