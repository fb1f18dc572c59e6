/* A model of a machine under `on_limit: wait`. Seeded calls grow, are stopped by the probe's own rule, and
 * are resumed and let in by the daemon's. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/memory.h"
#include "daemon/core/ceiling.h"
#include "daemon/rules/waiting.h"
#include "unit.h"

enum {
    SEEDS = 400,
    USERS = 3,
    LEVELS = 1 + USERS, /* the host, and each user */
    CALLS = 30,
    TICK_MS = 10,
    MOST_TICKS = 200000,
    NEVER_QUIET_MS = 1 << 30,
    HOST_PAGES = 25600,
    HOST_PROCESSES = 200,
};

enum state {
    NOT_YET,
    HELD,
    RUNNING,
    DONE
};

struct model_call {
    struct wait_call plan;
    enum state state;
    int user;
    int arrives_at;
    int ticks_at_peak;
    uint64_t turn;
    int64_t use[WAIT_METERS];
    int64_t peak[WAIT_METERS];
    int64_t pace[WAIT_METERS];
    int overtaken_by[USERS]; /* calls that were let in while it was its user's next */
};

struct model {
    unsigned short random[3];
    struct wait_level levels[LEVELS];
    struct model_call calls[CALLS];
    struct wait_call *running[CALLS]; /* in the order in which they were let in */
    size_t running_count;
    uint64_t served;
    bool only_host_waits;
    int pauses;
    int holds;
};

static int64_t pick(struct model *model, int64_t least, int64_t most)
{
    return least + nrand48(model->random) % (most - least + 1);
}

static void make_call(struct model *model, struct model_call *call)
{
    /* One user has most of the calls, and sends them at once. */
    call->user = pick(model, 0, 3) ? 0 : (int)pick(model, 1, USERS - 1);
    call->arrives_at = call->user ? (int)pick(model, 0, 300) : (int)pick(model, 0, 3);
    call->ticks_at_peak = (int)pick(model, 0, 80);
    call->plan.level = &model->levels[model->only_host_waits ? 0 : 1 + call->user];
    call->plan.awaits_reply = true;
    for (enum wait_meter meter = 0; meter < WAIT_METERS; meter++) {
        int64_t shared = MIN(call->plan.level->max[meter], model->levels[0].max[meter]);
        bool has_limit = pick(model, 0, 3);
        int64_t limit = pick(model, shared / 10, shared * 3 / 4);

        call->plan.lowest_above[meter] = shared;
        call->plan.limit[meter] = has_limit ? limit : WAIT_UNBOUNDED;
        call->peak[meter] = has_limit ? pick(model, limit / 2, limit) : pick(model, 1, shared * 2 / 5);
        call->pace[meter] = pick(model, 1, shared / 8);
    }
}

static void make_model(struct model *model, unsigned seed)
{
    *model = (struct model){.random = {seed, 1, 2}, .only_host_waits = seed % 2};
    model->levels[0] = (struct wait_level){.max = {HOST_PAGES, HOST_PROCESSES}};
    for (int user = 1; user < LEVELS; user++)
        model->levels[user] = (struct wait_level){.above = &model->levels[0],
                                                  .max = {pick(model, HOST_PAGES / 2, HOST_PAGES),
                                                          pick(model, HOST_PROCESSES / 2, HOST_PROCESSES)}};
    for (int i = 0; i < CALLS; i++)
        make_call(model, &model->calls[i]);
}

static void take(struct model_call *call, enum wait_meter meter, int64_t amount)
{
    call->use[meter] += amount;
    for (struct wait_level *level = call->plan.level; level; level = level->above) {
        level->use[meter] += amount;
        /* Beyond these, the probe would kill or refuse. */
        assert_true(level->use[meter] <=
                    level->max[meter] + (meter == WAIT_MEMORY ? level->max[meter] / 10 : 0));
    }
}

/* What the probe does after the call has grown. */
static bool probe_stops(const struct model_call *call, enum wait_meter meter)
{
    for (const struct wait_level *level = call->plan.level; level; level = level->above) {
        const struct model_call *first = (const struct model_call *)level->first;
        struct wait_use use = {level->use[meter], first ? first->use[meter] : 0, call->use[meter],
                               first == call, 0};

        if (wait_action_at(&level->bounds[meter], &use) != WAIT_GO_ON)
            return true;
    }
    return call->use[meter] > call->plan.most[meter];
}

static void run_call(struct model *model, struct model_call *call)
{
    bool is_at_peak = true;

    for (enum wait_meter meter = 0; meter < WAIT_METERS; meter++) {
        int64_t goal = MIN(call->use[meter] + call->pace[meter], call->peak[meter]);

        while (!call->plan.wanted && call->use[meter] < goal) {
            take(call, meter, meter == WAIT_MEMORY ? MIN(32, goal - call->use[meter]) : 1);
            call->plan.wanted = (unsigned)probe_stops(call, meter) << meter;
            model->pauses += call->plan.wanted != 0;
            /* Each of its other processes may fork too, before that one is stopped. */
            if (call->plan.wanted && meter == WAIT_PROCESSES && call->plan.level->first != &call->plan)
                take(call, meter,
                     pick(model, 0, MIN(call->use[meter] - 2, call->peak[meter] - call->use[meter])));
        }
        is_at_peak &= call->use[meter] == call->peak[meter];
    }
    if (call->plan.wanted || !is_at_peak || call->ticks_at_peak-- > 0)
        return;
    call->state = DONE;
    for (enum wait_meter meter = 0; meter < WAIT_METERS; meter++)
        take(call, meter, -call->use[meter]);
}

