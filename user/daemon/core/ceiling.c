#include "daemon/core/ceiling.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "policy/policy.h"

struct ceiling {
    struct policy *policy;
    struct helper_patterns helpers;
    int text_fd;
};

DEFINE_CLEANUP(struct ceiling *, ceiling_free)

static int seal_text(const struct buffer *text)
{
    CLEANUP(closep) int fd = memfd_create("ceiling", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0 || write(fd, text->data, text->length) != (ssize_t)text->length ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return errno ? -errno : -ENOSPC;
    return TAKE_FD(fd);
}

int ceiling_load(const char *path, struct ceiling **loaded, struct error *error)
{
    CLEANUP(ceiling_freep) struct ceiling *ceiling = memory_new(1, sizeof(*ceiling));
    CLEANUP(buffer_release) struct buffer text = {0};
    int r = policy_load_text(path, &text, &ceiling->policy, error);

    ceiling->text_fd = -1;
    if (r < 0)
        return r;

    r = helper_patterns_set(&ceiling->helpers, policy_helpers(ceiling->policy), error);
    if (r < 0)
        return r;
    ceiling->text_fd = seal_text(&text);
    if (ceiling->text_fd < 0)
        return error_set(error, ceiling->text_fd, "cannot keep a copy of %s: %s", path,
                         strerror(-ceiling->text_fd));
    *loaded = TAKE(ceiling);
    return 0;
}

void ceiling_free(struct ceiling *ceiling)
{
    if (!ceiling)
        return;
    policy_free(ceiling->policy);
    helper_patterns_release(&ceiling->helpers);
    closep(&ceiling->text_fd);
    free(ceiling);
}

const struct policy *ceiling_policy(const struct ceiling *ceiling)
{
    return ceiling ? ceiling->policy : NULL;
}

struct resources ceiling_host(const struct ceiling *ceiling)
{
    return ceiling ? policy_host_resources(ceiling->policy) : (struct resources){0};
}

struct resources ceiling_session(const struct ceiling *ceiling)
{
    struct resources session = ceiling ? policy_session_resources(ceiling->policy) : (struct resources){0};

    /* These two end a session, which would mean nothing if its processes could stay. */
    if (resources_limit(&session, RESOURCE_TIMEOUT) || resources_limit(&session, RESOURCE_CPU_TIME))
        resources_set(&session, RESOURCE_ON_SESSION_END, ACTION_KILL);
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

struct resources ceiling_loosest_call(const struct ceiling *ceiling)
{
    struct resources call = ceiling_call(ceiling, NULL);
    uint32_t given = call.given;

    if (ceiling)
        policy_loosen_by_tools(ceiling->policy, &call);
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
    return ceiling && helper_patterns_match(&ceiling->helpers, line, length) > 0;
}

bool ceiling_sets_cpus(const struct ceiling *ceiling)
{
    return ceiling && policy_limits(ceiling->policy, RESOURCE_CPUS);
}

bool ceiling_has_helpers(const struct ceiling *ceiling)
{
    return ceiling && ceiling->helpers.count;
}

int ceiling_open_text(const struct ceiling *ceiling)
{
    CLEANUP(freep) char *path = memory_format("/proc/self/fd/%d", ceiling->text_fd);
    /* Opened anew, so that no gate moves another's file offset. */
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}
