/* `doctor`: finds out by trying what this machine can enforce. */
#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "base/text.h"
#include "cli/cmd/doctor_coverage.h"
#include "cli/common/commands.h"
#include "cli/common/daemon_query.h"
#include "cli/common/flags.h"
#include "probe/bpffs.h"
#include "probe/probe.h"
#include "protocol/address.h"
#include "protocol/connect.h"
#include "protocol/fields.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

enum {
    DOCTOR_MAX_FINDINGS = 16,
    TRIAL_SLOTS = 1024,
    TRIAL_RING = 1 << 16,
    LONGEST_CONTROLLERS = 4096,
};

enum finding_status {
    FINDING_OK,
    FINDING_MISSING,
    FINDING_BAD,
    FINDING_UNTESTED, /* the trial needs something that is missing */
};

struct doctor_finding {
    const char *name;
    enum finding_status status;
    struct error detail;
    const char *remedy; /* NULL if there is nothing to do */
};

struct doctor_report {
    struct doctor_finding findings[DOCTOR_MAX_FINDINGS];
    size_t count;
    const char *mechanism; /* the best one that this process has proved, or NULL */
    bool daemon;           /* the host's daemon is reachable */
    struct coverage coverage;
};

static const char usage[] = "Usage: forkfence doctor [OPTIONS]\n\n"
                            "Shows what this machine can enforce, and how to mend the rest. With privilege,\n"
                            "it proves each way to stop a fork on a child of its own. It also lists likely\n"
                            "agents and MCP servers that nothing fences. Exits with 0 if limits can be\n"
                            "enforced here or through the host's daemon, and otherwise with 1.\n";

static const char *const status_names[] = {
    [FINDING_OK] = "ok",
    [FINDING_MISSING] = "missing",
    [FINDING_BAD] = "bad",
    [FINDING_UNTESTED] = "untested",
};

/* Returns whether the finding is good. */
static bool add(struct doctor_report *result, const char *name, enum finding_status status,
                const char *detail, const char *remedy)
{
    struct doctor_finding *finding = &result->findings[result->count++];

    *finding = (struct doctor_finding){name, status, .remedy = status == FINDING_OK ? NULL : remedy};
    error_set(&finding->detail, 0, "%s", detail);
    return status == FINDING_OK;
}

static bool check_btf(struct doctor_report *result)
{
    if (access(PROBE_BTF_PATH, R_OK) == 0)
        return add(result, "btf", FINDING_OK, "the kernel describes its types", NULL);
    return add(result, "btf", FINDING_MISSING, "cannot read " PROBE_BTF_PATH,
               "Mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF.");
}

static bool holds(cap_value_t capability)
{
    cap_t set = cap_get_proc();
    cap_flag_value_t value = CAP_CLEAR;

    cap_get_flag(set, capability, CAP_EFFECTIVE, &value);
    cap_free(set);
    return value == CAP_SET;
}

static bool check_privilege(struct doctor_report *result)
{
    if (holds(CAP_SYS_ADMIN) || (holds(CAP_BPF) && holds(CAP_PERFMON)))
        return add(result, "privilege", FINDING_OK, "this process has the capabilities to load the probe",
                   NULL);
    return add(result, "privilege", FINDING_MISSING, "this process may not load the probe",
               "Use the host's daemon, or sudo, or grant CAP_BPF, CAP_PERFMON and CAP_KILL.");
}

static void check_mechanism(struct doctor_report *result, const struct mechanism *mechanism)
{
    struct probe_options options = {
        .slots = TRIAL_SLOTS, .ring_size = TRIAL_RING, .mechanism = mechanism->name};
    CLEANUP(probe_freep) struct probe *probe = NULL;
    struct error error;

    if (mechanism_can_deadlock(mechanism)) {
        add(result, mechanism->name, FINDING_MISSING,
            "before Linux 6.9, the end of this pid namespace could then hang the kernel",
            "Run the daemon in the host's pid namespace, or boot Linux 6.9 or later.");
        return;
    }

    int r = probe_open(&options, &probe, &error);

    if (r == 0)
        error_set(&error, 0, "proved: a surplus %s",
                  mechanism->can_refuse ? "fork failed with EAGAIN" : "child was killed before it ran");
    else if (r == -EOPNOTSUPP)
        error_set(&error, r, "it does not stop a fork on this kernel");
    else
        error_set(&error, r, "the kernel refuses it: %s", strerror(-r));
    if (add(result, mechanism->name, r == 0 ? FINDING_OK : FINDING_MISSING, error.text,
            result->mechanism ? NULL : mechanism->remedy))
        result->mechanism = result->mechanism ?: mechanism->name;
}

