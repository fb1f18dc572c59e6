#include "cli/events/otlp/settings.h"

#include <errno.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/events/otlp/attributes.h"

enum {
    RESOURCE_ATTRIBUTES = 1, /* the field's number in opentelemetry/proto/resource/v1/resource.proto */
    DEFAULT_TIMEOUT_MS = 10000,
};

/* Returns what is wrong with the pair, or NULL. */
typedef const char *pair_adder(struct evkeyvalq *pairs, const char *key, const char *value);

/* To OpenTelemetry, a variable that is empty is not set. */
static const char *read_variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static char *trim(char *text)
{
    for (size_t end = strlen(text); end && strchr(" \t", text[end - 1]); end--)
        text[end - 1] = '\0';
    return text + strspn(text, " \t");
}

static const char *add_item(struct evkeyvalq *pairs, char *item, pair_adder *add)
{
    const char *key = trim(strsep(&item, "="));
    size_t length;

    if (!item || !*key)
        return "it is not of the form name=value";

    CLEANUP(freep) char *value = evhttp_uridecode(trim(item), false, &length);

    if (!value)
        memory_exhausted();
    return strlen(value) == length ? add(pairs, key, value) : "its value has a NUL";
}

/* Reads a list such as "a=1,b=two%20words". An error never quotes it, because it may hold a secret. */
static int read_pairs(struct evkeyvalq *pairs, const char *variable, pair_adder *add, struct error *error)
{
    CLEANUP(freep) char *list = memory_copy(read_variable(variable) ?: "");
    char *rest = list;

    for (int number = 1; rest; number++) {
        char *item = trim(strsep(&rest, ","));
        const char *fault = *item ? add_item(pairs, item, add) : NULL;

        if (fault)
            return error_set(error, -EINVAL, "item %d of %s: %s", number, variable, fault);
    }
    return 0;
}

static const char *add_attribute(struct evkeyvalq *attributes, const char *key, const char *value)
{
    return evhttp_add_header(attributes, key, value) < 0 ? "it has a line break" : NULL;
}

/* libevent's own search ignores case. The last of a key counts. */
static const char *find_attribute(const struct evkeyvalq *attributes, const char *key)
{
    const struct evkeyval *attribute;
    const char *value = NULL;

    TAILQ_FOREACH(attribute, attributes, next)
        value = text_equal(attribute->key, key) ? attribute->value : value;
    return value;
}

static int read_resource(struct buffer *resource, struct error *error)
{
    HEADER_LIST(attributes);
    const struct evkeyval *attribute;
    int r = read_pairs(&attributes, "OTEL_RESOURCE_ATTRIBUTES", add_attribute, error);
    const char *service = read_variable("OTEL_SERVICE_NAME") ?: find_attribute(&attributes, "service.name");

    attributes_add_text(resource, RESOURCE_ATTRIBUTES, "service.name", service ?: "forkfence");
    TAILQ_FOREACH(attribute, &attributes, next) {
        if (!text_equal(attribute->key, "service.name") &&
            find_attribute(&attributes, attribute->key) == attribute->value)
            attributes_add_text(resource, RESOURCE_ATTRIBUTES, attribute->key, attribute->value);
    }
    return r;
}

/* The variable for traces replaces the one for all signals. */
static const char *choose_variable(const char *for_traces, const char *for_all)
{
    return read_variable(for_traces) ? for_traces : for_all;
}

static int read_timeout(int64_t *timeout_ms, struct error *error)
{
    const char *variable = choose_variable("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "OTEL_EXPORTER_OTLP_TIMEOUT");
    const char *text = read_variable(variable);
    uint64_t count = DEFAULT_TIMEOUT_MS;

    if (text && (units_parse_count(text, &count) < 0 || !count))
        return error_set(error, -EINVAL, "%s takes a number of milliseconds from 1 up, not \"%s\"", variable,
                         text);
    *timeout_ms = (int64_t)count;
    return 0;
}

int otlp_settings_read(struct otlp_settings *settings, const struct otlp_flags *flags, struct error *error)
{
    static const struct destination_kind collector = {"collector", "--otlp", "http://localhost:4318",
                                                      "/v1/traces"};
    const char *headers = choose_variable("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS");

    *settings = (struct otlp_settings){0};
    TAILQ_INIT(&settings->headers);
    header_list_set(&settings->headers, "Content-Type", "application/x-protobuf");

    int r = destination_open_as(&settings->collector, &collector, flags->url, flags->ca_path,
                                flags->headers_path, error);

    r = r ?: read_pairs(&settings->headers, headers, header_list_add_given, error);
    r = r ?: read_resource(&settings->resource, error);
    return r ?: read_timeout(&settings->timeout_ms, error);
}

void otlp_settings_release(struct otlp_settings *settings)
{
    destination_release(&settings->collector);
    evhttp_clear_headers(&settings->headers);
    buffer_release(&settings->resource);
}
