/* An audit log: whatever it holds, the policy that is learned from it loads, and it can be replayed. */
#include <sys/mman.h>

#include "audit/reader.h"
#include "fuzz.h"
#include "tools/learn/draft_policy.h"
#include "tools/learn/replay.h"

static void read_log(int fd, struct usage_by_tool *by_tool, struct replay *replay)
{
    CLEANUP(freep) char *path = memory_format("/proc/self/fd/%d", fd);
    struct audit_reader *reader = NULL;
    struct error error;

    if (audit_reader_open(path, AUDIT_QUIET, NULL, 0, &reader, &error) < 0)
        return;
    for (struct record entry; audit_reader_next(reader, &entry, &error) > 0;) {
        if (by_tool)
            usage_by_tool_add_record(by_tool, &entry);
        else
            replay_add_record(replay, &entry);
    }
    audit_reader_free(reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static FILE *nowhere;
    CLEANUP(closep) int fd = memfd_create("log", MFD_CLOEXEC);
    CLEANUP(usage_by_tool_freep) struct usage_by_tool *by_tool = usage_by_tool_new(NULL);
    CLEANUP(buffer_release) struct buffer draft = {0};
    CLEANUP(policy_freep) struct policy *policy = NULL;
    struct error error;

    REQUIRE(nowhere || (nowhere = fopen("/dev/null", "we")));
    REQUIRE(write(fd, data, size) == (ssize_t)size);
    read_log(fd, by_tool, NULL);
    if (!by_tool->tool_count)
        return 0;
    draft_policy_add(&draft, by_tool, 50);
    if (policy_parse("draft", draft.data, draft.length, &policy, &error) < 0)
        fuzz_fail(__FILE__, __LINE__, error.text);

    CLEANUP(replay_freep) struct replay *replay = replay_new(policy, NULL, nowhere);

    read_log(fd, NULL, replay);
    (void)replay_finish(replay);
    return 0;
}