static struct model_call *next_held(struct model *model, int user, uint64_t after_turn)
{
    struct model_call *next = NULL;

    for (struct model_call *call = model->calls; call < model->calls + CALLS; call++) {
        if (call->state == HELD && call->user == user && call->turn > after_turn &&
            (!next || call->turn < next->turn))
            next = call;
    }
    return next;
}

static void arrive(struct model *model, struct model_call *call)
{
    uint64_t last = 0;

    for (const struct model_call *other; (other = next_held(model, call->user, last));)
        last = other->turn;
    call->turn = wait_turn(last, model->served);
    call->state = HELD;
}

static void let_in(struct model *model, struct model_call *call)
{
    /* Under one limit for all, a user's next call waits for at most two calls of each other user. */
    for (int user = 0; user < USERS && model->only_host_waits; user++) {
        struct model_call *next = user == call->user ? NULL : next_held(model, user, 0);

        assert_true(!next || ++next->overtaken_by[call->user] <= 2);
    }
    call->state = RUNNING;
    call->plan.most[WAIT_MEMORY] = call->plan.most[WAIT_PROCESSES] = WAIT_UNBOUNDED;
    model->served = MAX(model->served, call->turn);
    model->running[model->running_count++] = &call->plan;
    take(call, WAIT_PROCESSES, 1);
}

static void admit_held(struct model *model)
{
    struct model_call *admitted[CALLS];
    int64_t use[LEVELS][WAIT_METERS];
    size_t count = 0;

    for (int i = 0; i < LEVELS; i++)
        memcpy(use[i], model->levels[i].use, sizeof(use[i]));
    for (uint64_t turn = 1; turn <= 2 * (uint64_t)CALLS; turn++) {
        for (struct model_call *call = model->calls; call < model->calls + CALLS; call++) {
            if (call->state != HELD || call->turn != turn)
                continue;
            if (wait_shortage_at_start(call->plan.level).level) {
                model->holds++;
                continue;
            }
            wait_count_starting(call->plan);
            admitted[count++] = call;
        }
    }
    /* The daemon reads the levels' use anew for each round. */
    for (int i = 0; i < LEVELS; i++)
        memcpy(model->levels[i].use, use[i], sizeof(use[i]));
    for (size_t i = 0; i < count; i++)
        let_in(model, admitted[i]);
}

/* The daemon's round. Returns how many calls are not done. */
static int plan(struct model *model, int tick)
{
    struct wait_level *levels[LEVELS];
    size_t kept = 0;
    int left = 0;
    int going = 0;

    for (int i = 0; i < LEVELS; i++)
        levels[i] = &model->levels[i];
    for (size_t i = 0; i < model->running_count; i++) {
        struct model_call *call = (struct model_call *)model->running[i];

        wait_measure(&call->plan, call->use, (int64_t)(tick + 1) * TICK_MS, NEVER_QUIET_MS);
        if (call->state == RUNNING)
            model->running[kept++] = &call->plan;
    }
    model->running_count = kept;
    wait_plan(levels, LEVELS, model->running, kept);
    for (size_t i = 0; i < kept; i++) {
        if (!model->running[i]->shortage.level)
            model->running[i]->wanted = 0;
        going += !model->running[i]->wanted;
    }
    /* The oldest call is never kept waiting, and so the limits never have to kill. */
    assert_true(!kept || (going && !model->running[0]->wanted));
    for (int i = 0; i < LEVELS; i++)
        assert_false(levels[i]->is_stuck[WAIT_MEMORY]);
    for (struct model_call *call = model->calls; call < model->calls + CALLS; call++) {
        if (call->state == NOT_YET && call->arrives_at <= tick)
            arrive(model, call);
        left += call->state != DONE;
    }
    return left;
}

TEST(some_call_can_always_go_on_and_no_user_starves)
{
    static struct model model;
    int pauses = 0;
    int holds = 0;

    for (unsigned seed = 0; seed < SEEDS; seed++) {
        make_model(&model, seed);
        for (int tick = 0; plan(&model, tick); tick++) {
            if (tick == MOST_TICKS)
                fail_msg("the calls of seed %u do not finish", seed);

            size_t planned = model.running_count;
            size_t offset = (size_t)pick(&model, 0, CALLS);

            admit_held(&model);
            for (size_t i = 0; i < planned; i++)
                run_call(&model, (struct model_call *)model.running[(i + offset) % planned]);
        }
        pauses += model.pauses;
        holds += model.holds;
    }
    assert_true(pauses > SEEDS * CALLS / 2 && holds > SEEDS * CALLS);
}

