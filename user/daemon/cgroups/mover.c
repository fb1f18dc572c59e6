#include "daemon/cgroups/mover.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/io/worker.h"
#include "base/proc/pidfd.h"
#include "base/text.h"
#include "daemon/cgroups/call_cgroup.h"
#include "daemon/cgroups/session_cgroup.h"
#include "daemon/conn/connection.h"
#include "probe/processes.h"

enum {
    FIRST_PAUSE_MS = 10, /* most commands are over by then, and are never moved */
    LONGEST_PAUSE_MS = 1000,
};

/* A child cgroup that must stay, and the job that belongs in it, if any. */
struct cgroup_slot {
    struct call_cgroup group;
    const struct budget *job;
    uint32_t serial;
    bool ending;
};

/* One pass of the worker over a session's cgroup. */
struct mover_round {
    struct cgroup_mover *mover; /* NULL once the mover has been freed */
    const struct probe *probe;
    char *path;
    struct cgroup_slot *slots;
    size_t slot_count;
    struct cgroup_limits limits; /* the session's */
    bool limits_changed;

    bool unsettled; /* a process may have forked before it was moved */
    bool has_groups;
    int failure;
};

struct cgroup_mover {
    struct session *session;
    struct event *timer;
    struct mover_round *round;
    int64_t pause;
    uint64_t cpus; /* the session's, as last written; a new ceiling may change them */
    bool woken;    /* during the round */
    bool has_groups;
    bool warned;
};

/* The processes of a session that runs inside a job belong in that job's cgroup. */
static const struct cgroup_slot *slot_of(const struct mover_round *round, const struct budget *job)
{
    for (const struct cgroup_slot *slot = round->slots; slot < round->slots + round->slot_count; slot++) {
        if (slot->job && budget_within(round->probe, job, slot->job) &&
            SHARED_LOAD(slot->job->serial) == slot->serial)
            return slot;
    }
    return NULL;
}

static void move_process(struct mover_round *round, const char *from, pid_t pid)
{
    CLEANUP(closep) int pidfd = pidfd_from_pid(pid);
    struct budget *job = NULL;
    int r = pidfd < 0 ? pidfd : processes_job_of(round->probe, pidfd, &job);
    const struct cgroup_slot *slot = r == 0 ? slot_of(round, job) : NULL;

    if (slot && !slot->ending && !text_equal(slot->group.name, from)) {
        CLEANUP(freep) char *to = memory_format("%s/%s", round->path, slot->group.name);

        r = call_cgroup_create(&slot->group, round->path) ?: cgroup_move(to, pid, pidfd);
        round->unsettled |= r == 0;
        round->has_groups = true;
    }
    round->unsettled |= r == -ESRCH;
    if (r < 0 && r != -ESRCH && slot)
        round->failure = r;
}

static void tidy_group(struct mover_round *round, const char *name)
{
    CLEANUP(freep) char *path = memory_format("%s/%s", round->path, name);
    CLEANUP(buffer_release) struct buffer pids = {0};
    bool wanted = text_equal(name, CALL_CGROUP_SERVER);
    bool occupied = false;
    bool ending = true;
    char *at;

    if (cgroup_read(path, "cgroup.procs", &pids) == 0 && (at = pids.data)) {
        for (long pid; (pid = strtol(at, &at, 10)) > 0;)
            move_process(round, name, (pid_t)pid);
    }
    if (wanted)
        return;
    for (const struct cgroup_slot *slot = round->slots; slot < round->slots + round->slot_count; slot++) {
        if (!text_equal(slot->group.name, name))
            continue;
        wanted = true;
        occupied |= slot->job != NULL;
        ending &= !slot->job || slot->ending;
    }
    /* A process that is throttled is also slow to die, so the limits are lifted from a job that is being
     * killed. */
    if (occupied && ending)
        (void)cgroup_set_limits(path, &cgroup_no_limits);
    if (wanted || cgroup_remove(path) < 0) {
        round->has_groups = true;
        round->unsettled |= !wanted;
    }
}

