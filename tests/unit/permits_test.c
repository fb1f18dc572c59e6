#include "scratch.h"

#include <pthread.h>

#include "state/database.h"
#include "state/permit_lock.h"
#include "state/permits.h"

#define NOW INT64_C(1700000002000)
#define HOUR INT64_C(3600000)

static const struct charge thousand = {"calls", SCOPE_GRANT, HOUR, 1000, 1, .ceiling = false};

static struct state_call call_of(const struct charge *charge)
{
    return (struct state_call){1000, "0123456789ab", "shell", "ann", .charges = charge, .charge_count = 1};
}

static struct state *open_state(const char *directory)
{
    struct state *opened = NULL;
    struct error error;

    assert_int_equal(state_open(directory, false, &opened, &error), 0);
    return opened;
}

static struct permits *take(struct state *store, const struct charge *charge, int64_t now)
{
    struct state_call call = call_of(charge);

    return permits_take(store, &call, now);
}

static bool admits(struct state *store, double amount, int64_t now)
{
    struct charge charge = thousand;
    struct state_call call = call_of(&charge);
    struct counter_denial denial;
    struct error error;

    charge.amount = amount;
    return state_admit(store, &call, now, &denial, &error) == 0;
}

TEST(only_the_permits_that_were_used_stay_counted)
{
    const char *directories[] = {NULL, scratch};

    for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
        struct state *store = open_state(directories[i]);
        struct permits *permits = take(store, &thousand, NOW);

        assert_int_equal(permits_left(permits), 10);
        assert_true(permits_use(permits) && permits_use(permits) && permits_use(permits));
        permits_return(permits, NOW + 1);
        assert_true(admits(store, 997, NOW + 2));
        assert_false(admits(store, 1, NOW + 2));
        state_free(store);
    }
}

TEST(a_permit_counts_for_a_whole_window_after_its_last_valid_moment)
{
    struct state *store = open_state(NULL);
    struct permits *permits = take(store, &thousand, NOW);

    while (permits_use(permits))
        ;
    permits_return(permits, NOW);
    assert_false(admits(store, 991, NOW + PERMITS_VALID_MS + HOUR - 1));
    assert_true(admits(store, 1000, NOW + PERMITS_VALID_MS + HOUR));
    state_free(store);
}

TEST(counters_that_permits_could_not_keep_exact_get_none)
{
    struct state *store = open_state(NULL);
    struct charge charges[] = {thousand, thousand, thousand, thousand,
                               thousand, thousand, thousand, thousand};

    charges[0].max = 199;
    charges[1].amount = 0;
    charges[2].amount = 1.5;
    charges[3].refundable = true;
    charges[4].window = 1000;
    charges[5].ceiling = true;
    charges[6].calendar = true;
    charges[7].has_lower_max = true;
    for (size_t i = 0; i < ARRAY_SIZE(charges); i++)
        assert_null(take(store, &charges[i], NOW - NOW % HOUR - DATABASE_TIMEOUT_MS));
    assert_true(admits(store, 891, NOW));
    assert_null(take(store, &thousand, NOW));
    assert_true(admits(store, 109, NOW));
    state_free(store);
}

static void *return_soon(void *permits)
{
    (void)usleep(20000);
    permits_return(permits, NOW);
    return NULL;
}

TEST(a_call_that_does_not_fit_waits_for_the_permits_of_another_daemon)
{
    struct state *lender = open_state(scratch);
    struct state *other = open_state(scratch);
    struct permits *permits = take(lender, &thousand, NOW);
    struct charge unrelated = {"others", SCOPE_GRANT, HOUR, 1000, 1, .ceiling = false};
    struct state_call calls[] = {call_of(&thousand), call_of(&unrelated)};
    pthread_t thread;

    assert_true(permit_lock_is_worth_waiting(other, &calls[0], 0));
    assert_false(permit_lock_is_worth_waiting(other, &calls[1], 0));
    assert_int_equal(pthread_create(&thread, NULL, return_soon, permits), 0);
    assert_true(admits(other, 1000, NOW));
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_false(permit_lock_is_worth_waiting(other, &calls[0], 0));
    state_free(lender);
    state_free(other);
}

TEST(a_daemon_that_keeps_its_permits_holds_up_only_one_call)
{
    struct state *lender = open_state(scratch);
    struct state *other = open_state(scratch);
    struct permits *permits = take(lender, &thousand, NOW);
    struct state_call call = call_of(&thousand);

    assert_false(admits(other, 991, NOW));
    assert_false(permit_lock_is_worth_waiting(other, &call, 0));
    permits_return(permits, NOW);
    assert_false(admits(other, 1001, NOW));
    permits = take(lender, &thousand, NOW);
    assert_true(permit_lock_is_worth_waiting(other, &call, 0));
    permits_return(permits, NOW);
    state_free(lender);
    state_free(other);
}

TEST(a_denial_does_not_wait_for_permits_of_a_counter_that_has_room)
{
    struct state *lender = open_state(scratch);
    struct state *other = open_state(scratch);
    struct permits *permits = take(lender, &thousand, NOW);
    struct charge charges[] = {thousand, {"none", SCOPE_GRANT, HOUR, 0, 1, .ceiling = false}};
    struct state_call call = call_of(charges);
    struct counter_denial denial;
    struct error error;

    call.charge_count = ARRAY_SIZE(charges);
    assert_int_equal(state_admit(other, &call, NOW, &denial, &error), -EDQUOT);
    /* A wait would have marked that lock as overdue. */
    assert_true(permit_lock_is_worth_waiting(other, &call, 0));
    permits_return(permits, NOW);
    state_free(lender);
    state_free(other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(only_the_permits_that_were_used_stay_counted),
        SCRATCH_TEST(a_permit_counts_for_a_whole_window_after_its_last_valid_moment),
        SCRATCH_TEST(counters_that_permits_could_not_keep_exact_get_none),
        SCRATCH_TEST(a_call_that_does_not_fit_waits_for_the_permits_of_another_daemon),
        SCRATCH_TEST(a_daemon_that_keeps_its_permits_holds_up_only_one_call),
        SCRATCH_TEST(a_denial_does_not_wait_for_permits_of_a_counter_that_has_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
