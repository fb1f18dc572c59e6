/* A ceiling's `fence` and `overrides`, made into the entries by which the probe matches an exec. */
#include "base/text.h"
#include "daemon/rules/fence_table.h"
#include "fuzz.h"
#include "policy/host_rules.h"

/* The probe finds only the longest entry that a path matches, so that must have the users of all that do. */
static void check_entry(const struct fence_table *table, const struct fence_program_entry *entry)
{
    REQUIRE(*entry->text && strlen(entry->text) < RULE_TEXT_SIZE);
    for (const struct fence_program_entry *other = table->programs;
         other < table->programs + table->program_count; other++) {
        REQUIRE(other == entry || other->is_prefix != entry->is_prefix ||
                !text_equal(other->text, entry->text));
        if (other->is_prefix && text_starts_with(entry->text, other->text) && !entry->program.is_daemon)
            REQUIRE(!(other->program.sets & ~entry->program.sets));
    }
}

static bool covers(const struct fence_table *table, const char *program)
{
    for (size_t i = 0; i < table->program_count; i++) {
        if (text_equal(table->programs[i].text, program))
            return table->programs[i].program.sets || table->programs[i].program.is_daemon;
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(policy_freep) struct policy *policy = NULL;
    CLEANUP(fence_table_release) struct fence_table table = {0};
    const struct fence_rule *rule;
    struct error error = {0};

    if (policy_parse("ceiling", (const char *)data, size, &policy, &error) < 0 ||
        fence_table_build(policy, "ceiling", &table, &error) < 0) {
        REQUIRE(text_starts_with(error.text, "ceiling:"));
        return 0;
    }
    REQUIRE(!table.needs == !policy_fence_rule(policy, 0));
    for (size_t i = 0; (rule = policy_fence_rule(policy, i)); i++)
        REQUIRE(!rule->program || covers(&table, rule->program));
    for (size_t i = 0; i < table.program_count; i++)
        check_entry(&table, &table.programs[i]);
    return 0;
}
