#include "unit.h"

#include "base/memory.h"
#include "daemon/rules/argv_match.h"

enum {
    MAX_CALLS = 3,
    MAX_ARGUMENTS = 3,
};

static int find(const char *line, const char *arguments[MAX_CALLS][MAX_ARGUMENTS])
{
    struct match_words words[MAX_CALLS] = {0};
    const struct match_words *calls[MAX_CALLS];

    for (size_t call = 0; call < MAX_CALLS; call++) {
        for (size_t i = 0; i < MAX_ARGUMENTS && arguments[call][i]; i++)
            match_words_add(&words[call], arguments[call][i]);
        calls[call] = &words[call];
    }

    int found = argv_match_find(line, strlen(line), calls, MAX_CALLS);

    for (size_t call = 0; call < MAX_CALLS; call++)
        match_words_release(&words[call]);
    return found;
}

#define FIND(line, ...) find(line, (const char *[MAX_CALLS][MAX_ARGUMENTS]){__VA_ARGS__})

TEST(an_argument_in_the_command_names_its_call)
{
    assert_int_equal(FIND("sh -c make all", {"ls -l"}, {"make all"}), 1);
    assert_int_equal(FIND("sh -c true", {"ls -l"}, {"make all"}), MATCH_NONE);
}

TEST(an_argument_counts_only_as_a_whole_word)
{
    assert_int_equal(FIND("sh -c sleep 10", {"sleep 1"}, {"sleep 10"}), 1);
    assert_int_equal(FIND("sh -c sleep 1", {"sleep 1"}, {"sleep 10"}), 0);
    assert_int_equal(FIND("cmake .", {"make"}), MATCH_NONE);
}

TEST(the_longer_argument_wins_over_a_part_of_it)
{
    assert_int_equal(FIND("sh -c echo hi; storm", {"echo hi"}, {"echo hi; storm"}), 1);
}

TEST(an_argument_that_two_calls_share_tells_nothing)
{
    assert_int_equal(FIND("make -C /src", {"/src"}, {"/src"}), MATCH_AMBIGUOUS);
    assert_int_equal(FIND("make -C /src docs", {"/src", "test"}, {"/src", "docs"}), 1);
}

TEST(arguments_of_two_calls_leave_it_open)
{
    assert_int_equal(FIND("cp left right", {"left"}, {"right"}), MATCH_AMBIGUOUS);
}

TEST(a_very_short_argument_is_no_evidence)
{
    assert_int_equal(FIND("sleep 5", {"5"}, {" -c "}), MATCH_NONE);
}

TEST(an_argument_that_was_cut_matches_as_a_prefix)
{
    char command[2 * MATCH_LONGEST_WORD] = {0};

    memset(command, 'x', sizeof(command) - 1);
    assert_int_equal(FIND(command, {"other"}, {command}), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_argument_in_the_command_names_its_call),
        cmocka_unit_test(an_argument_counts_only_as_a_whole_word),
        cmocka_unit_test(the_longer_argument_wins_over_a_part_of_it),
        cmocka_unit_test(an_argument_that_two_calls_share_tells_nothing),
        cmocka_unit_test(arguments_of_two_calls_leave_it_open),
        cmocka_unit_test(a_very_short_argument_is_no_evidence),
        cmocka_unit_test(an_argument_that_was_cut_matches_as_a_prefix),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
