#include "unit.h"

#include "base/memory.h"
#include "daemon/rules/victim.h"

#define CHOOSE(limit, total, max, ...) \
    ({ \
        const struct victim_candidate all[] = {__VA_ARGS__}; \
        const struct victim_candidate *victim = victim_choose(limit, total, max, all, ARRAY_SIZE(all)); \
        victim ? victim - all : -1; \
    })

TEST(the_call_that_uses_most_ends)
{
    assert_int_equal(CHOOSE(LIMIT_PROCESSES, 20, 20, {.use = 4}, {.use = 15}, {.use = 1, .is_server = true}),
                     1);
}

TEST(a_large_server_stays_while_ending_a_call_makes_room)
{
    assert_int_equal(CHOOSE(LIMIT_MEMORY, 110, 100, {.use = 80, .is_server = true}, {.use = 30}), 1);
}

TEST(the_server_goes_when_it_is_over_the_limit_alone)
{
    assert_int_equal(CHOOSE(LIMIT_MEMORY, 110, 100, {.use = 105, .is_server = true}, {.use = 5}), 0);
    assert_int_equal(CHOOSE(LIMIT_PROCESSES, 3, 3, {.use = 3, .is_server = true}), -1);
}

TEST(nobody_else_ends_while_a_victim_is_dying)
{
    assert_int_equal(CHOOSE(LIMIT_MEMORY, 110, 100, {.use = 70, .ending = true}, {.use = 40}), -1);
    assert_int_equal(CHOOSE(LIMIT_PROCESSES, 20, 20, {.use = 12, .ending = true}, {.use = 8}), -1);
}

TEST(nobody_ends_once_the_culprit_has_left)
{
    assert_int_equal(CHOOSE(LIMIT_PROCESSES, 5, 20, {.use = 4}), -1);
    assert_int_equal(CHOOSE(LIMIT_SPAWN_RATE, 100, 50, {.use = 3}), -1);
    assert_int_equal(CHOOSE(LIMIT_UNREAPED, 2000, 1024, {.use = 2}), -1);
}

TEST(a_user_with_many_small_calls_does_not_get_another_users_call_ended)
{
    assert_int_equal(CHOOSE(LIMIT_MEMORY, 105, 100, {.use = 30, .user = 1}, {.use = 25, .user = 2},
                            {.use = 26, .user = 2}, {.use = 24, .user = 2}),
                     2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_call_that_uses_most_ends),
        cmocka_unit_test(a_large_server_stays_while_ending_a_call_makes_room),
        cmocka_unit_test(the_server_goes_when_it_is_over_the_limit_alone),
        cmocka_unit_test(nobody_else_ends_while_a_victim_is_dying),
        cmocka_unit_test(nobody_ends_once_the_culprit_has_left),
        cmocka_unit_test(a_user_with_many_small_calls_does_not_get_another_users_call_ended),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
