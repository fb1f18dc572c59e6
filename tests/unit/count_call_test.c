/* Policies and their counters together, against a list of all that was admitted. */
#include "policy_text.h"
#include "scratch.h"

#include "state/state.h"

enum {
    CALLS = 1500,
    SECOND = 1000,
};

static const char policy_text[] =
    "all_tools: {rate_limit: 9/2s}\n"
    "tools:\n"
    "  pay:\n"
    "    limits: [{counter: spend, max: 12, window: 3s, increment_from: args.n}]\n"
    "    rules:\n"
    "      - name: cap\n"
    "        conditions: [{path: state.pay.total, op: lt, value: 8}]\n"
    "        state: {counter: total, window: second, increment_from: args.n}\n"
    "  ship:\n"
    "    limits: [{counter: spend, max: 9, window: 3s}]\n"
    "    rules: [{name: quiet, conditions: [{path: state.pay.total, op: lte, value: 4}]}]\n";

struct entry {
    int64_t number;
    int64_t time;
    double amount;
    bool refundable;
};

struct history {
    int64_t span;
    bool calendar;
    struct entry entries[CALLS];
    size_t count;
};

struct model {
    struct history calls[2]; /* of each session */
    struct history spend;
    struct history total;
};

static bool is_current(const struct history *history, const struct entry *entry, int64_t now)
{
    return history->calendar ? entry->time / history->span >= now / history->span
                             : now - entry->time < history->span;
}

static double history_sum(const struct history *history, int64_t now)
{
    double sum = 0;

    for (size_t i = 0; i < history->count; i++)
        sum += is_current(history, &history->entries[i], now) ? history->entries[i].amount : 0;
    return sum;
}

static void history_add(struct history *history, struct entry entry)
{
    history->entries[history->count++] = entry;
}

static void history_refund(struct history *history, int64_t number)
{
    for (size_t i = 0; i < history->count; i++)
        if (history->entries[i].number == number && history->entries[i].refundable)
            history->entries[i].amount = 0;
}

static bool model_fits(const struct model *model, bool pays, int session, double amount, int64_t now)
{
    double spend = history_sum(&model->spend, now);
    double total = history_sum(&model->total, now);

    return history_sum(&model->calls[session], now) + 1 <= 9 &&
           (pays ? spend + amount <= 12 && total + amount < 8 : spend + 1 <= 9 && total <= 4);
}

static void model_add(struct model *model, bool pays, int session, struct entry entry)
{
    struct entry call = {entry.number, entry.time, 1, false};

    history_add(&model->calls[session], call);
    history_add(&model->spend, pays ? entry : call);
    if (pays)
        history_add(&model->total, entry);
}

static struct state_call identify(int64_t number)
{
    return (struct state_call){
        .session = number % 2 ? "odd" : "even", .name = "shop", .grant = "ann", .number = number};
}

static bool admit(struct state *store, const struct policy *policy, bool pays, const struct entry *entry)
{
    CLEANUP(freep) char *arguments = memory_format("{'n':%g}", entry->amount);
    CLEANUP(verdict_release) struct verdict verdict;
    struct state_call call = identify(entry->number);
    struct counter_denial denial;
    struct error error;

    decide(policy, pays ? "pay" : "ship", arguments, &verdict);
    assert_int_equal(verdict.decision, DECISION_ALLOW);
    call.charges = verdict.charges;
    call.charge_count = verdict.charge_count;

    int r = state_admit(store, &call, entry->time, &denial, &error);

    assert_true(r == 0 || r == -EDQUOT);
    return r == 0;
}

/* The clock mostly creeps, and sometimes leaps or is set back. While it is behind, nothing may be admitted
 * that the model, whose clock never goes back, would deny; when it has left that time behind, they agree
 * exactly. */
