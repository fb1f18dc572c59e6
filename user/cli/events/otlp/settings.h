/* Where spans go, and what goes with them: the options of `events`, and OpenTelemetry's variables. */
#pragma once

#include "http/client/destination.h"

struct otlp_flags {
    const char *url;
    const char *ca_path;
    const char *headers_path;
};

struct otlp_settings {
    struct destination collector;
    struct evkeyvalq headers; /* of each request; the destination's own override them */
    struct buffer resource;   /* a Resource message */
    int64_t timeout_ms;       /* for one request */
};

/* Release the settings even if this fails. */
int otlp_settings_read(struct otlp_settings *settings, const struct otlp_flags *flags, struct error *error);
void otlp_settings_release(struct otlp_settings *settings);
