/* What a session has shown about when each of its tools spawns, and the evidence `turn` that rests on it:
 * docs/guide/attribution.md, "Turns". A turn lasts from the admission of a paced call until the gate finds
 * the server idle.
 *
 * These functions change only struct spawn_timing and the `turn` members of the facts. What the daemon must
 * do beyond that, they return. */
#pragma once

#include "base/table.h"
#include "daemon/rules/facts.h"

/* One for each session. Zero is a session that has shown nothing. */
struct spawn_timing {
    struct table stats_by_tool;
    uint64_t lessons; /* jobs that have been learned from */
    struct {
        uint64_t number;
        bool open;
        uint32_t first_epoch;
        size_t calls; /* more than one if a call could not wait for the turn to end */
        size_t jobs;
    } turn; /* the latest */
};

/* How the gate let a call through. */
enum turn_entry {
    TURN_NONE,   /* it is not paced */
    TURN_OWN,    /* the server was idle, so a new turn begins */
    TURN_JOINED, /* it could not wait for the turn of another call to end */
};

/* What the caller must do after spawn_timing_learn(). */
struct spawn_lesson {
    const struct call_facts *now_spawns; /* if set, tell the gate to pace this call's tool */
    bool trust_lost;                     /* if set, ask spawn_timing_doubts_turn() about every job */
};

void spawn_timing_release(struct spawn_timing *timing);

void spawn_timing_admit(struct spawn_timing *timing, const struct session_calls *calls,
                        struct call_facts *call, enum turn_entry entry);
/* Ends the turn, if one is open. Every job that was forked so far must be known. */
void spawn_timing_close_turn(struct spawn_timing *timing, const struct session_calls *calls);
/* Notes the call's reply. Returns true if the gate must be told to stop pacing its tool. */
bool spawn_timing_answer(const struct call_facts *call, bool has_live_jobs);

/* Notes a job whose candidates have just been found, and gives it to the call whose turn it is, if any. */
void spawn_timing_fork(struct spawn_timing *timing, const struct job_facts *job);
/* Draws conclusions about tools from a job, once. Call it when the job's evidence is final. */
struct spawn_lesson spawn_timing_learn(struct spawn_timing *timing, const struct job_facts *job);
/* Whether the job has the evidence `turn`, and may belong to a tool that the latest lesson distrusted. */
bool spawn_timing_doubts_turn(const struct spawn_timing *timing, const struct job_facts *job);
/* Notes that nothing of the job runs any more. */
void spawn_timing_job_ended(const struct job_facts *job);
/* Gives the job the evidence `turn` for one of its candidates, or with NULL takes that evidence away. */
void spawn_timing_set_owner(struct job_turn *job, struct call_facts *call);

/* Whether the call's tool has been seen to spawn. */
bool spawn_timing_tool_spawns(const struct call_facts *call);
/* How many of the tool's latest calls cannot have spawned, or 0 if it is known to spawn. */
unsigned spawn_timing_quiet_calls(const struct spawn_timing *timing, const char *tool);
/* Whether an answered call may still own a job that a call of another tool in flight could have started. */
bool spawn_timing_may_outrank(const struct call_facts *call);
/* Whether the call's tool may spawn after the reply, and this call has not spawned yet. */
bool spawn_timing_spawn_is_due(const struct call_facts *call);
