/* cmocka, after the headers that it expects. */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_contains(text, part) \
    do { \
        if (!strstr(text, part)) \
            fail_msg("\"%s\" lacks \"%s\"", text, part); \
    } while (0)
