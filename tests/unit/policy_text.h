/* Policies and arguments in C strings, which have ' for ". */
#pragma once

#include "unit.h"

#include "policy/policy.h"

static inline char *requote(const char *text)
{
    char *copy = memory_copy(text);

    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

static inline int parse(const char *text, struct policy **policy, struct error *error)
{
    CLEANUP(freep) char *json = requote(text);

    return policy_parse("p", json, strlen(json), policy, error);
}

static inline struct policy *parsed(const char *text)
{
    struct policy *policy = NULL;
    struct error error;

    if (parse(text, &policy, &error) < 0)
        fail_msg("%s", error.text);
    return policy;
}

static inline void assert_refused(const char *text, const char *cause)
{
    struct policy *policy = NULL;
    struct error error;

    if (parse(text, &policy, &error) != -EINVAL)
        fail_msg("not refused: %s", text);
    assert_contains(error.text, cause);
    assert_null(policy);
}

static inline void decide(const struct policy *policy, const char *tool, const char *arguments,
                          struct verdict *verdict)
{
    CLEANUP(freep) char *json = requote(arguments);
    struct json_fault fault;
    struct json value;

    assert_int_equal(json_scan(json, strlen(json), JSON_REFUSE_REPEATS, &value, &fault), 0);
    policy_decide(policy, tool, value, verdict);
}
