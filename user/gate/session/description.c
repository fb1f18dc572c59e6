/* What a session asks of its daemon: its names and its limits. */
#include "base/proc/server_name.h"
#include "gate/session/session.h"

struct policy_summary gate_session_describe_policy(const struct gate_session_options *options,
                                                   const struct policy_version *version)
{
    struct resources resources = policy_session_limits(version->policy, &options->session_limits);

    /* So a daemon that is too old for the key, or cannot count, refuses the session and not its first call.
     */
    if (!resources_has(&resources, RESOURCE_DISK_WRITES) &&
        (policy_limits(version->policy, RESOURCE_DISK_WRITES) ||
         resources_limit(&options->limits, RESOURCE_DISK_WRITES)))
        resources_set(&resources, RESOURCE_DISK_WRITES, RESOURCE_UNLIMITED);
    resources.given &= ~options->unenforced;
    return (struct policy_summary){
        .cpus = policy_limits(version->policy, RESOURCE_CPUS) ||
                resources_limit(&options->limits, RESOURCE_CPUS) ||
                resources_limit(&resources, RESOURCE_CPUS),
        .resources = resources,
        .helpers = policy_helpers(version->policy),
        .stamp = version->stamp,
    };
}

struct control_message *gate_session_describe(const struct gate_session *session, const char *user)
{
    const struct gate_session_options *options = session->options;
    CLEANUP(freep) char *name = server_name_from_command(options->command);
    struct open_message opening = {
        .version = CONTROL_VERSION,
        .name = options->name ?: name,
        .grant = options->grant ?: user,
        .command = (const char *const *)options->command,
        .observe = options->observe,
        .policy = gate_session_describe_policy(options, session->policy_version),
        .reloads = true,
    };

    return control_message_copy(&(struct control_message){OP_OPEN, .open = opening});
}

struct control_message gate_session_describe_attach(const struct gate_session *session, bool kill_calls)
{
    struct resources resources = policy_call_limits(session->calls.own.policy, "", &session->options->limits);

    return (struct control_message){OP_ATTACH, .attach = {resources, .kill_calls = kill_calls}};
}
