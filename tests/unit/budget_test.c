#include "unit.h"

#include <sys/mman.h>

#include "probe/budget.h"

enum {
    SLOTS = 1 << 16,
};

static void a_quiet_table_keeps_to_its_first_slots_and_a_busy_one_uses_the_rest(void **state)
{
    CLEANUP(freep) struct budget *budgets = memory_new(SLOTS, sizeof(*budgets));
    CLEANUP(freep) struct disk_budget *disks = memory_new(SLOTS, sizeof(*disks));
    struct probe_state shared = {.serials = BUDGET_HOST + 1};
    struct probe probe = {.state = &shared, .budgets = budgets, .disk_budgets = disks, .slots = SLOTS};

    (void)state;
    budget_create_host(&probe);
    for (int i = 0; i < 2 * SLOTS; i++) {
        struct budget *budget = budget_new(&probe, BUDGET_JOB, &budgets[BUDGET_HOST], &budget_no_limits);

        assert_in_range(budget_index(&probe, budget), 1, BUDGET_NEAR_SLOTS - 1);
        budget_free(&probe, budget);
    }
    assert_int_equal(budget_slots_used(&probe), BUDGET_NEAR_SLOTS);
    for (int i = 0; i < SLOTS - SLOTS / 8; i++)
        assert_non_null(budget_new(&probe, BUDGET_JOB, &budgets[BUDGET_HOST], &budget_no_limits));
    assert_int_equal(budget_slots_used(&probe), SLOTS);
}

static size_t claim_all(struct probe *probe, const struct budget *user, size_t most)
{
    size_t count = 0;

    while (count < most && budget_new(probe, BUDGET_SESSION, user, &budget_no_limits))
        count++;
    return count;
}

static void a_user_who_holds_their_whole_share_leaves_room_for_every_other(void **state)
{
    CLEANUP(freep) struct budget *budgets = memory_new(SLOTS, sizeof(*budgets));
    CLEANUP(freep) struct disk_budget *disks = memory_new(SLOTS, sizeof(*disks));
    struct probe_state shared = {.serials = BUDGET_HOST + 1};
    struct probe probe = {.state = &shared, .budgets = budgets, .disk_budgets = disks, .slots = SLOTS};
    size_t held = 0;

    (void)state;
    budget_create_host(&probe);

    const struct budget *greedy = budget_new(&probe, BUDGET_USER, &budgets[BUDGET_HOST], &budget_no_limits);

    /* The share has room for a job for each process that the user may have. */
    assert_int_equal(claim_all(&probe, greedy, budget_user_share(budget_room(&probe))), 43008);
    for (int round = 0; round < SLOTS / 8; round++)
        claim_all(&probe, greedy, SLOTS);
    for (int i = 0; i < SLOTS; i++)
        held += budgets[i].serial != 0;
    assert_in_range(held, SLOTS * 76 / 100, SLOTS * 77 / 100);
    for (int i = 0; i < 200; i++) {
        const struct budget *other =
            budget_new(&probe, BUDGET_USER, &budgets[BUDGET_HOST], &budget_no_limits);

        assert_int_equal(claim_all(&probe, other, 20), 20);
    }
}

static void the_far_part_is_mapped_when_it_is_first_reached(void **state)
{
    struct probe probe = {.slots = SLOTS,
                          .budgets_fd = memfd_create("budgets", 0),
                          .disk_budgets_fd = memfd_create("disks", 0)};
    const struct budget last = {.serial = 7};

    (void)state;
    assert_int_equal(pwrite(probe.budgets_fd, &last, sizeof(last), (SLOTS - 1) * sizeof(last)), sizeof(last));
    assert_int_equal(budget_map(&probe), 0);
    budget_at(&probe, BUDGET_NEAR_SLOTS - 1)->serial = 3;
    assert_true(probe.only_near);
    assert_int_equal(budget_at(&probe, SLOTS - 1)->serial, 7);
    assert_int_equal(budget_at(&probe, BUDGET_NEAR_SLOTS - 1)->serial, 3);
    munmap(probe.budgets, SLOTS * sizeof(last));
    munmap(probe.disk_budgets, SLOTS * sizeof(*probe.disk_budgets));
    close(probe.budgets_fd);
    close(probe.disk_budgets_fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_quiet_table_keeps_to_its_first_slots_and_a_busy_one_uses_the_rest),
        cmocka_unit_test(a_user_who_holds_their_whole_share_leaves_room_for_every_other),
        cmocka_unit_test(the_far_part_is_mapped_when_it_is_first_reached),
    };

    return cmocka_run_group_tests_name("budget", tests, NULL, NULL);
}
