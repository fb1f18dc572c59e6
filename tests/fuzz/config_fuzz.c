/* A client's config: wrapping it twice changes no more than once, and undoing gives back every byte. */
#include "fuzz.h"
#include "tools/wrap/plan.h"

/* Returns how many servers changed, or -1 if the config is refused. */
static long rewrite(const struct buffer *text, bool undo, struct buffer *out)
{
    static const char *const options[] = {"--limit", "processes=9", NULL};
    struct wrapping wrapping = {.program = "/usr/bin/forkfence", .options = options, .undo = undo};
    CLEANUP(plan_release) struct plan plan = {0};
    CLEANUP(buffer_release) struct buffer shown = {0};
    struct error error;

    if (plan_make(buffer_text(text), text->length, &wrapping, &plan, &error) < 0)
        return -1;
    patch_apply(&plan.patch, &plan.config, out);
    patch_show(&plan.patch, &plan.config, &shown);
    REQUIRE(!strchr(buffer_text(&shown), '\033'));
    return (long)plan.changed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(buffer_release) struct buffer original = {0};
    CLEANUP(buffer_release) struct buffer wrapped = {0};
    CLEANUP(buffer_release) struct buffer ignored = {0};
    CLEANUP(buffer_release) struct buffer undone = {0};

    buffer_add(&original, (const char *)data, size);

    long changed = rewrite(&original, false, &wrapped);

    if (rewrite(&original, true, &ignored) != 0 || changed < 0)
        return 0;
    REQUIRE(rewrite(&wrapped, false, &ignored) == 0);
    REQUIRE(rewrite(&wrapped, true, &undone) == changed);
    REQUIRE(fuzz_same(&original, &undone));
    return 0;
}
