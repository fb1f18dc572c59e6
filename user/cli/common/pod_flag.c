#include "cli/common/pod_flag.h"

#include "base/text.h"
#include "cli/common/flags.h"

int pod_flag_check(const char *command, const char *given)
{
    const char *slash = given ? strchr(given, '/') : NULL;

    if (!given || (slash && slash != given && slash[1] && !strchr(slash + 1, '/')))
        return 0;
    return flags_refuse(command, "--pod takes a namespace and a name, such as default/mcp, not \"%s\"",
                        given);
}

bool pod_flag_matches(const char *given, const char *namespace, const char *name)
{
    CLEANUP(freep) char *whole = given && namespace && name ? memory_format("%s/%s", namespace, name) : NULL;

    return !given || (whole && text_equal(whole, given));
}
