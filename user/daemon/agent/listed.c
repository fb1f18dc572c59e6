#include "daemon/agent/listed.h"

#include <errno.h>

#include "policy/policy.h"
#include "probe/listed_programs.h"

enum {
    MOST_FOR_USER = 2048, /* over all of one user's sessions, because the probe's map is shared */
    LONGEST_FILE_NAME = 255,
};

/* The list while it is being made. */
struct draft {
    struct session *session;
    struct limits command;
    const char **names;
    size_t count;
};

static struct limits limits_of(const struct session *session, const char *tool,
                               const struct resources *resources)
{
    return call_limits(session, &(struct call_request){.tool = tool, .resources = *resources});
}

struct limits listed_command_limits(const struct session *session)
{
    return limits_of(session, "", &agent_of(session)->resources);
}

const struct listed *listed_find(const struct session *session, uint32_t program)
{
    return table_get(&agent_of(session)->programs, &program, sizeof(program));
}

static bool note_keeping(void *listed, void *found)
{
    *(bool *)found |= !limits_kill(&((struct listed *)listed)->limits, RESOURCE_ON_RETURN);
    return true;
}

bool listed_keeps_any(const struct session *session)
{
    bool found = false;

    table_filter(&agent_of(session)->programs, note_keeping, &found);
    return found;
}

static bool differ(const struct limits *one, const struct limits *other)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (resource != RESOURCE_CONCURRENT_CALLS &&
            limits_value(one, resource) != limits_value(other, resource))
            return true;
    }
    return one->observed != other->observed || one->kills_containers != other->kills_containers;
}

static void consider(struct draft *draft, const char *name, const struct resources *resources)
{
    struct limits limits = limits_of(draft->session, name, resources);
    uint32_t program = listed_programs_id(name);
    size_t size = strlen(name) + 1;

    if (size > LONGEST_FILE_NAME + 1 || listed_find(draft->session, program) ||
        !differ(&limits, &draft->command))
        return;

    struct listed *listed = memory_new(1, sizeof(*listed) + size);

    listed->limits = limits;
    memcpy(listed->name, name, size);
    table_put(&agent_of(draft->session)->programs, &program, sizeof(program), listed);
    draft->names =
        (const char **)memory_resize((void *)draft->names, draft->count + 1, sizeof(*draft->names));
    draft->names[draft->count++] = listed->name;
}

static size_t count_for_user(const struct session *session)
{
    const struct session *other;
    size_t count = 0;

    TAILQ_FOREACH(other, &session->daemon->sessions, link)
        count += other->user == session->user && agent_of(other) ? agent_of(other)->programs.count : 0;
    return count;
}

static int give_to_probe(const struct draft *draft, struct error *error)
{
    struct session *session = draft->session;
    const struct probe *probe = session->daemon->probe;
    uint32_t serial = session->budget->serial;

    if (count_for_user(session) > MOST_FOR_USER)
        return error_set(
            error, -E2BIG,
            "the policy gives %zu programs limits of their own, and one user's agents may have at "
            "most %d together",
            draft->count, MOST_FOR_USER);

    int r = draft->count ? listed_programs_put_interpreters(probe, serial) : 0;

    for (size_t i = 0; i < draft->count && r == 0; i++) {
        const struct listed *listed = listed_find(session, listed_programs_id(draft->names[i]));
        struct budget_limits limits = limits_for_probe(&listed->limits);

        if (session_require(session, &listed->limits, error) < 0)
            return -ENOTSUP;
        r = listed_programs_put(probe, serial, listed->name, &limits, limits_for_disk(&listed->limits).max);
    }
    return r < 0 ? error_set(error, r, "the probe's tables have no room for the policy's programs") : 0;
}

int listed_publish(struct session *session, struct error *error)
{
    struct agent *agent = agent_of(session);
    const struct agent_rules *rules = agent->message->agent;
    const struct policy *ceiling = ceiling_policy(session_ceiling(session));
    struct draft draft = {session, listed_command_limits(session), NULL, 0};
    bool had_programs = session->budget->session.has_programs;
    const char *name;

    table_release(&agent->programs, free);
    for (size_t i = 0; i < rules->programs.count; i++)
        consider(&draft, rules->programs.items[i].name, &rules->programs.items[i].resources);
    for (size_t i = 0; ceiling && (name = policy_tool_name(ceiling, i)); i++) {
        bool in_policy = false;

        for (size_t j = 0; j < rules->programs.count && !in_policy; j++)
            in_policy = strcmp(rules->programs.items[j].name, name) == 0;
        if (!in_policy)
            consider(&draft, name, &agent->resources);
    }
    /* Set first, so that a later daemon removes whatever this one adds. */
    SHARED_STORE(session->budget->session.has_programs, had_programs || draft.count);

    int r = give_to_probe(&draft, error);

    if (had_programs)
        listed_programs_keep_only(session->daemon->probe, session->budget->serial, draft.names, draft.count);
    free((void *)draft.names);
    return r;
}

void listed_release(struct session *session)
{
    if (session->budget && session->budget->session.has_programs)
        listed_programs_keep_only(session->daemon->probe, session->budget->serial, NULL, 0);
    table_release(&agent_of(session)->programs, free);
}
