/* What the calls in a log have used, tool by tool. */
#pragma once

#include "audit/context.h"
#include "policy/counter.h"
#include "policy/resources.h"

enum {
    USAGE_BY_TOOL_MAX_TOOLS = 2000,
    USAGE_BY_TOOL_WINDOW_MS = 60000,
};

struct tool_usage {
    uint64_t calls;     /* how many ran */
    uint64_t objected;  /* those that the policy then in force denied or held */
    uint64_t stopped;   /* those whose usage is not in `peak`, because they were stopped */
    uint64_t shared;    /* those that may have had more than was charged to them */
    uint64_t peak_rate; /* in any USAGE_BY_TOOL_WINDOW_MS of one session */
    struct resources peak;
    /* The calls whose use of each resource is in `peak`. An older log does not measure every resource. */
    uint64_t measured[RESOURCE_COUNT];
    /* Those of `measured` that an earlier program of the same command has counted too. */
    uint64_t repeats[RESOURCE_COUNT];
    char peak_call[RESOURCE_COUNT][RECORD_ID_SIZE];
    char tool[];
};

struct usage_by_tool {
    const char *server; /* if set, only the calls of the server with this name count */
    struct audit_context context;
    struct counters *counters;
    struct table by_name;
    struct tool_usage *tools[USAGE_BY_TOOL_MAX_TOOLS];
    size_t tool_count;
    size_t name_bytes;

    /* A policy is for an agent or for a server. Once an agent's call has run, no server's call counts. */
    bool is_agent;
    uint64_t server_calls;        /* those that were left out for that reason */
    struct tool_usage *uncovered; /* of the commands whose use cannot be credited to their programs */
    struct lru_cache executed;    /* see call_programs.h */
    struct table nested;          /* by program: the usage of the commands that ran it without naming it */

    uint64_t calls;
    uint64_t left_out; /* calls of tools for which there was no room */
    uint64_t orphans;  /* ends of calls whose start is missing */
    uint64_t lost;     /* events that the log says it has lost */
    int64_t first_time;
    int64_t last_time;
    char *first_server;
    bool mixes_servers;
};

struct usage_by_tool *usage_by_tool_new(const char *server);
void usage_by_tool_free(struct usage_by_tool *by_tool);
DEFINE_CLEANUP(struct usage_by_tool *, usage_by_tool_free)

void usage_by_tool_add_record(struct usage_by_tool *by_tool, const struct record *record);
