#include "daemon/kubernetes/stop_events.h"

#include "audit/record.h"
#include "base/clock.h"
#include "protocol/fields.h"

enum {
    MOST_FOR_POD = 10, /* Events for one pod within POD_WINDOW_MS */
    POD_WINDOW_MS = 60000,
    MOST_UNANSWERED = 32,
    ANSWER_TIMEOUT_MS = 60000,
    LONGEST_MESSAGE = 1000,
};

struct stop_event {
    struct stop_events *events;
    TAILQ_ENTRY(stop_event) link;
    struct http_transfer *transfer;
    struct buffer answer;
    struct event *timeout;
};

static cJSON *describe(const struct pod_name *pod, const char *node, const char *message)
{
    CLEANUP(freep) char *field = memory_format("spec.containers{%s}", pod->container);
    CLEANUP(freep) char *text = text_copy_fitting(message, LONGEST_MESSAGE);
    cJSON *event = cJSON_CreateObject();
    cJSON *object = cJSON_AddObjectToObject(event, "involvedObject");
    cJSON *source = cJSON_AddObjectToObject(event, "source");
    char now[RECORD_TIME_SIZE];

    record_format_time(clock_wall(), now);
    fields_add_text(cJSON_AddObjectToObject(event, "metadata"), "generateName", "forkfence-");
    fields_add_text(object, "apiVersion", "v1");
    fields_add_text(object, "kind", "Pod");
    fields_add_text(object, "namespace", pod->namespace);
    fields_add_text(object, "name", pod->name);
    fields_add_text(object, "uid", pod->uid);
    if (*pod->container)
        fields_add_text(object, "fieldPath", field);
    fields_add_text(source, "component", "forkfence");
    fields_add_text(source, "host", node);
    fields_add_text(event, "type", "Warning");
    fields_add_text(event, "reason", "CallStopped");
    fields_add_text(event, "message", text);
    fields_add_text(event, "firstTimestamp", now);
    fields_add_text(event, "lastTimestamp", now);
    fields_add_integer(event, "count", 1);
    return event;
}

static void stop_event_free(struct stop_event *event)
{
    TAILQ_REMOVE(&event->events->unanswered, event, link);
    event->events->count--;
    http_transfer_free(event->transfer);
    buffer_release(&event->answer);
    event_free(event->timeout);
    free(event);
}

static void report(struct stop_events *events, const char *cause)
{
    if (!text_equal(events->fault.text, cause))
        log_error(0, "a stop is in the audit log, but has no Event on its pod: %s", cause);
    error_set(&events->fault, 0, "%s", cause);
}

static void on_response(void *context)
{
    struct stop_event *event = context;
    const struct http_response *response = http_transfer_response(event->transfer);
    struct error error;

    api_read(event->transfer, &event->answer);
    if (!response->ended)
        return;
    if (api_has_failed(response, &event->answer, &error))
        report(event->events, error.text);
    else
        event->events->fault = (struct error){0};
    stop_event_free(event);
}

static void give_up(struct stop_event *event)
{
    report(event->events, "the API server does not answer");
    stop_event_free(event);
}

DEFINE_CALLBACK(on_timeout, give_up)

void stop_events_send(struct stop_events *events, struct pod *pod, const struct session *session,
                      const char *message)
{
    if (!pod->events_sent || clock_monotonic() - pod->events_since >= POD_WINDOW_MS) {
        pod->events_since = clock_monotonic();
        pod->events_sent = 0;
    }
    if (pod->events_sent == MOST_FOR_POD)
        return;
    if (events->count == MOST_UNANSWERED) {
        report(events, "the API server is behind");
        return;
    }

    CLEANUP(cJSON_Deletep) cJSON *description = describe(session->pod, events->node, message);
    CLEANUP(freep) char *body = fields_print(description);
    CLEANUP(freep) char *path = memory_format("/api/v1/namespaces/%s/events", pod->name.namespace);
    struct stop_event *event = memory_new(1, sizeof(*event));

    event->events = events;
    event->transfer = api_request(events->api, path, "application/json", body, on_response, event);
    event->timeout = daemon_timer(session->daemon, on_timeout, event);
    evtimer_add(event->timeout, CLOCK_DELAY(ANSWER_TIMEOUT_MS));
    TAILQ_INSERT_TAIL(&events->unanswered, event, link);
    events->count++;
    pod->events_sent++;
}

void stop_events_init(struct stop_events *events, struct api *api, const char *node)
{
    *events = (struct stop_events){.api = api, .node = node};
    TAILQ_INIT(&events->unanswered);
}

void stop_events_release(struct stop_events *events)
{
    TAILQ_FOREACH_SAFE(event, &events->unanswered, link)
        stop_event_free(event);
}
