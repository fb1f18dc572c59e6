#include "base/io/worker.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/callback.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/list.h"

enum {
    POLL_INTERVAL_MS = 5,
};

struct work_item {
    TAILQ_ENTRY(work_item) link;
    void (*run)(void *task);
    void (*finish)(void *task, bool abandoned);
    void *task;
};

TAILQ_HEAD(work_item_list, work_item);

struct worker {
    pthread_t thread;
    bool started;
    int bell; /* -1 if no descriptor was free: `rung` is then a timer */
    struct event *signalled;
    size_t unfinished;

    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t changed;
    struct work_item_list waiting;
    struct work_item_list done;
    bool stopping;
};

/* With the lock held, which it gives up meanwhile. */
static void run_first(struct worker *worker)
{
    struct work_item *work_item = TAILQ_FIRST(&worker->waiting);

    TAILQ_REMOVE(&worker->waiting, work_item, link);
    pthread_mutex_unlock(&worker->lock);
    work_item->run(work_item->task);
    pthread_mutex_lock(&worker->lock);
    TAILQ_INSERT_TAIL(&worker->done, work_item, link);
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
    if (worker->bell < 0 && worker->unfinished && !evtimer_pending(worker->signalled, NULL))
        evtimer_add(worker->signalled, CLOCK_DELAY(POLL_INTERVAL_MS));
}

static void collect(struct worker *worker)
{
    struct work_item_list done = TAILQ_HEAD_INITIALIZER(done);
    eventfd_t count;

    (void)eventfd_read(worker->bell, &count);
    pthread_mutex_lock(&worker->lock);
    TAILQ_CONCAT(&done, &worker->done, link);
    pthread_mutex_unlock(&worker->lock);
    TAILQ_FOREACH_SAFE(work_item, &done, link) {
        work_item->finish(work_item->task, worker->stopping);
        free(work_item);
        worker->unfinished--;
    }
    poll_if_needed(worker);
}

DEFINE_CALLBACK(on_signalled, collect)

struct worker *worker_new(struct event_base *base)
{
    struct worker *worker = memory_new(1, sizeof(*worker));

    worker->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    worker->signalled =
        event_new(base, worker->bell, worker->bell < 0 ? 0 : EV_READ | EV_PERSIST, on_signalled, worker);
    if (!worker->signalled || (worker->bell >= 0 && event_add(worker->signalled, NULL) < 0))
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
    struct work_item *work_item = memory_new(1, sizeof(*work_item));

    *work_item = (struct work_item){.run = run, .finish = finish, .task = task};
    worker->unfinished++;
    poll_if_needed(worker);
    pthread_mutex_lock(&worker->lock);
    TAILQ_INSERT_TAIL(&worker->waiting, work_item, link);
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
    event_free(worker->signalled);
    closep(&worker->bell);
    free(worker);
}
