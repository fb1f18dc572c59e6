/* What the gates of the live sessions have said of their tools. None of it decides anything. */
#pragma once

#include "daemon/conn/connection.h"

enum {
    TOOL_TABLE_MAX_BYTES = 16 << 20,
    TOOL_TABLE_USER_BYTES = 4 << 20,
    TOOL_TABLE_MAX_SHOWN = 1000,
};

struct tool_entry {
    TAILQ_ENTRY(tool_entry) link;
    char *tool;
    char *grant; /* NULL: the session's */
    char *class;
    char *guess; /* the reason for the class, or NULL if the policy states it */
    char *action;
    char *rules;
    char *sandbox_limits; /* as in struct tool_message */
    const char *risk;     /* static, or NULL */
    bool listed;          /* by the server or the policy, and not only named by a client */
    struct resources resources;
    size_t size;
};

/* A zeroed struct is an empty table. */
struct tool_table {
    struct table by_session; /* struct session_tools, by the id of the session */
    struct table sizes;      /* the bytes that each user takes, by uid */
    size_t size;
};

/* Takes a gate's `tool` message. It is ignored if it has no name, or if the table is full. */
void tool_table_add(struct tool_table *tools, const struct session *session, const struct tool_message *tool);
/* The tool as the client with this grant has it, or with NULL the session's own. NULL if it is not known. */
const struct tool_entry *tool_table_find(const struct tool_table *tools, const struct session *session,
                                         const char *grant, const char *tool);
/* The limits on the sandboxes that a tool may create, as sandbox_limits_describe() writes them for the
 * ceiling. NULL if there are none. The caller frees it. */
char *tool_ceiling_sandbox_limits(const struct session *session, const char *tool);
/* Adds `tools`, each with the limits that a call would get now, and how many are `left_out`. */
void tool_table_describe(const struct tool_table *tools, const struct connection *viewer, cJSON *answer);
void tool_table_forget(struct tool_table *tools, const struct session *session);
void tool_table_release(struct tool_table *tools);
