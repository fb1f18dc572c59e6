#include "probe/fence_rules.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>
#include <sys/param.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/proc/command_words.h"
#include "base/proc/unprivileged.h"
#include "probe/budget.h"

static int map_fd(const struct probe *probe, const char *name)
{
    return bpf_object__find_map_fd_by_name(probe->object, name);
}

static struct rule_program_key program_key(uint32_t generation, const char *text, bool is_prefix)
{
    size_t length = strnlen(text, RULE_TEXT_SIZE - 1);
    struct rule_program_key key = {.bits = 8 * (1 + length + !is_prefix), .generation = (uint8_t)generation};

    memcpy(key.text, text, length);
    return key;
}

/* Removes the entries whose key has `generation` in the byte at `offset`. */
static void remove_generation(int map, size_t key_size, size_t offset, uint32_t generation)
{
    CLEANUP(buffer_release) struct buffer unwanted = {0};
    char key[sizeof(struct rule_program_key)] = {0};

    /* The keys are collected first, because a walk starts over when the key that it stands on is removed. */
    for (const void *last = NULL; bpf_map_get_next_key(map, last, key) == 0; last = key) {
        if ((uint8_t)key[offset] == generation)
            buffer_add(&unwanted, key, key_size);
    }
    for (size_t at = 0; at < unwanted.length; at += key_size)
        (void)bpf_map_delete_elem(map, unwanted.data + at);
}

static void remove_entries(const struct probe *probe, uint32_t generation)
{
    remove_generation(map_fd(probe, "rule_programs"), sizeof(struct rule_program_key),
                      offsetof(struct rule_program_key, generation), generation);
    remove_generation(map_fd(probe, "rule_users"), sizeof(struct rule_user_key),
                      offsetof(struct rule_user_key, generation), generation);
}

static uint64_t hash_name(const struct fence_user_entry *entry)
{
    return hash_keyed((const uint64_t[]){entry->is_group, 0}, entry->name, strlen(entry->name));
}

int64_t fence_rules_recall_id(const struct probe *probe, const struct fence_user_entry *entry)
{
    uint64_t name = hash_name(entry);
    uint32_t id;

    return bpf_map_lookup_elem(map_fd(probe, "rule_accounts"), &name, &id) < 0 ? -1 : (int64_t)id;
}

/* Several rules and overrides may name the same user. */
static int add_user(const struct probe *probe, uint32_t generation, const struct fence_user_entry *entry,
                    uint32_t id)
{
    struct rule_user_key key = {.id = id, .is_group = entry->is_group, .generation = generation};
    struct rule_user user = entry->user;
    uint64_t name = hash_name(entry);

    (void)bpf_map_update_elem(map_fd(probe, "rule_accounts"), &name, &id, BPF_ANY);
    (void)bpf_map_lookup_elem(map_fd(probe, "rule_users"), &key, &user);
    user.sets |= entry->user.sets;
    user.override = MIN(user.override, entry->user.override);
    return bpf_map_update_elem(map_fd(probe, "rule_users"), &key, &user, BPF_ANY);
}

static int add_entries(const struct probe *probe, uint32_t generation, const struct fence_table *table,
                       const int64_t *ids, const struct first_limits *limits)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < table->program_count; i++) {
        const struct fence_program_entry *entry = &table->programs[i];
        struct rule_program_key key = program_key(generation, entry->text, entry->is_prefix);

        r = bpf_map_update_elem(map_fd(probe, "rule_programs"), &key, &entry->program, BPF_ANY);
    }
    for (size_t i = 0; r == 0 && i < table->user_count; i++)
        r = ids[i] < 0 ? 0 : add_user(probe, generation, &table->users[i], (uint32_t)ids[i]);
    for (uint32_t i = 0; r == 0 && table->needs && i < RULE_LIMITS_COUNT; i++) {
        uint32_t index = generation * RULE_LIMITS_COUNT + i;

        r = bpf_map_update_elem(map_fd(probe, "rule_limits"), &index, &limits[i].budgets, BPF_ANY)
                ?: bpf_map_update_elem(map_fd(probe, "disk_rules"), &index, &limits[i].disks, BPF_ANY);
    }
    return r;
}

/* Any name in an entry's path would do. This takes the last one that is not also in the path of most
 * programs. */
