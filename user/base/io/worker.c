#include "base/io/worker.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "daemon/core/daemon.h"

enum {
    POLL_INTERVAL_MS = 5,
};

struct errand {
    TAILQ_ENTRY(errand) link;
    void (*run)(void *task);
    void (*finish)(void *task, bool abandoned);
    void *task;
};

TAILQ_HEAD(errand_list, errand);

struct worker {
    pthread_t thread;
    bool started;
    int bell; /* -1 if no descriptor was free: `rung` is then a timer */
    struct event *rung;
    size_t unfinished;

    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t changed;
    struct errand_list waiting;
    struct errand_list done;
    bool stopping;
};

/* With the lock held, which it gives up meanwhile. */
static void run_first(struct worker *worker)
{
    struct errand *errand = TAILQ_FIRST(&worker->waiting);

    TAILQ_REMOVE(&worker->waiting, errand, link);
    pthread_mutex_unlock(&worker->lock);
    errand->run(errand->task);
    pthread_mutex_lock(&worker->lock);
    TAILQ_INSERT_TAIL(&worker->done, errand, link);
    (void)eventfd_write(worker->bell, 1);
}

static void *work(void *context)
{
    struct worker *worker = context;

    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping || !TAILQ_EMPTY(&worker->waiting)) {
        if (TAILQ_EMPTY(&worker->waiting))
            pthread_cond_wait(&worker->changed, &worker->lock);
        else
            run_first(worker);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static void poll_if_needed(struct worker *worker)
{
    if (worker->bell < 0 && worker->unfinished && !evtimer_pending(worker->rung, NULL))
        evtimer_add(worker->rung, CLOCK_DELAY(POLL_INTERVAL_MS));
}

static void collect(struct worker *worker)
{
    struct errand_list done = TAILQ_HEAD_INITIALIZER(done);
    eventfd_t count;

    (void)eventfd_read(worker->bell, &count);
    pthread_mutex_lock(&worker->lock);
    TAILQ_CONCAT(&done, &worker->done, link);
    pthread_mutex_unlock(&worker->lock);
    TAILQ_FOREACH_SAFE(errand, &done, link) {
        errand->finish(errand->task, worker->stopping);
        free(errand);
        worker->unfinished--;
    }
    poll_if_needed(worker);
}

DEFINE_CALLBACK(on_rung, collect)

struct worker *worker_new(struct event_base *base)
{
    struct worker *worker = memory_new(1, sizeof(*worker));

    worker->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    worker->rung =
        event_new(base, worker->bell, worker->bell < 0 ? 0 : EV_READ | EV_PERSIST, on_rung, worker);
    if (!worker->rung || (worker->bell >= 0 && event_add(worker->rung, NULL) < 0))
        memory_exhausted();
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    TAILQ_INIT(&worker->waiting);
    TAILQ_INIT(&worker->done);
    return worker;
}

static bool start(struct worker *worker)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    worker->started = pthread_create(&worker->thread, NULL, work, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return worker->started;
}

void worker_submit(struct worker *worker, void (*run)(void *task), void (*finish)(void *task, bool abandoned),
                   void *task)
{
    struct errand *errand = memory_new(1, sizeof(*errand));

    *errand = (struct errand){.run = run, .finish = finish, .task = task};
    worker->unfinished++;
    poll_if_needed(worker);
    pthread_mutex_lock(&worker->lock);
    TAILQ_INSERT_TAIL(&worker->waiting, errand, link);
    /* A machine that is out of pids is where the limits matter most. */
    if (worker->started || start(worker))
        pthread_cond_signal(&worker->changed);
    else
        run_first(worker);
    pthread_mutex_unlock(&worker->lock);
}

void worker_free(struct worker *worker)
{
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    if (worker->started)
        pthread_join(worker->thread, NULL);
    collect(worker);
    event_free(worker->rung);
    closep(&worker->bell);
    free(worker);
}
