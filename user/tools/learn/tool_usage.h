/* What the calls in a log have used, tool by tool. */
#pragma once

#include "audit/context.h"
#include "policy/counter.h"
#include "policy/resources.h"

enum {
    HABITS_MAX_TOOLS = 2000,
    HABITS_WINDOW = 60000,
};

struct habit {
    uint64_t calls;     /* that ran */
    uint64_t objected;  /* those that the policy of the time denied or held */
    uint64_t measured;  /* those whose usage is in `peak` */
    uint64_t stopped;   /* those whose usage is not, because they were stopped */
    uint64_t shared;    /* those that may have had more than was charged to them */
    uint64_t peak_rate; /* in any HABITS_WINDOW of one session */
    struct resources peak;
    char peak_call[RESOURCE_COUNT][ENTRY_ID_SIZE];
    char tool[];
};

struct habits {
    const char *server; /* unless NULL, the name of the only one that counts */
    struct story story;
    struct counters *counters;
    struct table by_tool;
    struct habit *tools[HABITS_MAX_TOOLS];
    size_t tool_count;
    size_t name_bytes;

    uint64_t calls;
    uint64_t left_out; /* calls of tools for which there was no room */
    uint64_t orphans;  /* ends of calls whose start is missing */
    uint64_t lost;     /* events */
    int64_t first_time;
    int64_t last_time;
    char *first_server;
    bool mixes_servers;
};

struct habits *habits_new(const char *server);
void habits_free(struct habits *habits);
DEFINE_CLEANUP(struct habits *, habits_free)

void habits_hear(struct habits *habits, const struct entry *entry);
