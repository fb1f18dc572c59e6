/* Who is at the other end of a connection, by the kernel's word. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct credentials {
    uid_t uid;         /* for whom it acts. A daemon replaces that of a pod's process with its namespace's. */
    uid_t process_uid; /* as the kernel gave it */
    pid_t pid;
    uint64_t start_time;
    int pidfd; /* -1 if the process cannot be identified */
};

/* Fails only if not even the uid is known. */
int credentials_from_socket(struct credentials *credentials, int socket);
/* A process that was known before. Its pidfd is -1 if it has gone. */
void credentials_from_pid(struct credentials *credentials, uid_t uid, pid_t pid, uint64_t start_time);
void credentials_release(struct credentials *credentials);

bool credentials_is(const struct credentials *credentials, const struct credentials *other);
/* False also for a process that could not be identified. */
bool credentials_is_alive(const struct credentials *credentials);
/* Whether `pidfd` is a child of that process, and runs as the same user. */
bool credentials_has_child(const struct credentials *credentials, int pidfd);
