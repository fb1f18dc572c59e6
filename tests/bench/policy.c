/* Times policy_decide() under a policy of N tools, and weighs a busy counter. */
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "policy/policy.h"

enum {
    CALLS = 20000,
    WEIGHED_CALLS = 2000000,
};

static const char tool_text[] =
    "  tool_%d:\n"
    "    require: [{path: args.url, op: url_host_in, value: [api.example.com, '*.example.org']}]\n"
    "    deny_if: [{path: args.method, op: in, value: [DELETE, PATCH]}, {path: args.size, op: gt, value: "
    "4096}]\n"
    "    limits: [{counter: bytes, max: 1e12, window: second, increment_from: args.size}]\n";
static const char arguments[] =
    "{\"url\":\"https://eu.example.org/v1/items\",\"method\":\"POST\",\"size\":512}";

static double thread_nanoseconds(void)
{
    struct timespec now;

    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int time_decisions(int tools)
{
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(policy_freep) struct policy *policy = NULL;
    CLEANUP(freep) char(*names)[16] = memory_new((size_t)tools, sizeof(*names));
    struct error error;

    buffer_add_text(&text, "default: deny\nall_tools: {rate_limit: 600/minute}\ntools:\n");
    for (int i = 0; i < tools; i++) {
        buffer_add_format(&text, tool_text, i);
        (void)snprintf(names[i], sizeof(names[i]), "tool_%d", i);
    }
    if (policy_parse("bench", text.data, text.length, &policy, &error) < 0)
        return log_error(EXIT_FAILURE, "%s", error.text);

    double start = thread_nanoseconds();

    for (int i = 0; i < CALLS; i++) {
        CLEANUP(verdict_release) struct verdict verdict;

        policy_decide(policy, names[i * 7919 % tools], (struct json){arguments, strlen(arguments)}, &verdict);
        if (verdict.decision != DECISION_ALLOW || verdict.charge_count != 2)
            return log_error(EXIT_FAILURE, "the call was not allowed");
    }
    return printf("ns=%.0f\n", (thread_nanoseconds() - start) / CALLS) < 0;
}

/* Calls come evenly, and `max` of them fill the window. */
static int weigh_counter(int max)
{
    struct window window = {.span = WEIGHED_CALLS};
    size_t before = mallinfo2().uordblks + mallinfo2().hblkhd;

    for (int64_t now = 0; now < 2 * window.span; now += window.span / max) {
        window_expire(&window, now);
        window_add(&window, 1, now);
    }

    size_t used = mallinfo2().uordblks + mallinfo2().hblkhd - before;

    window_release(&window);
    return printf("bytes=%zu\n", used) < 0;
}

int main(int argc, char **argv)
{
    long size = argc == 3 ? strtol(argv[2], NULL, 10) : 0;

    if (size < 1 || size > WEIGHED_CALLS)
        return log_error(EXIT_FAILURE, "usage: policy decide TOOLS | policy weigh MAX");
    return strcmp(argv[1], "decide") == 0 ? time_decisions((int)size) : weigh_counter((int)size);
}
