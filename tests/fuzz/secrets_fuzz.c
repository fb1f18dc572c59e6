/* A file, read as --upstream-headers and as --tokens. */
#include <event2/http.h>

#include "fuzz.h"
#include "http/client/destination.h"
#include "transport/proxy/proxy.h"

static void read_headers(const char *path)
{
    CLEANUP(destination_release) struct destination destination = {0};
    const struct evkeyval *header;
    struct error error;

    if (destination_open(&destination, "http://localhost/", NULL, path, &error) < 0) {
        REQUIRE(strstr(error.text, path));
        return;
    }
    TAILQ_FOREACH(header, &destination.headers, next) {
        REQUIRE(*header->key && !strpbrk(header->key, "\r\n\t :") && !strpbrk(header->value, "\r\n"));
        REQUIRE(strcasecmp(header->key, "Content-Length") != 0);
    }
}

static void read_tokens(const char *path)
{
    struct proxy_options options = {.tokens_path = path};
    struct grants *grants;
    struct error error;

    if (grants_load(&options, &grants, &error) < 0) {
        REQUIRE(strstr(error.text, path));
        return;
    }
    REQUIRE(*grants_at(grants, 0)->name);
    REQUIRE(!grants_find(grants, NULL) && !grants_find(grants, "Bearer "));
    grants_free(grants);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(freep) char *flat = memcpy(memory_new(size + 1, 1), data, size);

    read_headers(fuzz_file(data, size));
    /* A policy's path must name neither a file of this machine nor, beside this file, a descriptor. */
    for (size_t i = 0; i < size; i++) {
        if (flat[i] && strchr("/0123456789", flat[i]))
            flat[i] = 'a';
    }
    read_tokens(fuzz_file(flat, size));
    return 0;
}
