#include "unit.h"

#include "base/mask.h"

#define assert_masked(argv, expected) \
    do { \
        CLEANUP(buffer_release) struct buffer line = {0}; \
        mask_argv_line(argv, sizeof(argv), 200, &line); \
        assert_string_equal(buffer_text(&line), expected); \
    } while (0)

TEST(the_value_of_a_secret_option_is_hidden)
{
    assert_masked("tool\0--password\0two words\0--verbose", "tool --password *** --verbose");
    assert_masked("tool\0--api-key=abc\0file", "tool --api-key=*** file");
    assert_masked("docker\0--env=DB_PASS=abc", "docker --env=DB_PASS=***");
}

TEST(secrets_inside_a_shell_command_are_hidden)
{
    assert_masked("sh\0-c\0TOKEN=abc make; X_SECRET='a b' ls", "sh -c TOKEN=*** make; X_SECRET='***' ls");
    assert_masked("curl\0-H\0Authorization: Bearer abc", "curl -H Authorization: Bearer ***");
    assert_masked("curl\0-d\0{\"password\": \"a b\"}", "curl -d {\"password\": \"***\"}");
}

TEST(secrets_inside_a_url_are_hidden)
{
    assert_masked("git\0https://me:abc@example.com/x", "git https://me:***@example.com/x");
    assert_masked("curl\0https://example.com/?token=abc&page=2",
                  "curl https://example.com/?token=***&page=2");
}

TEST(a_token_is_known_by_its_prefix)
{
    assert_masked("echo\0ghp_notarealtokenatall", "echo ***");
}

TEST(an_ordinary_command_stays_as_it_is)
{
    assert_masked("cc\0-DKEYS=3\0src/token.c\0--no-auth\0-o\0a:b",
                  "cc -DKEYS=3 src/token.c --no-auth -o a:b");
}

TEST(a_line_is_cut_between_characters_and_steers_no_terminal)
{
    CLEANUP(buffer_release) struct buffer line = {0};
    static const char argv[] = "\x1b[2J\xc3\xa9\xc3\xa9";

    mask_argv_line(argv, sizeof(argv), 7, &line);
    assert_string_equal(buffer_text(&line), "\\x1b[2J\xc3\xa9...");
}

static void masked_words_each_end_with_a_nul(void **state)
{
    (void)state;
    CLEANUP(buffer_release) struct buffer words = {0};
    static const char argv[] = "curl\0\0--token\0abc\0\xff";
    static const char masked[] = "curl\0\0--token\0***\0\xef\xbf\xbd";

    mask_argv(argv, sizeof(argv) - 1, &words);
    assert_int_equal(words.length, sizeof(masked));
    assert_memory_equal(words.data, masked, sizeof(masked));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_value_of_a_secret_option_is_hidden),
        cmocka_unit_test(secrets_inside_a_shell_command_are_hidden),
        cmocka_unit_test(secrets_inside_a_url_are_hidden),
        cmocka_unit_test(a_token_is_known_by_its_prefix),
        cmocka_unit_test(an_ordinary_command_stays_as_it_is),
        cmocka_unit_test(masked_words_each_end_with_a_nul),
        cmocka_unit_test(a_line_is_cut_between_characters_and_steers_no_terminal),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
