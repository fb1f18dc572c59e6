#include "daemon/core/ceiling.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <zlib.h>

#include "base/text.h"

/* The ceiling as it was loaded, or its variant for the users of one override or of none. */
struct ceiling {
    struct ceiling *loaded;
    int override;
    struct policy *policy;
    int text_fd;

    /* Only the loaded one has the rest. */
    size_t holders; /* of it and of its variants */
    char *path;
    uint32_t checksum;
    struct helper_patterns helpers;
    struct fence_table fence_table;
    /* By the override plus one. A policy has no variants if gates can get its own text. */
    struct ceiling *variants[POLICY_MAX_OVERRIDES + 1];
};

DEFINE_CLEANUP(struct ceiling *, ceiling_free)

static int seal_text(const char *name, const struct buffer *text)
{
    CLEANUP(closep) int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0 || write(fd, text->data, text->length) != (ssize_t)text->length ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return errno ? -errno : -ENOSPC;
    return TAKE_FD(fd);
}

static int keep_text(struct ceiling *ceiling, const struct buffer *text, struct error *error)
{
    /* The package's postinst finds the text of the whole file by this name. */
    ceiling->text_fd = seal_text(ceiling == ceiling->loaded ? "ceiling" : "ceiling-variant", text);
    if (ceiling->text_fd < 0)
        return error_set(error, ceiling->text_fd, "cannot keep a copy of %s: %s", ceiling_path(ceiling),
                         strerror(-ceiling->text_fd));
    return 0;
}

static int add_variant(struct ceiling *loaded, int override, struct error *error)
{
    struct ceiling *variant = loaded->variants[override + 1] = memory_new(1, sizeof(*variant));
    CLEANUP(buffer_release) struct buffer text = {0};
    CLEANUP(buffer_release) struct buffer for_gate = {0};

    *variant = (struct ceiling){.loaded = loaded, .override = override, .text_fd = -1};
    policy_write_variant(loaded->policy, override, &text);
    policy_write_for_gate(loaded->policy, override, &for_gate);
    return policy_parse(loaded->path, text.data, text.length, &variant->policy, error)
               ?: keep_text(variant, &for_gate, error);
}

int ceiling_load(const char *path, struct ceiling **loaded, struct error *error)
{
    CLEANUP(ceiling_freep) struct ceiling *ceiling = memory_new(1, sizeof(*ceiling));
    CLEANUP(buffer_release) struct buffer text = {0};

    *ceiling = (struct ceiling){
        .loaded = ceiling, .override = OVERRIDE_NONE, .text_fd = -1, .holders = 1, .path = memory_copy(path)};

    int r = policy_load_text(path, &text, &ceiling->policy, error);

    ceiling->checksum = (uint32_t)crc32_z(1, (const Bytef *)buffer_text(&text), text.length);
    if (r == 0)
        r = helper_patterns_set(&ceiling->helpers, policy_helpers(ceiling->policy), error);
    if (r == 0)
        r = fence_table_build(ceiling->policy, path, &ceiling->fence_table, error);
    if (r == 0)
        r = keep_text(ceiling, &text, error);
    if (r == 0 && policy_differs_for_gate(ceiling->policy))
        r = add_variant(ceiling, OVERRIDE_NONE, error);
    for (int i = 0; r == 0 && policy_override_selector(ceiling->policy, (size_t)i); i++)
        r = add_variant(ceiling, i, error);
    if (r == 0)
        *loaded = TAKE(ceiling);
    return r;
}

struct ceiling *ceiling_hold(struct ceiling *ceiling)
{
    if (ceiling)
        ceiling->loaded->holders++;
    return ceiling;
}

static void free_one(struct ceiling *ceiling)
{
    policy_free(ceiling->policy);
    closep(&ceiling->text_fd);
    free(ceiling);
}

void ceiling_free(struct ceiling *ceiling)
{
    struct ceiling *loaded = ceiling ? ceiling->loaded : NULL;

    if (!loaded || --loaded->holders)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(loaded->variants) && loaded->variants[i]; i++)
        free_one(loaded->variants[i]);
    helper_patterns_release(&loaded->helpers);
    fence_table_release(&loaded->fence_table);
    free(loaded->path);
    free_one(loaded);
}

