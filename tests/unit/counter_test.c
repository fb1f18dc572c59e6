#include "unit.h"

#include "policy/counter.h"
#include "policy/window.h"
#include "protocol/fields.h"

static const struct counter_owners owners = {{"session", "grant", "global"}};

/* 0 if admitted, or else how long to wait. */
static int64_t admit(struct counters *counters, const struct charge *charges, size_t count, int64_t now)
{
    struct counter_denial denial;

    return counters_admit(counters, &owners, charges, count, now, &denial) == 0 ? 0 : denial.retry_after;
}

/* Calls at irregular times, and compares each answer with a full list of what was admitted. */
static void compare_with_history(size_t max, int64_t span, int64_t slack)
{
    const struct charge charge = {"c", SCOPE_GRANT, span, (double)max, 1, .ceiling = false};
    CLEANUP(freep) int64_t *admitted = memory_new(30000, sizeof(*admitted));
    struct counters *counters = counters_new();
    uint32_t random = 1;
    size_t count = 0;
    int64_t now = 0;

    for (int i = 0; i < 30000; i++) {
        random = random * 1664525 + 1013904223;
        now += (random >> 8) % (span / (int64_t)max + 1);

        int64_t opening = count < max ? 0 : admitted[count - max] + span;
        int64_t wait = admit(counters, &charge, 1, now);

        if (wait) {
            assert_in_range(now + wait, opening, opening + slack);
        } else {
            assert_true(now >= opening);
            admitted[count++] = now;
        }
    }
    assert_in_range(count, 2 * max, 29999);
    counters_free(counters);
}

TEST(is_exact_for_ordinary_maxima)
{
    compare_with_history(1, 1000, 0);
    compare_with_history(10, 60000, 0);
    compare_with_history(WINDOW_EXACT_ENTRIES, 60000, 0);
}

TEST(errs_only_toward_denial_for_large_maxima)
{
    compare_with_history(5000, 600000, 600000 / WINDOW_SLICES);
}

TEST(a_window_stays_small_whatever_it_admits)
{
    struct window window = {.span = 100000};

    for (int64_t now = 0; now < 500000; now++) {
        window_expire(&window, now);
        window_add(&window, 1, now);
        assert_true(window.count <= WINDOW_EXACT_ENTRIES + WINDOW_SLICES + 1);
    }
    window_release(&window);
}

TEST(takes_every_charge_or_none)
{
    const struct charge charges[] = {{"a", SCOPE_GRANT, 1000, 2, 1, .ceiling = false},
                                     {"b", SCOPE_GRANT, 5000, 1, 1, .ceiling = false},
                                     {"c", SCOPE_GRANT, 1, 0, 1, .ceiling = false}};
    struct counters *counters = counters_new();

    assert_int_equal(admit(counters, charges, 3, 0), -1);
    assert_int_equal(admit(counters, charges, 2, 0), 0);
    assert_int_equal(admit(counters, charges, 2, 10), 4990);
    assert_int_equal(admit(counters, charges, 1, 20), 0);
    assert_int_equal(admit(counters, charges, 1, 30), 970);
    assert_int_equal(admit(counters, charges, 2, 30), 4970);
    counters_free(counters);
}

TEST(a_counter_is_its_owner_name_and_window)
{
    const struct charge charges[] = {{"a", SCOPE_SESSION, 1000, 1, 1, .ceiling = false},
                                     {"a", SCOPE_GRANT, 1000, 1, 1, .ceiling = false},
                                     {"b", SCOPE_GRANT, 1000, 1, 1, .ceiling = false},
                                     {"a", SCOPE_GRANT, 2000, 1, 1, .ceiling = false}};
    struct counters *counters = counters_new();

    for (size_t i = 0; i < ARRAY_SIZE(charges); i++)
        assert_int_equal(admit(counters, &charges[i], 1, 0), 0);
    counters_forget(counters, "session");
    assert_int_equal(admit(counters, &charges[0], 1, 0), 0);
    assert_int_equal(admit(counters, &charges[1], 1, 0), 1000);
    counters_free(counters);
}

TEST(a_call_that_names_a_counter_twice_counts_once)
{
    const struct charge charges[] = {{"a", SCOPE_GRANT, 1000, 5, 1, .ceiling = false},
                                     {"a", SCOPE_GRANT, 1000, 2, 1, .ceiling = false}};
    struct counters *counters = counters_new();

    assert_int_equal(admit(counters, charges, 2, 0), 0);
    assert_int_equal(admit(counters, charges, 2, 0), 0);
    assert_int_equal(admit(counters, charges, 2, 0), 1000);
    counters_free(counters);
}

TEST(a_clock_that_steps_back_frees_nothing)
{
    const struct charge charge = {"a", SCOPE_GRANT, 1000, 2, 1, .ceiling = false};
    struct counters *counters = counters_new();

    assert_int_equal(admit(counters, &charge, 1, 50000), 0);
    assert_int_equal(admit(counters, &charge, 1, 100), 0);
    assert_int_equal(admit(counters, &charge, 1, 2000), 49000);
    assert_int_equal(admit(counters, &charge, 1, 50999), 1);
    assert_int_equal(admit(counters, &charge, 1, 51000), 0);
    counters_free(counters);
}

TEST(drops_idle_counters)
{
    struct counters *counters = counters_new();

    for (int i = 0; i < 5000; i++) {
        CLEANUP(freep) char *name = memory_format("%d", i);

        assert_int_equal(
            admit(counters, &(struct charge){name, SCOPE_GRANT, 10, 1, 1, .ceiling = false}, 1, i), 0);
        assert_true(counters_count(counters) < 100);
    }
    counters_free(counters);
}

TEST(a_charge_crosses_the_control_socket_and_is_checked)
{
    cJSON *object =
        cJSON_Parse("{\"counter\":\"a\",\"scope\":\"global\",\"window\":60000,\"max\":10,\"amount\":1,"
                    "\"ceiling\":true}");
    struct charge got;
    struct error error;

    assert_int_equal(charge_from_json(object, &got, &error), 0);
    assert_string_equal(got.counter, "a");
    assert_true(got.scope == SCOPE_GLOBAL && got.window == 60000 && got.max == 10 && got.amount == 1);
    assert_true(got.ceiling);
    cJSON_SetNumberHelper(cJSON_GetObjectItem(object, "amount"), -1);
    assert_int_equal(charge_from_json(object, &got, &error), -EINVAL);
    assert_int_equal(charge_from_json(NULL, &got, &error), -EINVAL);
    cJSON_Delete(object);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(is_exact_for_ordinary_maxima),
        cmocka_unit_test(errs_only_toward_denial_for_large_maxima),
        cmocka_unit_test(a_window_stays_small_whatever_it_admits),
        cmocka_unit_test(takes_every_charge_or_none),
        cmocka_unit_test(a_counter_is_its_owner_name_and_window),
        cmocka_unit_test(a_call_that_names_a_counter_twice_counts_once),
        cmocka_unit_test(a_clock_that_steps_back_frees_nothing),
        cmocka_unit_test(drops_idle_counters),
        cmocka_unit_test(a_charge_crosses_the_control_socket_and_is_checked),
    };

    return cmocka_run_group_tests_name("counter", tests, NULL, NULL);
}
