#include "daemon/cgroups/mover.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/io/worker.h"
#include "base/proc/pidfd.h"
#include "base/text.h"
#include "daemon/cgroups/call_cgroup.h"
#include "daemon/conn/connection.h"
#include "probe/processes.h"

enum {
    FIRST_PAUSE = 10, /* most commands are over by then, and are never moved */
    LONGEST_PAUSE = 1000,
};

/* A group to keep, and the job that belongs in it, if any. */
struct cgroup_slot {
    struct call_cgroup group;
    const struct budget *job;
    uint32_t serial;
    bool ending;
};

/* One look at a session's cgroup, by the worker. */
struct mover_round {
    struct cgroup_mover *cgroup_mover; /* NULL once that is freed */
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
    struct mover_round *pass;
    int64_t pause;
    uint64_t cpus; /* the session's, as last written; a new ceiling may change them */
    bool woken;    /* during the pass */
    bool has_groups;
    bool warned;
};

/* The processes of a fence inside a job sit with that job. */
static const struct cgroup_slot *slot_of(const struct mover_round *pass, const struct budget *job)
{
    for (const struct cgroup_slot *slot = pass->slots; slot < pass->slots + pass->slot_count; slot++) {
        if (slot->job && budget_within(pass->probe, job, slot->job) &&
            SHARED_LOAD(slot->job->serial) == slot->serial)
            return slot;
    }
    return NULL;
}

static void sort_process(struct mover_round *pass, const char *from, pid_t pid)
{
    CLEANUP(closep) int pidfd = pidfd_from_pid(pid);
    struct budget *job = NULL;
    int r = pidfd < 0 ? pidfd : processes_job_of(pass->probe, pidfd, &job);
    const struct cgroup_slot *slot = r == 0 ? slot_of(pass, job) : NULL;

    if (slot && !slot->ending && !text_equal(slot->group.name, from)) {
        CLEANUP(freep) char *to = memory_format("%s/%s", pass->path, slot->group.name);

        r = call_cgroup_create(&slot->group, pass->path) ?: cgroup_move(to, pid, pidfd);
        pass->unsettled |= r == 0;
        pass->has_groups = true;
    }
    pass->unsettled |= r == -ESRCH;
    if (r < 0 && r != -ESRCH && slot)
        pass->failure = r;
}

static void sort_group(struct mover_round *pass, const char *name)
{
    CLEANUP(freep) char *path = memory_format("%s/%s", pass->path, name);
    CLEANUP(buffer_release) struct buffer pids = {0};
    bool wanted = text_equal(name, CALL_CGROUP_SERVER);
    bool occupied = false;
    bool ending = true;
    char *at;

    if (cgroup_read(path, "cgroup.procs", &pids) == 0 && (at = pids.data)) {
        for (long pid; (pid = strtol(at, &at, 10)) > 0;)
            sort_process(pass, name, (pid_t)pid);
    }
    if (wanted)
        return;
    for (const struct cgroup_slot *slot = pass->slots; slot < pass->slots + pass->slot_count; slot++) {
        if (!text_equal(slot->group.name, name))
            continue;
        wanted = true;
        occupied |= slot->job != NULL;
        ending &= !slot->job || slot->ending;
    }
    /* A throttled process is also slow to die. */
    if (occupied && ending)
        (void)cgroup_set_limits(path, &cgroup_no_limits);
    if (wanted || cgroup_remove(path) < 0) {
        pass->has_groups = true;
        pass->unsettled |= !wanted;
    }
}

/* Only what is already below the session's cgroup is moved, so no move lifts anyone else's limit. */
static void sort(void *task)
{
    struct mover_round *pass = task;
    CLEANUP(buffer_release) struct buffer names = {0};

    if (pass->limits_changed)
        pass->failure = cgroup_set_limits(pass->path, &pass->limits);
    (void)cgroup_children(pass->path, &names);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        sort_group(pass, names.data + at);
}

