#include <errno.h>

#include "daemon/dashboard/auth.h"
#include "daemon/dashboard/usage_series.h"
#include "unit.h"

static struct pass issue(struct passes *passes, uid_t uid, int64_t now)
{
    const struct pass *pass = NULL;
    struct error error;

    assert_int_equal(passes_issue(passes, uid, false, now, &pass, &error), 0);
    return pass ? *pass : (struct pass){0};
}

TEST(tickets_and_tokens_expire)
{
    CLEANUP(passes_release) struct passes passes;

    passes_init(&passes);

    struct pass pass = issue(&passes, 1000, 0);

    assert_null(passes_redeem(&passes, &pass.ticket, PASSES_TICKET_LIFE));
    assert_non_null(passes_redeem(&passes, &pass.ticket, PASSES_TICKET_LIFE - 1));
    assert_non_null(passes_find(&passes, &pass.token, PASSES_TOKEN_LIFE - 1));
    assert_null(passes_find(&passes, &pass.token, PASSES_TOKEN_LIFE));
}

TEST(no_user_ends_anothers_token_or_keeps_root_out)
{
    CLEANUP(passes_release) struct passes passes;
    const struct pass *refused = NULL;
    struct error error;

    passes_init(&passes);

    struct pass other = issue(&passes, 1, 0);
    struct pass own = issue(&passes, 2, 0);

    for (int i = 0; i < PASSES_PER_USER; i++)
        (void)issue(&passes, 2, 0);
    assert_null(passes_find(&passes, &own.token, 0));
    for (uid_t i = 1 + PASSES_PER_USER; i < PASSES_MAX; i++)
        (void)issue(&passes, 100 + i, 0);
    assert_int_equal(passes_issue(&passes, 3, false, 0, &refused, &error), -EBUSY);
    (void)issue(&passes, 0, 0);
    assert_non_null(passes_find(&passes, &other.token, 0));
    (void)issue(&passes, 3, PASSES_TOKEN_LIFE);
}

TEST(a_spike_between_samples_survives_a_day_in_bounded_room)
{
    CLEANUP(trace_release) struct trace trace = {0};
    size_t spikes = 0;

    while (trace.due < 24 * 60 * 60 * 1000)
        trace_add(&trace, trace.due, (struct level){1, 10}, (struct level){trace.due < 1000 ? 1 : 50, 10});
    assert_in_range(trace.count, TRACE_MAX_POINTS / 2, TRACE_MAX_POINTS);
    for (size_t i = 0; i < trace.count; i++)
        spikes += trace.points[i].level.processes == 50;
    assert_int_equal(spikes, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tickets_and_tokens_expire),
        cmocka_unit_test(no_user_ends_anothers_token_or_keeps_root_out),
        cmocka_unit_test(a_spike_between_samples_survives_a_day_in_bounded_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
