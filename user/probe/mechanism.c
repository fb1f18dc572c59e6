#include "probe/mechanism.h"

#include <string.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "probe/probe.h"

/* The programs that make up for a skipped tracepoint, which only Linux 7 needs. */
#define MISSED_PREFIX "missed_"
#define INITIAL_PID_NAMESPACE 0xeffffffcU

const struct mechanism mechanisms[] = {
    {"fmod_ret",
     {"refuse_fork", "fork_failed", "kill_unrefused", "on_send", "on_fork", "disk_fallocate"},
     true,
     "To follow calls into Docker, and for EAGAIN in place of a killed child, boot a kernel that permits BPF "
     "trampolines."},
    {"signal_task",
     {"on_fork_kill", "disk_inode_dirty"},
     false,
     "To add no cost to system calls, boot Linux 6.13 or later."},
    {"sys_exit",
     {"kill_doomed", "interrupt_doomed", "kill_interrupted", "on_fork", "disk_inode_dirty"},
     false,
     "Boot Linux 5.15 or later (5.18 on arm64), and allow bpf() in any container. FORKFENCE_DEBUG=1 shows "
     "the kernel's reason."},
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

static bool kernel_is_at_least(const char *version)
{
    struct utsname kernel;

    return uname(&kernel) == 0 && strverscmp(kernel.release, version) >= 0;
}

bool mechanism_can_deadlock(const struct mechanism *mechanism)
{
    return mechanism->can_refuse && probe_pid_namespace() != INITIAL_PID_NAMESPACE &&
           !kernel_is_at_least("6.9");
}

bool mechanism_uses(const struct mechanism *mechanism, const char *program)
{
    if (text_starts_with(program, MISSED_PREFIX))
        return kernel_is_at_least("7");
    if (lists(mechanism, program))
        return true;
    for (size_t i = 0; i < mechanism_count; i++) {
        if (lists(&mechanisms[i], program))
            return false;
    }
    return true;
}
