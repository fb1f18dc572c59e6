#include "cli/common/upstream_flags.h"

#include "cli/common/commands.h"

int upstream_read(const struct upstream_flags *flags, const char *command, struct destination *destination)
{
    struct error error;

    if (!flags->url && (flags->ca_path || flags->headers_path))
        return flags_refuse(command, "%s needs --upstream URL",
                            flags->ca_path ? "--upstream-ca" : "--upstream-headers");
    if (flags->url &&
        destination_open(destination, flags->url, flags->ca_path, flags->headers_path, &error) < 0)
        return log_error(EXIT_USAGE, "%s", error.text);
    return 0;
}

int upstream_set_remote(struct gate_session_options *options, const char *command,
                        const struct destination *destination, char *words[static 2])
{
    if (options->cgroup_path)
        return flags_refuse(command, "--cgroup needs a server that runs here");
    words[0] = destination->name;
    words[1] = NULL;
    options->command = words;
    options->name = options->name ?: destination->authority;
    options->remote = true;
    if (!options->no_probe)
        options_warn_of_no_limits(options, "the upstream's processes are not fenced");
    return 0;
}