struct ceiling *ceiling_for_override(struct ceiling *loaded, int override)
{
    return loaded && loaded->variants[override + 1] ? loaded->variants[override + 1] : loaded;
}

int ceiling_override(const struct ceiling *ceiling)
{
    return ceiling ? ceiling->override : OVERRIDE_NONE;
}

uint32_t ceiling_checksum(const struct ceiling *ceiling)
{
    return ceiling ? ceiling->loaded->checksum : 0;
}

const char *ceiling_path(const struct ceiling *ceiling)
{
    return ceiling ? ceiling->loaded->path : NULL;
}

const struct policy *ceiling_policy(const struct ceiling *ceiling)
{
    return ceiling ? ceiling->policy : NULL;
}

const struct fence_table *ceiling_fence_table(const struct ceiling *ceiling)
{
    static const struct fence_table none;

    return ceiling ? &ceiling->loaded->fence_table : &none;
}

struct resources ceiling_host(const struct ceiling *ceiling)
{
    return ceiling ? policy_host_resources(ceiling->policy) : (struct resources){0};
}

struct resources ceiling_user(const struct ceiling *ceiling)
{
    return ceiling ? policy_user_resources(ceiling->loaded->policy, ceiling->override)
                   : (struct resources){0};
}

static bool has_timeouts(const struct policy *policy)
{
    return policy_limits(policy, RESOURCE_TIMEOUT) || policy_limits(policy, RESOURCE_REPLY_TIMEOUT);
}

struct resources ceiling_session(const struct ceiling *ceiling)
{
    struct resources session = ceiling ? policy_session_resources(ceiling->policy) : (struct resources){0};

    /* These two end a session, which would mean nothing if its processes could stay. */
    if (resources_limit(&session, RESOURCE_TIMEOUT) || resources_limit(&session, RESOURCE_CPU_TIME))
        resources_set(&session, RESOURCE_ON_SESSION_END, ACTION_KILL);
    /* The time that a call is paused does not count toward its timeouts, so a user must not choose it freely.
     */
    if (ceiling && !resources_has(&session, RESOURCE_MAX_WAIT) && has_timeouts(ceiling->policy))
        resources_set(&session, RESOURCE_MAX_WAIT, RESOURCE_DEFAULT_MAX_WAIT_MS);
    return session;
}

struct resources ceiling_call(const struct ceiling *ceiling, const char *tool)
{
    if (!ceiling)
        return (struct resources){0};

    struct resources call = policy_call_resources(ceiling->policy, tool ? tool : "");
    struct resources session = ceiling_session(ceiling);

    session.given &= 1U << RESOURCE_ON_SESSION_END;
    resources_clamp(&call, &session);
    return call;
}

struct resources ceiling_loosest_call(const struct ceiling *ceiling, bool is_whole_policy)
{
    struct resources call = ceiling_call(ceiling, NULL);
    uint32_t given = call.given;

    if (ceiling)
        policy_loosen_by_tools(ceiling->policy, &call);
    /* Beside a user's policy, what the ceiling leaves out for every call has no bound. */
    if (!is_whole_policy)
        call.given = given;
    return call;
}

struct limits ceiling_fallback_limits(const struct ceiling *ceiling, const char *tool)
{
    struct limits limits = limits_unlimited();
    struct resources call = ceiling_call(ceiling, tool);

    resources_overlay(&limits.resources, &call);
    return limits;
}

bool ceiling_is_helper(const struct ceiling *ceiling, const char *line, size_t length)
{
    return ceiling && helper_patterns_match(&ceiling->loaded->helpers, line, length) > 0;
}

bool ceiling_sets_cpus(const struct ceiling *ceiling)
{
    return ceiling && policy_limits(ceiling->policy, RESOURCE_CPUS);
}

bool ceiling_judges_calls(const struct ceiling *ceiling)
{
    CLEANUP(buffer_release) struct buffer rules = {0};

    if (ceiling)
        policy_list_judging_rules(ceiling_policy(ceiling), &rules);
    return rules.length > 0;
}

bool ceiling_has_helpers(const struct ceiling *ceiling)
{
    return ceiling && ceiling->loaded->helpers.count;
}

int ceiling_open_text(const struct ceiling *ceiling)
{
    CLEANUP(freep) char *path = memory_format("/proc/self/fd/%d", ceiling->text_fd);
    /* Opened anew, so that no gate moves another's file offset. */
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}
