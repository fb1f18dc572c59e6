/* An agent's settings: installing twice changes no more than once, installing from another path gives what it
 * would have given at first, and undoing gives back every byte. */
#include "fuzz.h"
#include "tools/hooks/plan.h"

static const char profile_yaml[] =
    "hooks: {events: {A: before, B: after, C: failed}, deny: '{}', note: '{}'}\n"
    "install: {file: /f, empty_file: '{\"version\": 1}', entry: '{\"hooks\": [{\"command\": {command}}]}'}\n";

/* Replaces `text`. Returns 1 if it changed, 0 if not, and -1 if it is refused. */
static int rewrite(struct buffer *text, const char *program, bool undo)
{
    static struct profile *profile;
    CLEANUP(hook_plan_release) struct hook_plan plan = {0};
    CLEANUP(buffer_release) struct buffer shown = {0};
    struct buffer out = {0};
    struct error error;

    REQUIRE(profile || profile_parse("a.yaml", profile_yaml, strlen(profile_yaml), &profile, &error) == 0);
    if (hook_plan_make(&(struct install_request){profile, program, undo}, "f", text, &plan, &error) < 0)
        return -1;
    patch_apply(&plan.patch, &plan.config, &out);
    patch_show(&plan.patch, &plan.config, &shown);
    REQUIRE(!strchr(buffer_text(&shown), '\033'));
    buffer_release(text);
    *text = out;
    return plan.patch.count > 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_release) struct buffer original = {0};
    CLEANUP(buffer_release) struct buffer direct = {0};
    CLEANUP(buffer_release) struct buffer text = {0};

    buffer_add(&original, data, size);
    buffer_add(&direct, data, size);
    if (rewrite(&direct, "/bin/forkfence", false) < 0)
        return 0;
    REQUIRE(rewrite(&direct, "/bin/forkfence", false) == 0);
    REQUIRE(rewrite(&original, "/bin/forkfence", true) >= 0);
    REQUIRE(rewrite(&original, "/bin/forkfence", true) == 0);

    buffer_release(&direct);
    buffer_add(&direct, buffer_text(&original), original.length);
    buffer_add(&text, buffer_text(&original), original.length);

    int changed = rewrite(&direct, "/bin/forkfence", false);

    REQUIRE(rewrite(&text, "/it's old/forkfence", false) == changed);
    REQUIRE(rewrite(&text, "/bin/forkfence", false) == changed);
    REQUIRE(fuzz_same(&direct, &text));
    REQUIRE(rewrite(&text, "/bin/forkfence", true) == changed);
    REQUIRE(fuzz_same(&original, &text));
    return 0;
}