static void conclude(struct cgroup_mover *cgroup_mover, const struct mover_round *pass)
{
    cgroup_mover->pass = NULL;
    cgroup_mover->has_groups = pass->has_groups;
    /* systemd removes a scope with its last process. */
    if (!cgroup_is_v2(pass->path))
        return;
    if (pass->failure && !cgroup_mover->warned)
        connection_send_notice(
            cgroup_mover->session->connection,
            "cannot move a call into its cgroup, so its cpus and its files in tmpfs are not limited: %s",
            strerror(-pass->failure));
    cgroup_mover->warned |= pass->failure != 0;
    cgroup_mover->pause = MIN(cgroup_mover->pause * 2, LONGEST_PAUSE);
    if (pass->unsettled)
        evtimer_add(cgroup_mover->timer, CLOCK_DELAY(cgroup_mover->pause));
    if (cgroup_mover->woken)
        cgroup_mover_wake(cgroup_mover->session);
    cgroup_mover->woken = false;
}

static void on_sorted(void *task, bool abandoned)
{
    struct mover_round *pass = task;

    if (pass->cgroup_mover && !abandoned)
        conclude(pass->cgroup_mover, pass);
    free(pass->slots);
    free(pass->path);
    free(pass);
}

static void add_slot(struct mover_round *pass, struct cgroup_slot slot)
{
    pass->slots = memory_resize(pass->slots, pass->slot_count + 1, sizeof(slot));
    pass->slots[pass->slot_count++] = slot;
}

static void begin_pass(struct cgroup_mover *cgroup_mover)
{
    const struct session *session = cgroup_mover->session;
    struct mover_round *pass = cgroup_mover->pass = memory_new(1, sizeof(*pass));
    const struct call *call;
    const struct job *job;

    pass->cgroup_mover = cgroup_mover;
    pass->probe = session->daemon->probe;
    pass->path = memory_copy(session->session_cgroup.path);
    pass->limits = call_cgroup_session_limits(session);
    pass->limits_changed = pass->limits.cpus != cgroup_mover->cpus;
    cgroup_mover->cpus = pass->limits.cpus;
    TAILQ_FOREACH(job, &session->jobs, link) {
        if (job->live)
            add_slot(pass, (struct cgroup_slot){call_cgroup_of_job(job), job->budget, job->serial,
                                                budget_ending(pass->probe, job->budget)});
    }
    /* Until its reply, a call answers for the files that its processes have left. */
    TAILQ_FOREACH(call, &session->in_flight, link)
        add_slot(pass, (struct cgroup_slot){.group = call_cgroup_of_call(call)});
    worker_submit(session->daemon->cgroup_config->worker, sort, on_sorted, pass);
}

DEFINE_CALLBACK(on_timer, begin_pass)

struct cgroup_mover *cgroup_mover_new(struct session *session)
{
    struct cgroup_mover *cgroup_mover = memory_new(1, sizeof(*cgroup_mover));

    cgroup_mover->session = session;
    cgroup_mover->timer = daemon_timer(session->daemon, on_timer, cgroup_mover);
    cgroup_mover->has_groups = true; /* an earlier daemon's, for all that is known yet */
    return cgroup_mover;
}

void cgroup_mover_free(struct cgroup_mover *cgroup_mover)
{
    if (!cgroup_mover)
        return;
    if (cgroup_mover->pass)
        cgroup_mover->pass->cgroup_mover = NULL;
    event_free(cgroup_mover->timer);
    free(cgroup_mover);
}

void cgroup_mover_wake(struct session *session)
{
    struct cgroup_mover *cgroup_mover = session->session_cgroup.cgroup_mover;
    const struct job *job;

    if (!cgroup_mover)
        return;

    bool needed =
        cgroup_mover_has_groups(session) || call_cgroup_session_limits(session).cpus != cgroup_mover->cpus;

    TAILQ_FOREACH(job, &session->jobs, link)
        needed |= job->live && !job->budget->job.is_server;
    if (cgroup_mover->pass) {
        cgroup_mover->woken = true;
    } else if (needed &&
               (cgroup_mover->pause != FIRST_PAUSE || !evtimer_pending(cgroup_mover->timer, NULL))) {
        cgroup_mover->pause = FIRST_PAUSE;
        evtimer_add(cgroup_mover->timer, CLOCK_DELAY(FIRST_PAUSE));
    }
}

bool cgroup_mover_has_groups(const struct session *session)
{
    const struct cgroup_mover *cgroup_mover = session->session_cgroup.cgroup_mover;

    return cgroup_mover && (cgroup_mover->has_groups || cgroup_mover->pass);
}
