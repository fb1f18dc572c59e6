/* What a session asks of its daemon: its names and its limits. */
#include "base/proc/server_name.h"
#include "gate/session/session.h"

struct resources gate_session_stated_resources(const struct gate_session_options *options)
{
    struct resources resources = policy_session_limits(options->policy, &options->session_limits);

    resources.given &= ~options->unenforced;
    return resources;
}

struct control_message *gate_session_describe(const struct gate_session_options *options, const char *user)
{
    CLEANUP(freep) char *name = server_name_from_command(options->command);
    struct resources resources = gate_session_stated_resources(options);
    struct open_message opening = {
        .version = CONTROL_VERSION,
        .name = options->name ?: name,
        .grant = options->grant ?: user,
        .command = (const char *const *)options->command,
        .observe = options->observe,
        .cpus = policy_limits(options->policy, RESOURCE_CPUS) ||
                resources_limit(&options->limits, RESOURCE_CPUS) ||
                resources_limit(&resources, RESOURCE_CPUS),
        .resources = resources,
        .helpers = policy_helpers(options->policy),
    };

    return control_message_copy(&(struct control_message){OP_OPEN, .open = opening});
}

struct control_message gate_session_describe_attach(const struct gate_session *session, bool kill_calls)
{
    struct resources resources = policy_call_limits(session->options->policy, "", &session->options->limits);

    return (struct control_message){OP_ATTACH, .attach = {resources, .kill_calls = kill_calls}};
}
