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

void voice_init(struct voice *voice, struct route *route)
{
    uint64_t random;

    if (getrandom(&random, sizeof(random), 0) != sizeof(random))
        random = (uint64_t)clock_wall();
    *voice = (struct voice){.route = route};
    (void)snprintf(voice->prefix, sizeof(voice->prefix), "\"forkfence-%016" PRIx64 "-", random);
}

void voice_release(struct voice *voice)
{
    free(voice->meta);
    free(voice->task_meta);
    buffer_release(&voice->discovery);
}

static char *format_meta(struct json version, const char *capabilities)
{
    return memory_format("\"_meta\":{\"" META "protocolVersion\":%.*s,\"" META "clientCapabilities\":{%s},"
                         "\"" META "clientInfo\":{\"name\":\"forkfence\",\"version\":\"" FORKFENCE_VERSION
                         "\"}},",
                         (int)version.length, version.start, capabilities);
}

/* A destroy declares no capability, so that the server answers it with neither a task nor a question. */
static void set_version(struct voice *voice, struct json version)
{
    free(voice->meta);
    free(voice->task_meta);
    voice->meta = format_meta(version, "");
    voice->task_meta = format_meta(version, "\"extensions\":{\"" META "tasks\":{}}");
}

void voice_hear_client(struct voice *voice, struct json message)
{
    struct json method = lenient_member(message, "method");
    struct json id = lenient_member(message, "id");
    struct json version =
        lenient_member(lenient_member(lenient_member(message, "params"), "_meta"), META "protocolVersion");
    bool modern = lenient_opens(version, '"') && version.length <= LONGEST_VERSION;

    if (lenient_string_is(method, "initialize")) {
        voice->state = VOICE_MUTE;
        buffer_release(&voice->discovery);
    } else if (lenient_string_is(method, "server/discover")) {
        buffer_release(&voice->discovery);
        if (modern && id_key(id, &voice->discovery) == 0)
            set_version(voice, version);
    } else if (modern) {
        voice->state = VOICE_MODERN;
        set_version(voice, version);
    } else if (lenient_string_is(method, "notifications/initialized") || lenient_string_is(method, "tools/call")) {
        voice->state = VOICE_LEGACY;
    }
}

/* A client that negotiates falls back to the legacy handshake if this fails. */
void voice_hear_reply(struct voice *voice, const struct reply *reply)
{
    if (!voice_key_is(&voice->discovery, reply->id))
        return;
    buffer_release(&voice->discovery);
    if (voice->state == VOICE_MUTE && lenient_member(reply->result, "supportedVersions").length)
        voice->state = VOICE_MODERN;
}

void voice_ask(struct voice *voice, const char *method, const char *members, struct buffer *key)
{
    const char *meta = text_equal(method, "tools/call") ? voice->meta : voice->task_meta;
    CLEANUP(freep) char *id = memory_format("%s%" PRIu64 "\"", voice->prefix, ++voice->last);
    CLEANUP(freep)
    char *line = memory_format("{\"jsonrpc\":\"2.0\",\"id\":%s,\"method\":\"%s\",\"params\":{%s%s}}\n", id,
                               method, voice->state == VOICE_MODERN ? meta : "", members);

    (void)id_key((struct json){id, strlen(id)}, key);
    voice->route->to_server(voice->route, line, strlen(line), true);
}

bool voice_owns(const struct voice *voice, struct json id)
{
    return id.length > strlen(voice->prefix) && memcmp(id.start, voice->prefix, strlen(voice->prefix)) == 0;
}

bool voice_key_is(const struct buffer *key, struct json id)
{
    CLEANUP(buffer_release) struct buffer other = {0};

    return key->length && id.length && id_key(id, &other) == 0 && other.length == key->length &&
           memcmp(other.data, key->data, key->length) == 0;
}