static uint32_t filter_bit(const struct fence_program_entry *entry)
{
    const char *name = entry->text;
    uint64_t words[2] = {0};

    for (const char *slash = strchr(entry->text, '/'); slash && slash[1]; slash = strchr(slash + 1, '/')) {
        if (name == entry->text ||
            !command_words_include(" bin sbin lib libexec local ", slash + 1, strcspn(slash + 1, "/")))
            name = slash + 1;
    }
    memcpy(words, name, strnlen(name, sizeof(words)));
    return entry->program.is_interpreter ? rule_filter_interpreter_bit(words[0])
                                         : rule_filter_bit(words[0], words[1]);
}

static void fill_filter(__u64 *filter, const struct fence_table *table)
{
    memset(filter, 0, RULE_FILTER_WORDS * sizeof(*filter));
    for (size_t i = 0; i < table->program_count; i++) {
        uint32_t bit = filter_bit(&table->programs[i]);

        filter[bit / 64] |= 1ULL << bit % 64;
    }
}

int fence_rules_publish(const struct probe *probe, const struct fence_table *table, const int64_t *ids,
                        const struct first_limits limits[static RULE_LIMITS_COUNT])
{
    uint32_t old = probe->rules->generation & 1;

    remove_entries(probe, !old); /* an earlier daemon may have died while it wrote them */

    int r = add_entries(probe, !old, table, ids, limits);

    if (r < 0)
        return r;
    memcpy(probe->rules->own_uids,
           (uint32_t[RULE_OWN_UIDS]){0, getuid(), UNPRIVILEGED_DASHBOARD, UNPRIVILEGED_RULE_GATE},
           sizeof(probe->rules->own_uids));
    fill_filter(probe->rules->filter[!old], table);
    /* A look-up that is not needed finds nothing, so both generations' needs may stand for a moment. */
    __sync_fetch_and_or(&probe->rules->needs, table->needs);
    SHARED_STORE(probe->rules->generation, probe->rules->generation + 1);
    SHARED_STORE(probe->rules->needs, table->needs);
    remove_entries(probe, old);
    return 0;
}

struct rule_program fence_rules_find_program(const struct probe *probe, const char *text)
{
    struct rule_program_key key = program_key(SHARED_LOAD(probe->rules->generation) & 1, text, false);
    struct rule_program program = {0};

    (void)bpf_map_lookup_elem(map_fd(probe, "rule_programs"), &key, &program);
    return program;
}

static uint64_t sets_of(const struct probe *probe, uint32_t id, bool is_group)
{
    struct rule_user_key key = {.id = id, .is_group = is_group, .generation = probe->rules->generation & 1};
    struct rule_user user = {0};

    (void)bpf_map_lookup_elem(map_fd(probe, "rule_users"), &key, &user);
    return user.sets;
}

bool fence_rules_cover(const struct probe *probe, const struct rule_session *origin, enum fenced_as fenced_as)
{
    struct rule_program program = fence_rules_find_program(probe, origin->text);
    uint64_t sets = sets_of(probe, origin->uid, false) | (origin->uid ? USERS_BUT_ROOT : 0);

    for (size_t i = 0; origin->uid && i < MIN(origin->group_count, RULE_SESSION_GROUPS); i++)
        sets |= sets_of(probe, origin->groups[i], true);
    return origin->serial && rule_decide(fenced_as == FENCED_AS_USER ? NULL : &program, sets) == fenced_as;
}

struct rule_session fence_rules_read_origin(const struct probe *probe, const struct budget *session)
{
    uint32_t index = budget_index(probe, session);
    struct rule_session origin = {0};

    (void)bpf_map_lookup_elem(map_fd(probe, "rule_sessions"), &index, &origin);
    return origin.serial == session->serial ? origin : (struct rule_session){0};
}

void fence_rules_forget_origin(const struct probe *probe, const struct budget *session)
{
    uint32_t index = budget_index(probe, session);

    (void)bpf_map_delete_elem(map_fd(probe, "rule_sessions"), &index);
}

void fence_rules_show_presence(const struct probe *probe)
{
    SHARED_STORE(probe->rules->checked_at, (uint64_t)clock_monotonic_us() * 1000);
}

uint64_t fence_rules_count_skipped(const struct probe *probe)
{
    struct bpf_program *program = bpf_object__find_program_by_name(probe->object, PROBE_RULES_PROGRAM);
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);

    (void)bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size);
    return info.recursion_misses;
}
