#include "probe/mechanism.h"

#include "util/text.h"

const struct mechanism mechanisms[] = {
    {"fmod_ret", {"refuse_fork", "fork_failed", "on_fork"}, true},
    {"signal_task", {"on_fork_kill"}, false},
    {"sys_exit", {"kill_doomed", "on_fork"}, false},
};

const size_t mechanism_count = ARRAY_SIZE(mechanisms);

static bool lists(const struct mechanism *mechanism, const char *program)
{
    for (const char *const *name = mechanism->programs; *name; name++) {
        if (text_equal(*name, program))
            return true;
    }
    return false;
}

bool mechanism_uses(const struct mechanism *mechanism, const char *program)
{
    if (lists(mechanism, program))
        return true;
    for (size_t i = 0; i < mechanism_count; i++) {
        if (lists(&mechanisms[i], program))
            return false;
    }
    return true;
}