static bool check_daemon(struct doctor_report *result, const char *socket_path)
{
    struct error error;
    CLEANUP(closep) int fd = connect_to_daemon(socket_path, &error);

    if (fd >= 0)
        error_set(&error, 0, "it listens at %s", socket_path);
    return add(
        result, "daemon", fd >= 0 ? FINDING_OK : FINDING_MISSING, error.text,
        "So that users need no privilege, run `sudo systemctl start forkfence` or `sudo forkfence daemon`.");
}

static void add_file(struct doctor_report *result, const char *name, const char *what, const char *fault,
                     const char *remedy)
{
    CLEANUP(freep)
    char *detail = fault
                       ? memory_format("the daemon runs on the last good version of its %s: %s", what, fault)
                       : memory_format("the daemon found no fault in its %s", what);

    add(result, name, fault ? FINDING_BAD : FINDING_OK, detail, remedy);
}

static bool check_daemon_files(void *result, const struct query_answer *answer)
{
    add_file(result, "policy", "ceiling", answer->done.policy_fault,
             "Mend the file, and run `sudo systemctl reload forkfence`.");
    add_file(result, "config", "options", answer->done.config_fault,
             "Mend the file, and run `sudo systemctl restart forkfence`.");
    return false;
}

static void check_bpffs(struct doctor_report *result)
{
    if (bpffs_is_mounted(BPFFS_SYSTEM))
        add(result, "bpffs", FINDING_OK, "the daemon can pin its limits in " BPFFS_SYSTEM, NULL);
    else
        add(result, "bpffs", FINDING_MISSING, "none is at " BPFFS_SYSTEM ", so the daemon must mount its own",
            "If the daemon says that pinning is off, run `sudo mount -t bpf bpf " BPFFS_SYSTEM "`.");
}

static bool has_cpu_controller(void)
{
    CLEANUP(buffer_release) struct buffer list = {0};

    if (buffer_read_file(&list, CGROUP_ROOT "/cgroup.controllers", LONGEST_CONTROLLERS) < 0)
        return false;
    for (char *rest = list.data, *word; (word = strsep(&rest, " \n"));) {
        if (text_equal(word, "cpu"))
            return true;
    }
    return false;
}

static void check_cgroup(struct doctor_report *result)
{
    struct statfs status;

    if (statfs(CGROUP_ROOT, &status) < 0 || status.f_type != CGROUP2_SUPER_MAGIC)
        add(result, "cgroup2", FINDING_MISSING, CGROUP_ROOT " is not cgroup v2",
            "For `cpus`, boot with systemd.unified_cgroup_hierarchy=1.");
    else if (!has_cpu_controller())
        add(result, "cgroup2", FINDING_MISSING, CGROUP_ROOT " offers no cpu controller",
            "For `cpus`, have the cpu controller delegated to this container, or enabled in the kernel.");
    else
        add(result, "cgroup2", FINDING_OK, CGROUP_ROOT " has the cpu controller", NULL);
}

static void check_systemd(struct doctor_report *result)
{
    if (access("/run/systemd/system", F_OK) == 0)
        add(result, "systemd", FINDING_OK, "it is running, and can delegate a cgroup", NULL);
    else
        add(result, "systemd", FINDING_MISSING, "it is not running, so nobody delegates a cgroup",
            "For `cpus`, give the daemon a cgroup subtree of its own.");
}

