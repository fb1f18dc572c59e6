#include "daemon/kubernetes/watch.h"

#include <sys/param.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/text.h"
#include "protocol/fields.h"

#define METADATA_ONLY "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

enum {
    SHORTEST_WATCH_S = 300,     /* the server ends a watch after one to two times this */
    OVERDUE_TIMEOUT_MS = 60000, /* for a watch that it fails to end */
    FIRST_PAUSE_MS = 500,
    LONGEST_PAUSE_MS = 16000,
    LONGEST_EVENT = 32 << 20,
    STATUS_GONE = 410, /* the server no longer has the changes since the version that was asked for */
};

struct watch {
    struct api *api;
    char *path;
    const char *loss;
    const struct watch_handlers *handlers;
    void *context;

    struct http_transfer *transfer; /* NULL during a pause */
    struct event *timer;            /* ends the pause, or the transfer */
    struct buffer unread;
    char *version;    /* from which the next watch goes on; NULL until a listing is complete */
    bool is_accepted; /* the server has answered the present request with 200 */
    bool is_current;
    int64_t began; /* when that answer came */
    int pause_ms;
    struct error fault; /* as it was last logged */
};

/* From one to two times `least`, so that the nodes of a cluster do not all ask at once. */
static int spread(int least)
{
    return least + (int)arc4random_uniform((uint32_t)least);
}

static void end_request(struct watch *watch, int pause_ms)
{
    http_transfer_free(TAKE(watch->transfer));
    buffer_release(&watch->unread);
    evtimer_add(watch->timer, CLOCK_DELAY(pause_ms));
}

static int next_pause(struct watch *watch)
{
    watch->pause_ms = MIN(2 * watch->pause_ms ?: FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    return spread(watch->pause_ms);
}

static void fail(struct watch *watch, const char *cause)
{
    if (!text_equal(watch->fault.text, cause))
        log_error(0, "%s: %s; trying again", watch->loss, cause);
    error_set(&watch->fault, 0, "%s", cause);
    watch->is_current = false;
    end_request(watch, next_pause(watch));
}

static void succeed(struct watch *watch)
{
    if (*watch->fault.text)
        log_notice("the API server answers again");
    watch->fault = (struct error){0};
    watch->is_current = true;
}

/* The server also answers with 200 when its first event will be an error, so this ends no fault. */
static void accept_watch(struct watch *watch)
{
    watch->is_accepted = true;
    watch->began = clock_monotonic();
    if (!watch->version)
        watch->handlers->listing_begins(watch->context);
}

/* The next watch is a listing. It is no fault that the server has lost its history. */
static void start_over(struct watch *watch, const cJSON *status)
{
    free(TAKE(watch->version));
    if (fields_integer(status, "code", 0) == STATUS_GONE)
        end_request(watch, next_pause(watch));
    else
        fail(watch, fields_text(status, "message") ?: "the answer is not an event of Kubernetes");
}

/* Returns false if the event is an error, which has then ended the request. */
static bool take_event(struct watch *watch, const char *line, size_t length)
{
    CLEANUP(cJSON_Deletep) cJSON *event = cJSON_ParseWithLength(line, length);
    const cJSON *metadata = fields_get(fields_get(event, "object"), "metadata");
    const char *version = fields_text(metadata, "resourceVersion");
    const char *type = fields_text(event, "type") ?: "";
    bool is_bookmark = text_equal(type, "BOOKMARK");

    if (!version || text_equal(type, "ERROR")) {
        start_over(watch, fields_get(event, "object"));
        return false;
    }
    succeed(watch);
    if (text_equal(type, "DELETED"))
        watch->handlers->deleted(watch->context, metadata);
    else if (!is_bookmark)
        watch->handlers->changed(watch->context, metadata);
    /* The objects of a listing are not in the order of their versions. A bookmark comes only after them all.
     */
    if (!watch->version && !is_bookmark)
        return true;
    if (!watch->version)
        watch->handlers->listing_ends(watch->context);
    free(watch->version);
    watch->version = evhttp_uriencode(version, -1, false);
    return true;
}

static bool take_events(struct watch *watch)
{
    const char *line = buffer_text(&watch->unread);

    for (const char *end; (end = strchr(line, '\n')); line = end + 1) {
        if (!take_event(watch, line, (size_t)(end - line)))
            return false;
    }
    buffer_drop(&watch->unread, (size_t)(line - buffer_text(&watch->unread)));
    return true;
}

/* The server has ended the watch in good order. */
static void renew(struct watch *watch)
{
    /* One that ends each watch at once must not be asked again at once, and may not have sent everything. */
    if (clock_monotonic() - watch->began < LONGEST_PAUSE_MS) {
        end_request(watch, next_pause(watch));
        return;
    }
    /* One with no cache sends no bookmarks, so each of its watches is a listing. */
    if (!watch->version)
        watch->handlers->listing_ends(watch->context);
    succeed(watch);
    end_request(watch, 0);
}

static void on_response(void *context)
{
    struct watch *watch = context;
    const struct http_response *response = http_transfer_response(watch->transfer);
    struct error error;

    api_read(watch->transfer, &watch->unread);
    if (response->status == HTTP_OK && !watch->is_accepted)
        accept_watch(watch);
    if (watch->is_accepted && clock_monotonic() - watch->began > LONGEST_PAUSE_MS)
        watch->pause_ms = 0;
    if (watch->is_accepted && !take_events(watch))
        return;
    if (response->status == STATUS_GONE)
        free(TAKE(watch->version));
    if (watch->unread.length > LONGEST_EVENT)
        fail(watch, "the answer is too large");
    else if (response->ended && api_has_failed(response, &watch->unread, &error))
        fail(watch, error.text);
    else if (response->ended)
        renew(watch);
}

static void begin_request(struct watch *watch)
{
    int seconds = spread(SHORTEST_WATCH_S);
    CLEANUP(freep)
    char *path = memory_format("%s&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d&resourceVersion=%s",
                               watch->path, seconds, watch->version ?: "0");

    watch->is_accepted = false;
    watch->transfer = api_request(watch->api, path, METADATA_ONLY, NULL, on_response, watch);
    evtimer_add(watch->timer, CLOCK_DELAY(seconds * 1000 + OVERDUE_TIMEOUT_MS));
}

static void expire(struct watch *watch)
{
    if (watch->transfer)
        fail(watch, "the API server has stopped answering");
    else
        begin_request(watch);
}

DEFINE_CALLBACK(on_timer, expire)

struct watch *watch_new(struct api *api, struct event_base *base, const char *path, const char *loss,
                        const struct watch_handlers *handlers, void *context)
{
    struct watch *watch = memory_new(1, sizeof(*watch));

    *watch = (struct watch){
        .api = api,
        .path = memory_copy(path),
        .loss = loss,
        .handlers = handlers,
        .context = context,
        .timer = timer_new(base, on_timer, watch),
    };
    evtimer_add(watch->timer, CLOCK_DELAY(0));
    return watch;
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    http_transfer_free(watch->transfer);
    event_free(watch->timer);
    buffer_release(&watch->unread);
    free(watch->version);
    free(watch->path);
    free(watch);
}

bool watch_is_current(const struct watch *watch)
{
    return watch->is_current;
}
