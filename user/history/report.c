#include "history/report.h"

#include <sys/param.h>

#include "protocol/fields.h"

static const char *const by_names[REPORT_BY_COUNT] = {"user", "server", "tool"};

enum report_by report_by_find(const char *name)
{
    enum report_by by = 0;

    while (by < REPORT_BY_COUNT && !text_equal(by_names[by], name))
        by++;
    return by;
}

static void group_free(void *value)
{
    struct report_group *group = value;

    free(group->name);
    free(group);
}

void report_release(struct report *report)
{
    table_release(&report->groups, group_free);
    free(report->steps);
}

struct report_group *report_group_of(struct report *report, int64_t uid, const char *server, const char *tool)
{
    const char *name = report->by == REPORT_BY_USER ? NULL : report->by == REPORT_BY_SERVER ? server : tool;
    const void *key = name ? (const void *)name : &uid;
    size_t length = name ? text_fit(name, strlen(name), PAST_CALL_LONGEST_NAME) : sizeof(uid);
    struct report_group *group = table_get(&report->groups, key, length);

    if (group)
        return group;
    if (report->groups.count == REPORT_MAX_GROUPS)
        return &report->others;
    group = memory_new(1, sizeof(*group));
    group->name = name ? memory_copy_n(name, length) : NULL;
    group->uid = uid;
    table_put(&report->groups, key, length, group);
    return group;
}

/* The figures of a log that is damaged can be of any size. */
static void add(int64_t *sum, int64_t amount)
{
    if (__builtin_add_overflow(*sum, amount, sum))
        *sum = INT64_MAX;
}

static void add_sums(struct report_sums *sums, const struct report_sums *more)
{
    sums->calls += more->calls;
    sums->denied += more->denied;
    sums->stopped += more->stopped;
    add(&sums->usage.cpu_ms, more->usage.cpu_ms);
    add(&sums->usage.disk_write_bytes, more->usage.disk_write_bytes);
    add(&sums->sandbox_ms, more->sandbox_ms);
    sums->usage.peak_processes = MAX(sums->usage.peak_processes, more->usage.peak_processes);
    sums->usage.peak_memory_bytes = MAX(sums->usage.peak_memory_bytes, more->usage.peak_memory_bytes);
}

static int64_t count_steps(const struct report *report)
{
    return report->step_ms ? (report->until - report->since) / report->step_ms + 1 : 0;
}

static struct report_sums *step_at(struct report *report, int64_t time)
{
    report->steps = report->steps ?: memory_new((size_t)count_steps(report), sizeof(*report->steps));
    return &report->steps[(time - report->since) / report->step_ms];
}

void report_add_call(struct report *report, struct report_group *group, int64_t time, enum past_state state,
                     const struct past_usage *usage)
{
    struct report_sums call = {1, state == PAST_DENIED, state == PAST_STOPPED, *usage, 0};

    if (time < report->since || time > report->until)
        return;
    add_sums(&group->sums, &call);
    if (report->step_ms)
        add_sums(step_at(report, time), &call);
}

void report_add_sandbox(struct report *report, struct report_group *group, int64_t from, int64_t to, int sign)
{
    from = MAX(from, report->since);
    to = MIN(to, report->until);
    add(&group->sums.sandbox_ms, sign * MAX(0, to - from));
    for (int64_t next; report->step_ms && from < to; from = next) {
        next = MIN(to, from + report->step_ms - (from - report->since) % report->step_ms);
        add(&step_at(report, from)->sandbox_ms, sign * (next - from));
    }
}

static cJSON *describe_sums(cJSON *item, const struct report_sums *sums)
{
    fields_add_integer(item, "calls", sums->calls);
    fields_add_integer(item, "denied", sums->denied);
    fields_add_integer(item, "stopped", sums->stopped);
    fields_add_integer(item, "cpu_ms", sums->usage.cpu_ms);
    fields_add_integer(item, "peak_processes", sums->usage.peak_processes);
    fields_add_integer(item, "peak_memory_bytes", sums->usage.peak_memory_bytes);
    fields_add_integer(item, "disk_write_bytes", sums->usage.disk_write_bytes);
    fields_add_integer(item, "sandbox_ms", sums->sandbox_ms);
    return item;
}

static bool is_empty(const struct report_group *group)
{
    return !group->sums.calls && !group->sums.sandbox_ms;
}

/* The copy borrows the group's name. */
static bool collect(void *group, void *copies)
{
    if (!is_empty(group))
        buffer_add(copies, group, sizeof(struct report_group));
    return true;
}

static int compare_groups(const void *first, const void *second)
{
    const struct report_group *a = first;
    const struct report_group *b = second;

    if (a->sums.usage.cpu_ms != b->sums.usage.cpu_ms)
        return a->sums.usage.cpu_ms > b->sums.usage.cpu_ms ? -1 : 1;
    if (a->sums.calls != b->sums.calls)
        return a->sums.calls > b->sums.calls ? -1 : 1;
    return strcmp(a->name ?: "", b->name ?: "");
}

static void add_groups(struct report *report, cJSON *description)
{
    CLEANUP(buffer_release) struct buffer copies = {0};
    struct report_sums total = {0};
    cJSON *list = cJSON_CreateArray();

    table_filter(&report->groups, collect, &copies);
    if (copies.length)
        qsort(copies.data, copies.length / sizeof(struct report_group), sizeof(struct report_group),
              compare_groups);
    report->others.uid = PAST_CALL_NO_USER;
    (void)collect(&report->others, &copies);
    for (size_t at = 0; at < copies.length; at += sizeof(struct report_group)) {
        const struct report_group *group = (void *)(copies.data + at);
        cJSON *item = cJSON_CreateObject();

        fields_add_text(item, "name", group->name);
        if (report->by == REPORT_BY_USER && group->uid != PAST_CALL_NO_USER)
            fields_add_integer(item, "uid", group->uid);
        cJSON_AddItemToArray(list, describe_sums(item, &group->sums));
        add_sums(&total, &group->sums);
    }
    fields_add(description, "total", describe_sums(cJSON_CreateObject(), &total));
    fields_add(description, "groups", list);
}

static void add_time(cJSON *description, const char *name, int64_t time)
{
    char text[RECORD_TIME_SIZE];

    record_format_time(time, text);
    fields_add_text(description, name, time ? text : NULL);
}

cJSON *report_describe(struct report *report)
{
    cJSON *description = cJSON_CreateObject();

    fields_add_text(description, "by", by_names[report->by]);
    add_time(description, "since", report->since);
    add_time(description, "until", report->until);
    add_time(description, "begins", report->begins);
    fields_add_integer(description, "open_sandboxes", report->open_sandboxes);
    add_groups(report, description);
    if (!report->step_ms)
        return description;

    cJSON *steps = cJSON_CreateArray();

    for (int64_t time = report->since; time <= report->until; time += report->step_ms)
        cJSON_AddItemToArray(steps, describe_sums(cJSON_CreateObject(), step_at(report, time)));
    fields_add_integer(description, "step_ms", report->step_ms);
    fields_add(description, "steps", steps);
    return description;
}
