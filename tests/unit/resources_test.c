#include "unit.h"

#include "policy/resources.h"
#include "protocol/fields.h"

static struct resources listed(const char *list)
{
    struct resources resources = {0};
    struct error error;

    if (resources_parse_list(&resources, list, &error) < 0)
        fail_msg("%s", error.text);
    return resources;
}

TEST(reads_and_writes_each_spelling)
{
    static const struct {
        enum resource resource;
        const char *text;
        uint64_t value;
        const char *written;
    } cases[] = {
        {RESOURCE_MEMORY, "512Mi", 512 << 20, "512MiB"},
        {RESOURCE_MEMORY, "512m", 512 << 20, "512MiB"},
        {RESOURCE_MEMORY, "512MB", 512000000, "512MB"},
        {RESOURCE_MEMORY, "1.5 GiB", 1536 << 20, "1536MiB"},
        {RESOURCE_MEMORY, "1025", 1025, "1025B"},
        {RESOURCE_TIMEOUT, "90", 90000, "90s"},
        {RESOURCE_TIMEOUT, "0.25", 250, "250ms"},
        {RESOURCE_TIMEOUT, "1h30m", 5400000, "90m"},
        {RESOURCE_CPU_TIME, "2 days", 172800000, "2d"},
        {RESOURCE_PROCESSES, "0", 0, "0"},
        {RESOURCE_THREADS, "unlimited", RESOURCE_UNLIMITED, "unlimited"},
        {RESOURCE_ON_LIMIT, "refuse", ACTION_REFUSE, "refuse"},
        {RESOURCE_DISK_WRITES, "64Mi", 64 << 20, "64MiB"},
        {RESOURCE_DISK_WRITES, "1k / 60m", UINT64_C(3600) << 50 | 1024, "1KiB/hour"},
        {RESOURCE_DISK_WRITES, "1k/7d", UINT64_C(13620) << 50 | 1024, "1KiB/7d"},
        {RESOURCE_DISK_FREE, "10GB", 10000000000, "10GB"},
        {RESOURCE_DISK_FREE, "2.5 %", UINT64_C(25) << 50, "2.5%"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(buffer_release) struct buffer out = {0};
        struct error error;
        uint64_t value = 1;

        assert_int_equal(resource_parse(cases[i].resource, cases[i].text, &value, &error), 0);
        assert_int_equal(value, cases[i].value);
        resource_format(cases[i].resource, value, &out);
        assert_string_equal(out.data, cases[i].written);
    }
}

TEST(a_bad_list_names_its_cause_and_changes_nothing)
{
    static const char *const cases[][2] = {
        {"", "KEY=VALUE"},
        {"processes=1,", "KEY=VALUE"},
        {"processes=1,processes=2", "twice"},
        {"mem=1Gi", "\"memory\""},
        {"cpus=0.001", "from 0.01"},
        {"cpus=500m", "a number of cores"},
        {"cpus=0", "would let nothing run"},
        {"processes=-1", "whole number"},
        {"processes=1.5", "whole number"},
        {"processes=0x10", "whole number"},
        {"processes=1e30", "too large"},
        {"memory=1.5", "a size"},
        {"memory=5 parsecs", "a size"},
        {"memory=0", "unlimited"},
        {"disk_writes=0/hour", "would let nothing be written"},
        {"disk_writes=1Gi/", "50GiB/hour"},
        {"disk_writes=1Gi/8d", "up to 7 days"},
        {"disk_writes=1Gi/500ms", "whole seconds"},
        {"disk_free=0%", "would stop nothing"},
        {"disk_free=100%", "99.9%"},
        {"disk_free=99.99999999999%", "99.9%"},
        {"disk_free=0.01%", "steps of 0.1"},
        {"disk_free=%", "a percentage"},
        {"timeout=1h30", "a duration"},
        {"timeout=inf", "a duration"},
        {"on_limit=keep", "\"refuse\""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct resources resources = {0};
        struct error error;

        assert_int_equal(resources_parse_list(&resources, cases[i][0], &error), -EINVAL);
        assert_contains(error.text, cases[i][1]);
        assert_int_equal(resources.given, 0);
    }
}

TEST(a_ceiling_only_tightens)
{
    struct resources base = listed("processes=unlimited, threads = 5,on_return=keep");
    struct resources ceiling = listed("processes=9,threads=50,memory=1k,on_return=kill");

    resources_clamp(&base, &ceiling);
    assert_int_equal(base.value[RESOURCE_PROCESSES], 9);
    assert_int_equal(base.value[RESOURCE_THREADS], 5);
    assert_int_equal(base.value[RESOURCE_MEMORY], 1024);
    assert_int_equal(base.value[RESOURCE_ON_RETURN], ACTION_KILL);
}

TEST(the_higher_floor_of_free_space_is_the_stricter)
{
    static const char *const cases[][3] = {
        {"disk_free=1Gi", "disk_free=2Gi", "2GiB"},       {"disk_free=10%", "disk_free=5%", "10%"},
        {"disk_free=unlimited", "disk_free=5%", "5%"},    {"disk_free=1Gi", "disk_free=unlimited", "1GiB"},
        {"disk_free=1Gi", "disk_free=5%", "1GiB and 5%"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(buffer_release) struct buffer out = {0};
        struct resources base = listed(cases[i][0]), ceiling = listed(cases[i][1]);

        resources_clamp(&base, &ceiling);
        resource_format(RESOURCE_DISK_FREE, base.value[RESOURCE_DISK_FREE], &out);
        assert_string_equal(out.data, cases[i][2]);
    }
}

TEST(session_defaults_follow_the_machine)
{
    struct resources small = resources_default_session(&(struct host_capacity){1 << 30, 300});
    struct resources large =
        resources_default_session(&(struct host_capacity){RESOURCE_UNLIMITED, RESOURCE_UNLIMITED});

    assert_int_equal(small.value[RESOURCE_PROCESSES], 150);
    assert_int_equal(small.value[RESOURCE_MEMORY], 768 << 20);
    assert_int_equal(large.value[RESOURCE_PROCESSES], 2048);
    assert_int_equal(large.value[RESOURCE_MEMORY], RESOURCE_UNLIMITED);
    assert_int_equal(large.given, (1U << RESOURCE_COUNT) - 1);
}

TEST(crosses_the_control_socket_unchanged_or_not_at_all)
{
    static const char *const bad[] = {"[]",
                                      "{\"x\":1}",
                                      "{\"memory\":-2}",
                                      "{\"memory\":1e300}",
                                      "{\"threads\":\"1\"}",
                                      "{\"processes\":0.5}",
                                      "{\"on_limit\":2}",
                                      "{\"on_return\":-1}"};
    struct resources sent = listed("processes=0,threads=unlimited,memory=512Ti,on_limit=refuse");
    cJSON *object = resources_to_json(&sent);
    struct resources got;
    struct error error;

    assert_int_equal(resources_from_json(object, &got, &error), 0);
    assert_int_equal(got.given, sent.given);
    assert_memory_equal(got.value, sent.value, sizeof(got.value));
    cJSON_Delete(object);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        object = cJSON_Parse(bad[i]);
        assert_int_equal(resources_from_json(object, &got, &error), -EINVAL);
        cJSON_Delete(object);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_and_writes_each_spelling),
        cmocka_unit_test(a_bad_list_names_its_cause_and_changes_nothing),
        cmocka_unit_test(a_ceiling_only_tightens),
        cmocka_unit_test(the_higher_floor_of_free_space_is_the_stricter),
        cmocka_unit_test(session_defaults_follow_the_machine),
        cmocka_unit_test(crosses_the_control_socket_unchanged_or_not_at_all),
    };

    return cmocka_run_group_tests_name("resources", tests, NULL, NULL);
}
