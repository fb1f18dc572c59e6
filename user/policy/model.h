/* What every spelling of a policy loads into. Only user/policy includes this. */
#pragma once

#include "policy/document.h"
#include "policy/policy.h"
#include "util/table.h"

/* A const text here points into the policy's document. */
struct limit {
    char *rule;
    struct charge charge;
    const char *on_deny;
};

struct tool {
    const char *name;
    enum decision action;
    char *action_rule; /* NULL if its action is to allow */
    int64_t approval_timeout;
    const char *class;
    const char *risk;
    const char *reason;
    struct resources resources;
    struct limit *limits;
    size_t limit_count;
};

struct policy {
    struct node *document;
    const char *description;
    bool deny_unlisted;
    struct table hidden; /* names; "*" hides every tool */
    struct tool *tools;  /* in the file's order */
    size_t tool_count;
    struct table tools_by_name;
    struct resources call;
    struct resources session;
    struct resources host;
    const char **helpers;
};

const struct tool *policy_find_tool(const struct policy *policy, const char *name);
/* Appends "10 calls per minute for this grant". */
void limit_format(const struct limit *limit, struct buffer *out);
/* Reads "minute", or any duration, as milliseconds. */
int limit_parse_window(const char *text, int64_t *window);
