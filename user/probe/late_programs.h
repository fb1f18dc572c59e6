/* The probe's programs that most sessions never need. A private daemon loads each when it is first used,
 * which shortens its start. The host's daemon loads them at its start, so that no session holds up another.
 */
#pragma once

#include "probe/probe.h"

#define PROGRAM_CHARGE_CPU "charge_cpu"
#define PROGRAM_RELEASE "release_one"
#define PROGRAM_FALLOCATE "disk_fallocate"
#define PROGRAM_INODE_DIRTY "disk_inode_dirty"

bool late_programs_include(const char *name);
/* Each loads such a program if need be. The first returns NULL with errno set if that or attaching fails. */
struct bpf_link *late_programs_attach(struct probe *probe, const char *name);
int late_programs_iterate(struct probe *probe, const char *name);
void late_programs_release(struct probe *probe);
