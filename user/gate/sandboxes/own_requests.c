#include "gate/sandboxes/own_requests.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/text.h"
#include "mcp/id.h"
#include "mcp/json_lenient.h"

#define META "io.modelcontextprotocol/"

enum {
    LONGEST_VERSION = 64,
};

void own_requests_init(struct own_requests *own_requests, struct route *route)
{
    uint64_t random;

    if (getrandom(&random, sizeof(random), 0) != sizeof(random))
        random = (uint64_t)clock_wall();
    *own_requests = (struct own_requests){.route = route};
    (void)snprintf(own_requests->prefix, sizeof(own_requests->prefix), "\"forkfence-%016" PRIx64 "-", random);
}

void own_requests_release(struct own_requests *own_requests)
{
    free(own_requests->meta);
    free(own_requests->task_meta);
    buffer_release(&own_requests->discovery);
}

static char *format_meta(struct json version, const char *capabilities)
{
    return memory_format("\"_meta\":{\"" META "protocolVersion\":%.*s,\"" META "clientCapabilities\":{%s},"
                         "\"" META "clientInfo\":{\"name\":\"forkfence\",\"version\":\"" FORKFENCE_VERSION
                         "\"}},",
                         (int)version.length, version.start, capabilities);
}

/* A destroy declares no capability, so that the server answers it with neither a task nor a request. */
static void set_version(struct own_requests *own_requests, struct json version)
{
    free(own_requests->meta);
    free(own_requests->task_meta);
    own_requests->meta = format_meta(version, "");
    own_requests->task_meta = format_meta(version, "\"extensions\":{\"" META "tasks\":{}}");
}

void own_requests_hear_client(struct own_requests *own_requests, struct json message)
{
    struct json method = lenient_member(message, "method");
    struct json id = lenient_member(message, "id");
    struct json version =
        lenient_member(lenient_member(lenient_member(message, "params"), "_meta"), META "protocolVersion");
    bool modern = lenient_opens(version, '"') && version.length <= LONGEST_VERSION;

    if (lenient_string_is(method, "initialize")) {
        own_requests->state = OWN_REQUESTS_NOT_YET;
        buffer_release(&own_requests->discovery);
    } else if (lenient_string_is(method, "server/discover")) {
        buffer_release(&own_requests->discovery);
        if (modern && id_key(id, &own_requests->discovery) == 0)
            set_version(own_requests, version);
    } else if (modern) {
        own_requests->state = OWN_REQUESTS_MODERN;
        set_version(own_requests, version);
    } else if (lenient_string_is(method, "notifications/initialized") ||
               lenient_string_is(method, "tools/call")) {
        own_requests->state = OWN_REQUESTS_LEGACY;
    }
}

/* A client that negotiates falls back to the legacy handshake if this fails. */
void own_requests_hear_reply(struct own_requests *own_requests, const struct reply *reply)
{
    if (!own_requests_key_is(&own_requests->discovery, reply->id))
        return;
    buffer_release(&own_requests->discovery);
    if (own_requests->state == OWN_REQUESTS_NOT_YET &&
        lenient_member(reply->result, "supportedVersions").length)
        own_requests->state = OWN_REQUESTS_MODERN;
}

void own_requests_ask(struct own_requests *own_requests, const char *method, const char *members,
                      struct buffer *key)
{
    const char *meta = text_equal(method, "tools/call") ? own_requests->meta : own_requests->task_meta;
    CLEANUP(freep) char *id = memory_format("%s%" PRIu64 "\"", own_requests->prefix, ++own_requests->last);
    CLEANUP(freep)
    char *line = memory_format("{\"jsonrpc\":\"2.0\",\"id\":%s,\"method\":\"%s\",\"params\":{%s%s}}\n", id,
                               method, own_requests->state == OWN_REQUESTS_MODERN ? meta : "", members);

    (void)id_key((struct json){id, strlen(id)}, key);
    own_requests->route->to_server(own_requests->route, line, strlen(line), true);
}

bool own_requests_owns(const struct own_requests *own_requests, struct json id)
{
    return id.length > strlen(own_requests->prefix) &&
           memcmp(id.start, own_requests->prefix, strlen(own_requests->prefix)) == 0;
}

bool own_requests_key_is(const struct buffer *key, struct json id)
{
    CLEANUP(buffer_release) struct buffer other = {0};

    return key->length && id.length && id_key(id, &other) == 0 && other.length == key->length &&
           memcmp(other.data, key->data, key->length) == 0;
}
