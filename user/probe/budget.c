#include "probe/budget.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

const struct budget_limits budget_no_limits = {
    .max = {[0 ... LIMIT_SETTABLE - 1] = BUDGET_UNLIMITED},
};

/* Maps the near slots of an array, or the rest. */
static int map_part(const struct probe *probe, void *array, int fd, size_t slot_size, bool is_near)
{
    size_t size = probe->slots * slot_size;
    size_t near = MIN(size, roundup(BUDGET_NEAR_SLOTS * slot_size, (size_t)getpagesize()));
    size_t from = is_near ? 0 : near;
    void *part = mmap((char *)array + from, is_near ? near : size - near, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_FIXED, fd, (off_t)from);

    return part == MAP_FAILED ? -errno : 0;
}

static int map_parts(const struct probe *probe, bool is_near)
{
    return map_part(probe, probe->budgets, probe->budgets_fd, sizeof(struct budget), is_near)
               ?: map_part(probe, probe->disk_budgets, probe->disk_budgets_fd, sizeof(struct disk_budget),
                           is_near);
}

static void *reserve(size_t size)
{
    void *room = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return room == MAP_FAILED ? NULL : room;
}

int budget_map(struct probe *probe)
{
    probe->budgets = reserve(probe->slots * sizeof(struct budget));
    probe->disk_budgets = reserve(probe->slots * sizeof(struct disk_budget));
    probe->only_near = probe->slots > BUDGET_NEAR_SLOTS;
    return probe->budgets && probe->disk_budgets ? map_parts(probe, true) : -errno;
}

/* Two threads may both do this, to the same effect. */
static void map_rest(struct probe *probe)
{
    if (map_parts(probe, false) < 0)
        memory_exhausted();
    SHARED_STORE(probe->only_near, false);
}

uint32_t budget_slots_used(const struct probe *probe)
{
    return SHARED_LOAD(probe->state->crowded) ? probe->slots : MIN(probe->slots, BUDGET_NEAR_SLOTS);
}

void budget_create_host(struct probe *probe)
{
    probe->budgets[BUDGET_HOST] =
        (struct budget){.serial = 1, .kind = BUDGET_KIND_HOST, .limits = budget_no_limits};
}

struct budget *budget_at(const struct probe *probe, uint32_t index)
{
    if (index == BUDGET_NONE || index >= probe->slots)
        return NULL;
    if (index >= BUDGET_NEAR_SLOTS && SHARED_LOAD(probe->only_near))
        map_rest((struct probe *)probe);
    return &probe->budgets[index];
}

struct budget *budget_parent(const struct probe *probe, const struct budget *budget)
{
    return budget_at(probe, word_index(SHARED_LOAD(budget->use[METER_PROCESSES])));
}

struct disk_budget *budget_disk(const struct probe *probe, const struct budget *budget)
{
    return &probe->disk_budgets[budget_index(probe, budget)];
}

int64_t budget_use(const struct budget *budget, enum meter meter)
{
    return word_value(SHARED_LOAD(budget->use[meter]));
}

bool budget_running(const struct budget *budget)
{
    return budget_use(budget, METER_PROCESSES) > 0 || budget_use(budget, METER_THREADS) > 0;
}

void budget_copy_limits(struct budget_limits *shared, const struct budget_limits *limits)
{
    /* A word at a time, so that the probe never reads half of a number. */
    SHARED_STORE(shared->observed, limits->observed);
    SHARED_STORE(shared->refuse, limits->refuse);
    for (int limit = 0; limit < LIMIT_SETTABLE; limit++)
        __atomic_store_n(&shared->max[limit], limits->max[limit], __ATOMIC_RELAXED);
}

/* The index of the budget of the user whose share a child of `parent` comes from, or BUDGET_NONE. */
static uint32_t user_above(const struct probe *probe, const struct budget *parent)
{
    if (parent && parent->kind == BUDGET_USER)
        return budget_index(probe, parent);
    return parent && parent->kind == BUDGET_SESSION ? parent->session.user : BUDGET_NONE;
}

struct budget *budget_new(struct probe *probe, enum budget_kind kind, const struct budget *parent,
                          const struct budget_limits *limits)
{
    uint32_t user = user_above(probe, parent);

    assert(kind != BUDGET_FREE);
    for (int try = 0; try < BUDGET_CLAIM_TRIES; try++) {
        uint32_t serial = __sync_fetch_and_add(&probe->state->serials, 1);
        struct budget *budget = budget_at(probe, budget_slot(serial, probe->slots, try));

        if (budget_index(probe, budget) >= BUDGET_NEAR_SLOTS)
            SHARED_STORE(probe->state->crowded, true);
        if (!budget || !budget_slot_is_open(budget_index(probe, budget), user) ||
            !__sync_bool_compare_and_swap(&budget->serial, 0, serial))
            continue;
        for (int meter = 0; meter < METER_COUNT; meter++)
            budget->use[meter] = budget_index(probe, parent);
        budget->limits = *limits;
        *budget_disk(probe, budget) = (struct disk_budget){0};
        SHARED_STORE(budget->kind, kind);
        return budget;
    }
    return NULL;
}

