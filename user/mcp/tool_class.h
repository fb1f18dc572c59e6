/* A guess at what a tool does, from its name, its parameters and its annotations. */
#pragma once

#include "base/json/json.h"

enum tool_class {
    CLASS_READ,
    CLASS_WRITE,
    CLASS_EXECUTE,
    CLASS_DESTRUCTIVE,
};

enum tool_risk {
    RISK_LOW,
    RISK_MEDIUM,
    RISK_HIGH,
    RISK_CRITICAL,
};

struct tool_guess {
    enum tool_class class;
    enum tool_risk risk;
    char why[160]; /* holds none of the server's text */
};

/* `tool` is an item of `tools/list`, as mcp/json_lenient.h gives it. */
struct tool_guess tool_class_guess(struct json tool);
const char *tool_class_name(enum tool_class class);
const char *tool_risk_name(enum tool_risk risk);
