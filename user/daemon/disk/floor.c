/* `disk_free`: stops whoever goes on taking room on a file system that is below a floor. The probe says which
 * job has taken how much on which device, so a job that only reads or deletes is never looked at. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "daemon/conn/feature.h"
#include "daemon/conn/services.h"
#include "daemon/core/disk_usage.h"
#include "daemon/disk/free_space.h"
#include "policy/disk_values.h"
#include "probe/disk.h"

extern struct feature disk_feature;

enum {
    MOST_FLOORS = BUDGET_MAX_DEPTH,
};

struct floors {
    struct free_space free_space;
    struct table writers; /* by the address of a call, or of a job that has none */
};

/* A call or a job that has written below a floor. */
struct floor_writer {
    uint32_t device;  /* where it last did so */
    uint64_t bytes;   /* that it has taken below a floor since that file system was last above all of them */
    bool is_reported; /* a floor that is only observed has been logged for it */
};

struct floor {
    const struct limits *limits;
    enum breach_level level;
};

static struct floors *floors_of(const struct daemon *daemon)
{
    return FEATURE_DATA(daemon, disk_feature);
}

static void add_floor(struct floor *list, size_t *count, const struct limits *limits, enum breach_level level)
{
    if (resources_limit(&limits->resources, RESOURCE_DISK_FREE))
        list[(*count)++] = (struct floor){limits, level};
}

/* Lists the floors of the levels above a job, and returns their number. */
static size_t list_floors(const struct job *job, struct floor list[static MOST_FLOORS])
{
    const struct session *session = job->session;
    size_t count = 0;

    for (; session->outer; session = session->outer->session)
        add_floor(list, &count, &session->limits, BREACH_SESSION);
    add_floor(list, &count, &session->limits, BREACH_SESSION);
    if (!session->only_watches) {
        add_floor(list, &count, &session->user->limits, BREACH_USER);
        add_floor(list, &count, &session->daemon->host, BREACH_HOST);
    }
    return count;
}

static uint64_t floor_bytes(const struct floor *floor, struct space space)
{
    return disk_free_floor(limits_value(floor->limits, RESOURCE_DISK_FREE), space.capacity);
}

static bool is_enforced(const struct floor *floor)
{
    return limits_enforce(floor->limits, RESOURCE_DISK_FREE);
}

/* The highest floor that the space is below, or NULL. One that is enforced comes before any that is not. */
static const struct floor *find_passed(const struct floor *list, size_t count, struct space space)
{
    const struct floor *found = NULL;

    for (const struct floor *one = list; one < list + count; one++) {
        if (space.available >= floor_bytes(one, space))
            continue;
        if (!found ||
            (is_enforced(one) == is_enforced(found) ? floor_bytes(one, space) > floor_bytes(found, space)
                                                    : is_enforced(one)))
            found = one;
    }
    return found;
}

static void warn_of_unread(struct session *session, dev_t device, int cause)
{
    /* The session's own data is only a mark that it has been told. */
    if (FEATURE_DATA(session, disk_feature))
        return;
    FEATURE_DATA(session, disk_feature) = session;
    session_notice(session,
                   "disk_free does not hold on the file system of device %u:%u, because its free space "
                   "cannot be read: %s",
                   major(device), minor(device),
                   cause == -ENODEV ? "the daemon finds no mount of it" : strerror(-cause));
}

static void forget_writer(const struct daemon *daemon, const void *owner)
{
    if (floors_of(daemon))
        free(table_remove(&floors_of(daemon)->writers, (const void *)&owner, sizeof(owner)));
}

/* The job has taken `bytes`. `floor` is the one that the file system is below now, or NULL. */
static void judge(struct job *job, uint32_t device, uint64_t bytes, const struct floor *floor,
                  struct space space)
{
    struct table *writers = &floors_of(job->session->daemon)->writers;
    const void *owner = job->call ? (void *)job->call : job;
    struct floor_writer *writer = table_get(writers, (const void *)&owner, sizeof(owner));

    if (!floor) {
        if (writer && writer->device == device)
            writer->bytes = 0;
        return;
    }
    if (!writer) {
        writer = memory_new(1, sizeof(*writer));
        table_put(writers, (const void *)&owner, sizeof(owner), writer);
    }

    struct breach breach = breach_make(LIMIT_DISK_FREE, floor->level, floor->limits);

    breach.device = writer->device = device;
    breach.floor_bytes = floor_bytes(floor, space);
    writer->bytes += MIN(bytes, breach.floor_bytes - space.available);
    /* Even a command that only deletes may leave its output and its shell's state in files. */
    if (writer->bytes <= (job->budget->job.is_server ? DISK_SERVER_RESERVE : DISK_SMALL_WRITER))
        return;
    if (is_enforced(floor) && !job_is_immune(job)) {
        job_stop(job, &breach);
    } else if (!writer->is_reported) {
        writer->is_reported = true;
        session_report_limit(job->session, job->call, job, &breach, LIMIT_ACTION_OBSERVE);
    }
}

static void on_other_probe_event(struct job *job, const struct probe_event *event, const char *data)
{
    struct floor list[MOST_FLOORS];
    size_t count = event->kind == EVENT_DISK_GROWTH ? list_floors(job, list) : 0;
    uint64_t highest = 0;

    (void)data;
    if (!count || budget_ending(job->session->daemon->probe, job->budget))
        return;
    for (size_t i = 0; i < count; i++)
        highest = disk_free_stricter(highest, limits_value(list[i].limits, RESOURCE_DISK_FREE));

    struct statfs_query query = {disk_device_number(event->output), (pid_t)event->pid, job->session->uid};
    uint64_t bytes = (uint64_t)event->status << 10;
    struct space space;
    int r = free_space_after(&floors_of(job->session->daemon)->free_space, query, bytes, highest, &space);

    if (r == 0)
        judge(job, event->output, bytes, find_passed(list, count, space), space);
    else if (r != -EINPROGRESS)
        warn_of_unread(job->session, query.device, r);
}

static void on_job_freeing(struct job *job)
{
    forget_writer(job->session->daemon, job);
}

static void on_call_forgotten(struct call *call)
{
    forget_writer(call->session->daemon, call);
}

/* A gate names `disk_writes` for the session, if only as unlimited, whenever one of its calls can have it. */
static int check_policy(struct session *session, const struct policy_summary *policy, struct error *error)
{
    struct resources resources = policy->resources;

    if (resources_has(&resources, RESOURCE_DISK_WRITES))
        resources_set(&resources, RESOURCE_DISK_WRITES, 1);
    return disk_usage_require(session->daemon, &resources, error);
}

static int session_opened(struct session *session, const struct open_message *open, struct error *error)
{
    return check_policy(session, &open->policy, error);
}

static int check_reload(struct session *session, const struct propose_message *proposal, struct error *error)
{
    return check_policy(session, &proposal->policy, error);
}

static int start(struct services *services, const struct daemon_options *options, struct error *error)
{
    (void)options;
    (void)error;
    FEATURE_DATA(&services->daemon, disk_feature) = memory_new(1, sizeof(struct floors));
    return 0;
}

static void release(struct services *services)
{
    CLEANUP(freep) struct floors *floors = TAKE(FEATURE_DATA(&services->daemon, disk_feature));

    if (!floors)
        return;
    free_space_release(&floors->free_space);
    table_release(&floors->writers, free);
}

struct feature disk_feature = {
    .events.other_probe_event = on_other_probe_event,
    .events.job_freeing = on_job_freeing,
    .events.call_forgotten = on_call_forgotten,
    .session_opened = session_opened,
    .check_reload = check_reload,
    .start = start,
    .release = release,
};