static void compare(const char *directory, unsigned short seed)
{
    CLEANUP(policy_freep) struct policy *policy = parsed(policy_text);
    CLEANUP(freep) struct model *model = memory_new(1, sizeof(*model));
    unsigned short random[3] = {seed, 1, 2};
    int64_t now = INT64_C(1700000000000);
    int64_t latest = now;
    int64_t exact_from = now;
    size_t compared[2] = {0};
    struct state *store = NULL;
    struct error error;

    model->calls[0].span = model->calls[1].span = 2 * (int64_t)SECOND;
    model->spend.span = 3 * (int64_t)SECOND;
    model->total.span = SECOND;
    model->total.calendar = true;
    assert_int_equal(state_open(directory, true, &store, &error), 0);
    for (int64_t number = 1; number <= CALLS; number++) {
        long sandboxes = nrand48(random) % 200;
        bool pays = nrand48(random) % 3;
        int session = (int)(number % 2);

        now += sandboxes == 0  ? -(nrand48(random) % 2000)
               : sandboxes < 4 ? nrand48(random) % 9000
                               : nrand48(random) % 8 * 25;
        if (now < latest)
            exact_from = latest + model->spend.span;
        latest = now > latest ? now : latest;

        struct entry entry = {number, now, (double)(nrand48(random) % 12) / 4, true};
        bool fits = model_fits(model, pays, session, entry.amount, latest);
        bool admitted = admit(store, policy, pays, &entry);

        if (admitted != fits && (admitted || now >= exact_from))
            fail_msg("seed %u, call %d: admitted %d", seed, (int)number, admitted);
        compared[admitted] += now >= exact_from;
        if (admitted)
            model_add(model, pays, session, entry);

        struct state_call failed = identify(number - nrand48(random) % 20);

        if (nrand48(random) % 4 == 0) {
            state_settle(store, &failed, true, now);
            history_refund(&model->spend, failed.number);
            history_refund(&model->total, failed.number);
        }
    }
    state_free(store);
    assert_true(compared[false] > CALLS / 10 && compared[true] > CALLS / 10);
}

TEST(counters_in_memory_follow_the_model)
{
    for (unsigned short seed = 1; seed <= 12; seed++)
        compare(NULL, seed);
}

TEST(stored_counters_follow_the_model)
{
    compare(scratch, 99);
}

/* 0 if the call is admitted, or else how long it must wait. */
static int64_t wait_at(struct state *store, const struct charge *charge, int64_t now)
{
    struct state_call call = identify(1);
    struct counter_denial denial;
    struct error error;

    call.charges = charge;
    call.charge_count = 1;

    int r = state_admit(store, &call, now, &denial, &error);

    assert_true(r == 0 || r == -EDQUOT);
    return r ? denial.retry_after : 0;
}

TEST(a_call_under_a_clock_a_year_ahead_is_held_for_one_more_window)
{
    const int64_t day = INT64_C(86400000);
    const int64_t now = 20000 * day + 250;
    const struct charge sliding = {"sliding", SCOPE_GLOBAL, SECOND, 1, .amount = 1};
    const struct charge calendar = {"calendar", SCOPE_GLOBAL, SECOND, 1, 1, .calendar = true};
    const struct charge daily = {"daily", SCOPE_GLOBAL, day, 1, 1, .calendar = true};

    for (int stored = 0; stored < 2; stored++) {
        struct state *store = NULL;
        struct error error;

        assert_int_equal(state_open(stored ? scratch : NULL, true, &store, &error), 0);
        assert_int_equal(wait_at(store, &sliding, now + 365 * day), 0);
        assert_int_equal(wait_at(store, &calendar, now + 365 * day), 0);
        assert_int_equal(wait_at(store, &sliding, now), 1000);
        assert_int_equal(wait_at(store, &calendar, now), 750);
        assert_int_equal(wait_at(store, &calendar, now + 750), 0);
        assert_int_equal(wait_at(store, &sliding, now + 999), 1);
        assert_int_equal(wait_at(store, &sliding, now + 1000), 0);

        /* A step back over midnight does not give the new day's call back. */
        assert_int_equal(wait_at(store, &daily, now), 0);
        assert_true(wait_at(store, &daily, now - day / 24) > day);
        assert_true(wait_at(store, &daily, now + 1) > 0);
        state_free(store);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counters_in_memory_follow_the_model),
        SCRATCH_TEST(stored_counters_follow_the_model),
        SCRATCH_TEST(a_call_under_a_clock_a_year_ahead_is_held_for_one_more_window),
    };

    return cmocka_run_group_tests_name("count_call", tests, NULL, NULL);
}
