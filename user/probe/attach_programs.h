/* The programs that are loaded only for a server that was already running. They share the probe's maps. Every
 * function here can take long, so call it from a worker thread. */
#pragma once

#include "bpf/attach.h"
#include "probe/object.h"
#include "probe/probe.h"

struct attach_programs;

/* Accepts NULL. */
void attach_programs_free(struct attach_programs *programs);

int attach_programs_open_walk(const struct probe *probe, struct attach_programs **opened);
/* The same for the programs "take" and "lift", of the `fence` rules. */
int attach_programs_open_fence_walk(const struct probe *probe, struct attach_programs **opened);
int attach_programs_add_candidate(struct attach_programs *programs, int pidfd,
                                  const struct rule_candidate *candidate);
/* Repeats one of those programs until a pass changes nothing. -ENOSPC if a table was full. */
int attach_programs_walk(struct attach_programs *programs, const char *program, struct walk *walk);

/* The two steps of loading any object that shares the probe's maps. Close `object` even after an error. */
int attach_programs_open_object(const struct probe *probe, enum object_name name, struct bpf_object **object);
int attach_programs_load_object(struct bpf_object *object);