/* Only what is already below the session's cgroup is moved, so no move lifts anyone else's limit. */
static void run_round(void *task)
{
    struct mover_round *round = task;
    CLEANUP(buffer_release) struct buffer names = {0};

    if (round->limits_changed)
        round->failure = cgroup_set_limits(round->path, &round->limits);
    (void)cgroup_children(round->path, &names);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        tidy_group(round, names.data + at);
}

static void plan_next_round(struct cgroup_mover *mover, const struct mover_round *round)
{
    mover->round = NULL;
    mover->has_groups = round->has_groups;
    /* systemd removes a scope with its last process. */
    if (!cgroup_is_v2(round->path))
        return;
    if (round->failure && !mover->warned)
        session_notice(
            mover->session,
            "cannot move a call into its cgroup, so its cpus and its files in tmpfs are not limited: %s",
            strerror(-round->failure));
    mover->warned |= round->failure != 0;
    mover->pause = MIN(mover->pause * 2, LONGEST_PAUSE_MS);
    if (round->unsettled)
        evtimer_add(mover->timer, CLOCK_DELAY(mover->pause));
    if (mover->woken)
        cgroup_mover_wake(mover->session);
    mover->woken = false;
}

static void on_round_done(void *task, bool abandoned)
{
    struct mover_round *round = task;

    if (round->mover && !abandoned)
        plan_next_round(round->mover, round);
    free(round->slots);
    free(round->path);
    free(round);
}

static void add_slot(struct mover_round *round, struct cgroup_slot slot)
{
    round->slots = memory_resize(round->slots, round->slot_count + 1, sizeof(slot));
    round->slots[round->slot_count++] = slot;
}

static void begin_round(struct cgroup_mover *mover)
{
    const struct session *session = mover->session;
    struct mover_round *round = mover->round = memory_new(1, sizeof(*round));
    const struct call *call;
    const struct job *job;

    round->mover = mover;
    round->probe = session->daemon->probe;
    round->path = memory_copy(session_cgroup_of(session)->path);
    round->limits = call_cgroup_session_limits(session);
    round->limits_changed = round->limits.cpus != mover->cpus;
    mover->cpus = round->limits.cpus;
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live)
            add_slot(round, (struct cgroup_slot){call_cgroup_of_job(job), job->budget, job->serial,
                                                 budget_ending(round->probe, job->budget)});
    }
    /* Until its reply, a call is charged for the files that its processes have left. */
    TAILQ_FOREACH(call, &session->in_flight, link)
        add_slot(round, (struct cgroup_slot){.group = call_cgroup_of_call(call)});
    worker_submit(cgroup_config_of(session->daemon)->worker, run_round, on_round_done, round);
}

DEFINE_CALLBACK(on_timer, begin_round)

struct cgroup_mover *cgroup_mover_new(struct session *session)
{
    struct cgroup_mover *mover = memory_new(1, sizeof(*mover));

    mover->session = session;
    mover->timer = daemon_timer(session->daemon, on_timer, mover);
    mover->has_groups = true; /* an earlier daemon may have left some */
    return mover;
}

void cgroup_mover_free(struct cgroup_mover *mover)
{
    if (!mover)
        return;
    if (mover->round)
        mover->round->mover = NULL;
    event_free(mover->timer);
    free(mover);
}

void cgroup_mover_wake(struct session *session)
{
    struct cgroup_mover *mover = session_cgroup_of(session)->mover;
    const struct job *job;

    if (!mover)
        return;

    bool needed = cgroup_mover_has_groups(session) || call_cgroup_session_limits(session).cpus != mover->cpus;

    TAILQ_FOREACH(job, &session->jobs, link)
        needed |= job->live && !job->budget->job.is_server;
    if (mover->round) {
        mover->woken = true;
    } else if (needed && (mover->pause != FIRST_PAUSE_MS || !evtimer_pending(mover->timer, NULL))) {
        mover->pause = FIRST_PAUSE_MS;
        evtimer_add(mover->timer, CLOCK_DELAY(FIRST_PAUSE_MS));
    }
}

bool cgroup_mover_has_groups(const struct session *session)
{
    const struct cgroup_mover *mover = session_cgroup_of(session)->mover;

    return mover && (mover->has_groups || mover->round);
}
