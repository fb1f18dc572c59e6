/* What a session asks of its daemon: its names and its limits. */
#include "base/proc/server_name.h"
#include "gate/session/session.h"
#include "protocol/channel.h"

struct resources gate_session_ceiling_resources(const struct gate_session *session)
{
    const struct host_policy *ceiling = session->calls.ceiling;

    return ceiling ? policy_session_resources(ceiling->policy) : (struct resources){0};
}

struct resources gate_session_stated_resources(const struct gate_session_options *options)
{
    struct resources resources = policy_session_resources(options->policy);

    resources_overlay(&resources, &options->session_limits);
    resources.given &= ~options->unenforced;
    return resources;
}

cJSON *gate_session_describe(const struct gate_session_options *options, const char *user)
{
    CLEANUP(freep) char *name = server_name_from_command(options->command);
    struct resources resources = gate_session_stated_resources(options);
    cJSON *message = fields_new("open");

    fields_add_integer(message, "v", CONTROL_VERSION);
    fields_add_text(message, "name", options->name ?: name);
    fields_add_text(message, "grant", options->grant ?: user);
    fields_add(message, "command", fields_text_array((const char *const *)options->command));
    fields_add_flag(message, "observe", options->observe);
    fields_add_flag(message, "cpus",
                    policy_limits(options->policy, RESOURCE_CPUS) ||
                        resources_limit(&options->limits, RESOURCE_CPUS) ||
                        resources_limit(&resources, RESOURCE_CPUS));
    fields_add(message, "resources", resources_to_json(&resources));
    fields_add(message, "helpers", fields_text_array(policy_helpers(options->policy)));
    return message;
}

cJSON *gate_session_describe_attach(const struct gate_session *session, bool kill_calls)
{
    struct resources resources = policy_call_resources(session->options->policy, "");
    cJSON *message = fields_new("seize");

    resources_overlay(&resources, &session->options->limits);
    fields_add(message, "resources", resources_to_json(&resources));
    fields_add_flag(message, "kill_calls", kill_calls);
    return message;
}
