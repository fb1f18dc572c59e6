/* Applies rules/spawn_timing.h to a session: it reports calls and jobs to those rules, and tells the
 * subscribers which tools to pace. */
#pragma once

struct call;
struct job;
struct session;

/* `kind` is the gate's word for how the call was paced: "own", "joined", or NULL if it was not. */
void turn_admit(struct call *call, const char *kind);
/* The gate has found the server idle. Every job that was forked so far must be known. */
void turn_close(struct session *session);
void turn_answer(struct call *call);

/* For a job whose candidates have just been found. */
void turn_at_fork(struct job *job);
/* Draws conclusions about tools from the job, once its evidence is final. */
void turn_learn(struct job *job);
/* Nothing of the job runs. Adds what it used to the figures of its turn's call. */
void turn_retire(struct job *job);
