#include "base/proc/pidfd.h"

#include "base/buffer.h"
#include "base/io/kv_file.h"

enum {
    LONGEST_FDINFO = 4096,
};

pid_t pidfd_proc_pid(int pidfd)
{
    CLEANUP(freep) char *path = memory_format("/proc/self/fdinfo/%d", pidfd);
    CLEANUP(buffer_release) struct buffer text = {0};
    int r = buffer_read_file(&text, path, LONGEST_FDINFO);
    pid_t pid = (pid_t)kv_file_number(buffer_text(&text), "Pid:");

    if (r < 0)
        return r;
    return pid > 0 ? pid : -ESRCH;
}