static struct wait_call call_of(struct wait_level *level, int64_t limit, int64_t use)
{
    level->use[WAIT_MEMORY] += use;
    return (struct wait_call){
        level, {use}, {limit, WAIT_UNBOUNDED}, {WAIT_UNBOUNDED, WAIT_UNBOUNDED}, .awaits_reply = true};
}

static int64_t room_of_others(int64_t limit, int64_t use, int64_t servers)
{
    struct wait_level level = {.max = {1000, WAIT_UNBOUNDED}, .use = {servers}};
    struct wait_call call = call_of(&level, limit, use);

    wait_plan((struct wait_level *[]){&level}, 1, (struct wait_call *[]){&call}, 1);
    return level.bounds[WAIT_MEMORY].others - servers;
}

TEST(the_room_that_is_kept_follows_the_limit_of_the_oldest_call)
{
    assert_int_equal(room_of_others(400, 0, 0), 600);
    assert_int_equal(room_of_others(400, 300, 100), 500);
    assert_int_equal(room_of_others(950, 0, 100), 0);
    assert_int_equal(room_of_others(WAIT_UNBOUNDED, 0, 0), 500);
    assert_int_equal(room_of_others(WAIT_UNBOUNDED, 600, 200), 100);
    assert_int_equal(room_of_others(1000, 0, 0), 500);
}

TEST(a_later_call_keeps_its_room_even_if_an_idle_one_never_replies)
{
    struct wait_level level = {.max = {1400, WAIT_UNBOUNDED}};
    struct wait_call calls[] = {call_of(&level, 1000, 320), call_of(&level, 1000, 0),
                                call_of(&level, 1000, 100)};

    calls[2].wanted = 1U << WAIT_MEMORY;
    for (int is_idle = 0; is_idle < 2; is_idle++) {
        calls[0].is_idle = is_idle;
        wait_plan((struct wait_level *[]){&level}, 1, (struct wait_call *[]){calls, calls + 1, calls + 2}, 3);
        assert_ptr_equal(calls[2].shortage.level, is_idle ? &level : NULL);
    }
}

TEST(calls_that_start_together_leave_room_for_one_of_them_before_any_has_a_process)
{
    struct wait_level level = {.max = {2560, WAIT_UNBOUNDED}};
    struct wait_call call = call_of(&level, 1000, 0);

    wait_plan((struct wait_level *[]){&level}, 1, NULL, 0);
    wait_count_starting(call);
    assert_int_equal(level.bounds[WAIT_MEMORY].others, 2560);
    wait_count_starting(call);
    assert_int_equal(level.bounds[WAIT_MEMORY].others, 2560 - 1000 + level.bounds[WAIT_MEMORY].small);
}

TEST(a_call_that_does_not_grow_becomes_quiet_until_it_grows_again)
{
    struct wait_level level = {.max = {25600, WAIT_UNBOUNDED}};
    struct wait_call call = {.level = &level, .awaits_reply = true};

    wait_measure(&call, (int64_t[]){500, 1}, 1, 1000);
    wait_measure(&call, (int64_t[]){600, 1}, 1000, 1000);
    assert_false(call.is_quiet);
    wait_measure(&call, (int64_t[]){600, 1}, 1001, 1000);
    assert_true(call.is_quiet);
    wait_measure(&call, (int64_t[]){601, 1}, 1002, 1000);
    assert_false(call.is_quiet);
    wait_measure(&call, (int64_t[]){100, 1}, 3000, 1000);
    assert_true(call.is_quiet);
    wait_measure(&call, (int64_t[]){100, 2}, 3001, 1000);
    assert_false(call.is_quiet);
}

static struct resources session_limits_under(const char *text)
{
    CLEANUP(closep) int fd = memfd_create("ceiling", 0);
    CLEANUP(freep) char *path = memory_format("/proc/self/fd/%d", fd);
    struct ceiling *ceiling = NULL;

    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    assert_int_equal(ceiling_load(path, &ceiling, &(struct error){0}), 0);

    struct resources limits = ceiling_session(ceiling);

    ceiling_free(ceiling);
    return limits;
}

TEST(a_ceiling_with_a_timeout_bounds_the_max_wait_of_sessions)
{
    assert_int_equal(session_limits_under("version: '1'").given, 0);
    assert_int_equal(
        session_limits_under("version: '1'\nresources: {call: {timeout: 1h}}").value[RESOURCE_MAX_WAIT],
        120000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(some_call_can_always_go_on_and_no_user_starves),
        cmocka_unit_test(the_room_that_is_kept_follows_the_limit_of_the_oldest_call),
        cmocka_unit_test(a_later_call_keeps_its_room_even_if_an_idle_one_never_replies),
        cmocka_unit_test(calls_that_start_together_leave_room_for_one_of_them_before_any_has_a_process),
        cmocka_unit_test(a_call_that_does_not_grow_becomes_quiet_until_it_grows_again),
        cmocka_unit_test(a_ceiling_with_a_timeout_bounds_the_max_wait_of_sessions),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