static void run_checks(struct doctor_report *result, const char *socket_path)
{
    *result = (struct doctor_report){0};

    bool btf = check_btf(result);
    bool privilege = check_privilege(result);

    for (const struct mechanism *mechanism = mechanisms; mechanism < mechanisms + mechanism_count;
         mechanism++) {
        if (btf && privilege)
            check_mechanism(result, mechanism);
        else
            add(result, mechanism->name, FINDING_UNTESTED,
                btf ? "a trial needs privilege" : "a trial needs BTF", NULL);
    }
    result->daemon = check_daemon(result, socket_path);
    if (result->daemon)
        (void)query_run(&(struct query){.socket_path = socket_path}, &(struct control_message){.op = OP_LIST},
                        check_daemon_files, result);
    check_bpffs(result);
    check_cgroup(result);
    check_systemd(result);
}

static bool can_enforce(const struct doctor_report *result)
{
    return result->mechanism || result->daemon;
}

static void add_json(struct buffer *out, const struct doctor_report *result, const struct utsname *kernel)
{
    CLEANUP(cJSON_Deletep) cJSON *report = cJSON_CreateObject();
    cJSON *checks = cJSON_CreateObject();

    fields_add_flag(report, "can_enforce", can_enforce(result));
    fields_add_text(report, "mechanism", result->mechanism);
    fields_add_text(report, "kernel", kernel->release);
    fields_add_text(report, "architecture", kernel->machine);
    fields_add(report, "checks", checks);
    for (size_t i = 0; i < result->count; i++) {
        const struct doctor_finding *finding = &result->findings[i];
        cJSON *check = cJSON_CreateObject();

        fields_add_text(check, "status", status_names[finding->status]);
        fields_add_text(check, "detail", finding->detail.text);
        fields_add_text(check, "remedy", finding->remedy);
        fields_add(checks, finding->name, check);
    }
    coverage_add_json(&result->coverage, report);

    CLEANUP(freep) char *text = fields_print(report);

    buffer_add_format(out, "%s\n", text);
}

static void add_text(struct buffer *out, const struct doctor_report *result, const struct utsname *kernel)
{
    buffer_add_format(out, "Linux %s on %s\n\n", kernel->release, kernel->machine);
    for (size_t i = 0; i < result->count; i++) {
        const struct doctor_finding *finding = &result->findings[i];

        buffer_add_format(out, "%-12s %-9s ", finding->name, status_names[finding->status]);
        text_add_printable(out, finding->detail.text, strlen(finding->detail.text));
        buffer_add_text(out, "\n");
        if (finding->remedy)
            buffer_add_format(out, "%-22s %s\n", "", finding->remedy);
    }
    coverage_add_text(&result->coverage, out);
    if (result->mechanism)
        buffer_add_format(out, "\nLimits can be enforced here, with %s%s.\n", result->mechanism,
                          result->daemon ? ", and through the host's daemon" : "");
    else if (result->daemon)
        buffer_add_text(out, "\nLimits can be enforced through the host's daemon.\n");
    else
        buffer_add_text(out, "\nLimits cannot be enforced. Call rules alone work with --no-probe.\n");
}

int command_doctor(int argc, char **argv)
{
    const char *json = NULL;
    const char *no_search = NULL;
    const char *socket_path = NULL;
    const struct flag flags[] = {
        {"json", NULL, "Print JSON", &json, NULL},
        {"no-search", NULL, "Do not search the running processes", &no_search, NULL},
        {"socket", "PATH", "The daemon to look for (default: " ADDRESS_HOST_SOCKET ")", &socket_path, NULL},
        {0},
    };
    CLEANUP(buffer_release) struct buffer out = {0};
    struct utsname kernel = {0};
    struct doctor_report result;
    int status;

    if (!flags_parse(&(struct syntax){.usage = usage, .flags = flags}, argc, argv, &status))
        return status;
    (void)uname(&kernel);
    socket_path = socket_path ?: ADDRESS_HOST_SOCKET;
    run_checks(&result, socket_path);
    coverage_read(&result.coverage, result.daemon ? socket_path : NULL, !no_search);
    (json ? add_json : add_text)(&out, &result, &kernel);
    coverage_release(&result.coverage);
    if (fputs(buffer_text(&out), stdout) == EOF || fflush(stdout) == EOF)
        return log_error(EXIT_USAGE, "cannot write the report: %m");
    return can_enforce(&result) ? EXIT_SUCCESS : EXIT_FAILURE;
}
