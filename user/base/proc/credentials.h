/* Who is at the other end of a connection, by the kernel's word. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct daemon;

struct caller {
    uid_t uid;
    pid_t pid;
    uint64_t start_time;
    int pidfd; /* -1 if the process cannot be identified */
};

/* Fails only if not even the uid is known. */
int caller_from_socket(struct caller *caller, int socket);
/* A process that was known before. Its pidfd is -1 if it has gone. */
void caller_from_pid(struct caller *caller, uid_t uid, pid_t pid, uint64_t start_time);
void caller_release(struct caller *caller);

bool caller_is(const struct caller *caller, const struct caller *other);
/* One that cannot be identified counts as fenced. */
bool caller_is_fenced(const struct caller *caller, const struct daemon *daemon);
/* Whether `pidfd` is a child of the caller that runs as the same user. */
bool caller_has_child(const struct caller *caller, int pidfd);