/* Adds at each level from `from` up to, and not including, the first one that also lies above `other`. */
static void add_upwards(struct probe *probe, struct budget *from, const struct budget *other,
                        enum meter meter, int64_t amount)
{
    for (int depth = 0; from && depth < BUDGET_MAX_DEPTH && !budget_within(probe, other, from); depth++) {
        uint64_t word = __sync_fetch_and_add(&from->use[meter], word_make(amount, 0));

        if (meter < METER_CPU && word_value(word) + amount > from->peak[meter])
            from->peak[meter] = (uint32_t)(word_value(word) + amount);
        from = budget_at(probe, word_index(word));
    }
}

static void move_meter(struct probe *probe, struct budget *budget, enum meter meter, struct budget *parent)
{
    __u64 word = SHARED_LOAD(budget->use[meter]);

    while (!__atomic_compare_exchange_n(&budget->use[meter], &word,
                                        word_make(word_value(word), budget_index(probe, parent)), false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
        ;

    struct budget *old = budget_at(probe, word_index(word));

    add_upwards(probe, old, parent, meter, -word_value(word));
    add_upwards(probe, parent, old, meter, word_value(word));
}

/* Adds at the same levels as add_upwards(). */
static void add_written(const struct probe *probe, const struct budget *from, const struct budget *other,
                        int64_t bytes)
{
    for (int depth = 0; from && depth < BUDGET_MAX_DEPTH && !budget_within(probe, other, from); depth++) {
        __sync_fetch_and_add(&budget_disk(probe, from)->written, bytes);
        from = budget_parent(probe, from);
    }
}

/* The bytes are read before the parent changes. What the probe adds in between stays with the old parent, so
 * the new one never gets anything twice. */
static void move_meters(struct probe *probe, struct budget *budget, struct budget *parent)
{
    const struct budget *old = budget_parent(probe, budget);
    int64_t written = SHARED_LOAD(budget_disk(probe, budget)->written);

    for (int meter = 0; meter < METER_COUNT; meter++)
        move_meter(probe, budget, meter, parent);
    add_written(probe, old, parent, -written);
    add_written(probe, parent, old, written);
}

void budget_move(struct probe *probe, struct budget *job, struct budget *parent)
{
    /* Copy no peak if the parent stays the same. The job's own peak may include a fork that the parent's
     * limit then stopped. */
    if (budget_parent(probe, job) == parent)
        return;
    move_meters(probe, job, parent);
    for (int meter = 0; meter < METER_CPU; meter++) {
        if (job->peak[meter] > parent->peak[meter])
            parent->peak[meter] = job->peak[meter];
    }
    if (budget_disk(probe, job)->peak > budget_disk(probe, parent)->peak)
        budget_disk(probe, parent)->peak = budget_disk(probe, job)->peak;
}

void budget_detach(struct probe *probe, struct budget *budget)
{
    move_meters(probe, budget, NULL);
}

void budget_clear_running(struct probe *probe, struct budget *job)
{
    struct budget *container = budget_at(probe, job->job.container_budget);

    for (int meter = 0; meter < METER_CPU; meter++) {
        int64_t use = budget_use(job, meter);

        add_upwards(probe, job, NULL, meter, -use);
        add_upwards(probe, container, NULL, meter, -use);
    }
}

void budget_free(struct probe *probe, struct budget *budget)
{
    if (!budget || budget_running(budget))
        return;

    struct budget *container =
        budget->kind == BUDGET_JOB ? budget_at(probe, budget->job.container_budget) : NULL;

    if (container && __sync_sub_and_fetch(&container->container.holders, 1) == 0)
        budget_free(probe, container);
    /* Un-reaped children may outlast their job. The probe then finds another serial, and refunds nothing. */
    move_meter(probe, budget, METER_UNREAPED, NULL);
    SHARED_STORE(budget->kind, BUDGET_FREE);
    memset(budget, 0, offsetof(struct budget, serial));
    memset(&budget->hit, 0, sizeof(*budget) - offsetof(struct budget, hit));
    SHARED_STORE(budget->serial, 0);
}

void budget_end(struct budget *budget)
{
    __sync_bool_compare_and_swap(&budget->ending, 0, ENDING_BY_DAEMON);
}

bool budget_ending(const struct probe *probe, const struct budget *budget)
{
    for (int depth = 0; budget && depth < BUDGET_MAX_DEPTH; depth++) {
        if (SHARED_LOAD(budget->ending))
            return true;
        budget = budget_parent(probe, budget);
    }
    return false;
}

bool budget_within(const struct probe *probe, const struct budget *budget, const struct budget *outer)
{
    for (int depth = 0; budget && depth < BUDGET_MAX_DEPTH; depth++) {
        if (budget == outer)
            return true;
        budget = budget_parent(probe, budget);
    }
    return false;
}
