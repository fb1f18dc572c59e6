#include "gate/sandboxes/own_requests.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "mcp/envelope.h"
#include "mcp/id.h"
#include "mcp/json_lenient.h"
#include "sandbox/destroy_call.h"

#define META "io.modelcontextprotocol/"

enum {
    LONGEST_VERSION = 64,
};

void own_requests_init(struct own_requests *own, struct route *route)
{
    uint64_t random;

    if (getrandom(&random, sizeof(random), 0) != sizeof(random))
        random = (uint64_t)clock_wall();
    *own = (struct own_requests){.route = route};
    (void)snprintf(own->prefix, sizeof(own->prefix), "\"forkfence-%016" PRIx64 "-", random);
}

void own_requests_release(struct own_requests *own)
{
    free(own->meta);
    free(own->task_meta);
    buffer_release(&own->discovery);
}

static char *format_meta(struct json version, const char *capabilities)
{
    return memory_format("\"_meta\":{\"" META "protocolVersion\":%.*s,\"" META "clientCapabilities\":{%s},"
                         "\"" META "clientInfo\":{\"name\":\"forkfence\",\"version\":\"" FORKFENCE_VERSION
                         "\"}},",
                         (int)version.length, version.start, capabilities);
}

/* A destroy declares no capability, so that the server answers it with neither a task nor a request. */
static void set_version(struct own_requests *own, struct json version)
{
    free(own->meta);
    free(own->task_meta);
    own->meta = format_meta(version, "");
    own->task_meta = format_meta(version, "\"extensions\":{\"" META "tasks\":{}}");
}

void own_requests_see_client(struct own_requests *own, struct json message)
{
    struct json method = lenient_member(message, "method");
    struct json id = lenient_member(message, "id");
    struct json version =
        lenient_member(lenient_member(lenient_member(message, "params"), "_meta"), META "protocolVersion");
    bool modern = lenient_opens(version, '"') && version.length <= LONGEST_VERSION;

    if (lenient_string_is(method, "initialize")) {
        own->state = OWN_REQUESTS_NOT_YET;
        buffer_release(&own->discovery);
    } else if (lenient_string_is(method, "server/discover")) {
        buffer_release(&own->discovery);
        if (modern && id_key(id, &own->discovery) == 0)
            set_version(own, version);
    } else if (modern) {
        own->state = OWN_REQUESTS_MODERN;
        set_version(own, version);
    } else if (lenient_string_is(method, "notifications/initialized") ||
               lenient_string_is(method, "tools/call")) {
        own->state = OWN_REQUESTS_LEGACY;
    }
}

/* A client that negotiates falls back to the legacy handshake if this fails. */
void own_requests_see_reply(struct own_requests *own, const struct reply *reply)
{
    if (!own_requests_key_is(&own->discovery, reply->id))
        return;
    buffer_release(&own->discovery);
    if (own->state == OWN_REQUESTS_NOT_YET && lenient_member(reply->result, "supportedVersions").length)
        own->state = OWN_REQUESTS_MODERN;
}

/* Returns the id as JSON text, and appends its key. */
static char *take_id(struct own_requests *own, struct buffer *key)
{
    char *id = memory_format("%s%" PRIu64 "\"", own->prefix, ++own->last);

    (void)id_key((struct json){id, strlen(id)}, key);
    return id;
}

void own_requests_destroy(struct own_requests *own, const char *params, struct buffer *key)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    CLEANUP(freep) char *id = take_id(own, key);

    destroy_call_add_request(&line, (struct json){id, strlen(id)},
                             own->state == OWN_REQUESTS_MODERN ? own->meta : NULL, params);
    own->route->to_server(own->route, line.data, line.length, true);
}

void own_requests_ask_task(struct own_requests *own, const char *method, const char *task_id,
                           struct buffer *key)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    CLEANUP(freep) char *id = take_id(own, key);
    CLEANUP(freep)
    char *params =
        memory_format("{%s\"taskId\":%s}", own->state == OWN_REQUESTS_MODERN ? own->task_meta : "", task_id);

    envelope_add_request(&line, (struct json){id, strlen(id)}, method, params);
    buffer_add_text(&line, "\n");
    own->route->to_server(own->route, line.data, line.length, true);
}

bool own_requests_owns(const struct own_requests *own, struct json id)
{
    return id.length > strlen(own->prefix) && memcmp(id.start, own->prefix, strlen(own->prefix)) == 0;
}

bool own_requests_key_is(const struct buffer *key, struct json id)
{
    CLEANUP(buffer_release) struct buffer other = {0};

    return key->length && id.length && id_key(id, &other) == 0 && other.length == key->length &&
           memcmp(other.data, key->data, key->length) == 0;
}
