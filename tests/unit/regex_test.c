#include "unit.h"

#include "base/regex.h"

static int match(const char *pattern, const char *text)
{
    struct regex *regex = NULL;
    struct error error;

    assert_int_equal(regex_compile(pattern, &regex, &error), 0);

    int result = regex_match(regex, text, strlen(text));

    regex_free(regex);
    return result;
}

TEST(matches_anywhere_even_among_bad_bytes)
{
    assert_int_equal(match("chrom(e|ium)", "/usr/bin/\xff/chromium --headless"), 1);
    assert_int_equal(match("^chrome", "google-chrome"), 0);
    assert_int_equal(match("^.$", "\xc3\xa9"), 1);
    assert_int_equal(match("^ls$", "ls\n"), 0);
}

TEST(gives_up_on_exponential_and_quadratic_work)
{
    CLEANUP(freep) char *text = memset(memory_new(200002, 1), 'a', 200000);

    text[200000] = '!';
    assert_int_equal(match("^(a+)+$", text + 199950), -ETIME);
    assert_int_equal(match("[a-z]*[01]", text), -ETIME);
    assert_int_equal(match("^a*!", text), 1);
}

TEST(says_what_is_wrong_with_a_pattern)
{
    struct regex *regex = NULL;
    struct error error;

    assert_int_equal(regex_compile("a(", &regex, &error), -EINVAL);
    assert_contains(error.text, "parenthesis");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matches_anywhere_even_among_bad_bytes),
        cmocka_unit_test(gives_up_on_exponential_and_quadratic_work),
        cmocka_unit_test(says_what_is_wrong_with_a_pattern),
    };

    return cmocka_run_group_tests_name("regex", tests, NULL, NULL);
}
