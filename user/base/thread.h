/* Starts the helper threads of a process whose signals belong to its event loop. */
#pragma once

#include <pthread.h>
#include <signal.h>

/* As pthread_create(), with every signal blocked in the new thread. Returns 0 or a negative errno. */
static inline int thread_start(pthread_t *thread, void *(*run)(void *context), void *context)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int r = -pthread_create(thread, NULL, run, context);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return r;
}
