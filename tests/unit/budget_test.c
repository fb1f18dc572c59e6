#include "unit.h"

#include "probe/budget.h"

enum {
    SLOTS = 1 << 16,
};

static void a_quiet_table_keeps_to_its_first_slots_and_a_busy_one_uses_the_rest(void **state)
{
    CLEANUP(freep) struct budget *budgets = memory_new(SLOTS, sizeof(*budgets));
    struct probe_state shared = {.serials = BUDGET_HOST + 1};
    struct probe probe = {.state = &shared, .budgets = budgets, .slots = SLOTS};

    (void)state;
    budget_create_host(&probe);
    for (int i = 0; i < 2 * SLOTS; i++) {
        struct budget *budget = budget_new(&probe, BUDGET_JOB, &budgets[BUDGET_HOST], &budget_no_limits);

        assert_in_range(budget_index(&probe, budget), 1, BUDGET_NEAR_SLOTS - 1);
        budget_free(&probe, budget);
    }
    for (int i = 0; i < SLOTS - SLOTS / 8; i++)
        assert_non_null(budget_new(&probe, BUDGET_JOB, &budgets[BUDGET_HOST], &budget_no_limits));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quiet_table_keeps_to_its_first_slots_and_a_busy_one_uses_the_rest),
    };

    return cmocka_run_group_tests_name("budget", tests, NULL, NULL);
}
