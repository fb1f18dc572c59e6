#include "probe/probe.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/proc/procfs.h"
#include "base/text.h"
#include "probe/activity.h"
#include "probe/budget.h"
#include "probe/disk.h"
#include "probe/late_programs.h"
#include "probe/object.h"
#include "probe/pin.h"
#include "probe/pod_rules.h"
#include "probe/self_test.h"

#define KFUNC_PROGRAM "on_fork_kill"
#define CPU_PROGRAM "on_runtime"

struct probe_reader {
    probe_handler *handler;
    void *context;
    size_t count;
    size_t bytes;
    size_t ring_size;
};

static PRINTF(2, 0) int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    /* libbpf's warnings are hidden by default, because a mechanism that this kernel lacks is expected to
     * fail. */
    return level != LIBBPF_DEBUG && getenv("FORKFENCE_DEBUG") ? vfprintf(stderr, format, arguments) : 0;
}

static int read_event(void *context, void *data, size_t size)
{
    struct probe_reader *reader = context;
    const struct probe_event *event = data;

    reader->handler(reader->context, event, (const char *)(event + 1), size - sizeof(*event));
    reader->count++;
    reader->bytes += size;
    return reader->bytes > reader->ring_size ? -EAGAIN : 0;
}

size_t probe_read(struct probe *probe, probe_handler *handler, void *context)
{
    *probe->reader = (struct probe_reader){handler, context, .ring_size = probe->reader->ring_size};
    (void)ring_buffer__consume(probe->ring);
    return probe->reader->count;
}

static int map_fd(const struct probe *probe, const char *name)
{
    return bpf_object__find_map_fd_by_name(probe->object, name);
}

static int configure(struct probe *probe, const struct probe_options *options)
{
    uint32_t rule_entries = options->applies_rules ? 2 * PROBE_MAX_RULE_ENTRIES : 1;
    const struct {
        const char *name;
        uint32_t size;
    } sizes[] = {
        {"budgets", options->slots},
        {"processes", options->slots},
        {"estates", options->slots / 2},
        {"zombies", options->slots},
        {"spawn_times", options->slots},
        {"asks", ENGINE_MAX_REQUESTS},
        {"recent_asks", options->slots / 8},
        {"deeds", options->slots},
        {"container_names", ENGINE_MAX_NAMES},
        {"container_marks", ENGINE_MAX_REQUESTS},
        {"builds", ENGINE_MAX_REQUESTS},
        {"released", MAX_RELEASED},
        {"programs", options->slots / 2},
        {"program_jobs", options->slots},
        {"users", options->slots / 8},
        {"scratch_texts", 2},
        {"events", options->ring_size},
        {"memos", options->pin_path ? 2 * options->slots : 1},
        {"rule_programs", rule_entries},
        {"rule_users", rule_entries},
        {"rule_accounts", rule_entries},
        {"rule_limits", 2 * RULE_LIMITS_COUNT},
        {"rule_sessions", options->applies_rules ? options->slots / 2 : 1},
        {"rule_pods", options->applies_rules ? POD_RULES_MAX : 1},
        {"pod_entry_points", options->applies_rules ? POD_RULES_MAX : 1},
        {"scratch_rules", options->applies_rules ? 2 : 1},
        {"forkfence_spare", MAX_SPARE_TAGS},
        {"disk_budgets", options->slots},
        {"disk_windows", options->slots / 8},
        {"disk_threads", DISK_MAX_THREADS},
        {"disk_files", DISK_MAX_FILES},
        {"disk_growths", DISK_MAX_NAMES},
        {"disk_names", DISK_MAX_NAMES},
        {"disk_programs", options->slots / 2},
        {"disk_rules", 2 * RULE_LIMITS_COUNT},
        {"wait_rules", options->slots / 2},
        {"wait_stops", WAIT_MAX_STOPS},
        {"wait_cgroups", WAIT_MAX_STOPS},
    };
    struct bpf_program *program;

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        struct bpf_map *map = bpf_object__find_map_by_name(probe->object, sizes[i].name);
        int r = bpf_map__set_max_entries(map, sizes[i].size);

        if (r < 0)
            return r;
    }
    bpf_object__for_each_program(program, probe->object)
    {
        const char *name = bpf_program__name(program);

        bpf_program__set_autoload(program, text_equal(name, PROBE_RULES_PROGRAM)
                                               ? options->applies_rules
                                               : mechanism_uses(probe->mechanism, name));
        if ((probe->disk_obstacle && text_starts_with(name, DISK_PROGRAM_PREFIX)) ||
            (options->loads_late && late_programs_include(name)))
            bpf_program__set_autoload(program, false);
    }
    return 0;
}

static void *map_memory(const struct probe *probe, const char *name, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd(probe, name), 0);

    return memory == MAP_FAILED ? NULL : memory;
}

uint32_t probe_pid_namespace(void)
{
    return (uint32_t)procfs_own_namespace("pid");
}

static int connect_maps(struct probe *probe, const struct probe_options *options)
{
    probe->slots = options->slots;
    probe->tags_fd = map_fd(probe, "forkfence_tags");
    probe->spare_tags_fd = map_fd(probe, "forkfence_spare");
    probe->restart_records_fd = map_fd(probe, "memos");
    probe->container_owners_fd = map_fd(probe, "deeds");
    probe->container_names_fd = map_fd(probe, "container_names");
    probe->builds_fd = map_fd(probe, "builds");
    probe->programs_fd = map_fd(probe, "programs");
    probe->program_jobs_fd = map_fd(probe, "program_jobs");
    probe->users_fd = map_fd(probe, "users");
    probe->processes_fd = map_fd(probe, "processes");
    probe->events_fd = map_fd(probe, "events");
    probe->state = map_memory(probe, "state", sizeof(*probe->state));
    probe->budgets_fd = map_fd(probe, "budgets");
    probe->disk_budgets_fd = map_fd(probe, "disk_budgets");
    probe->disk_programs_fd = map_fd(probe, "disk_programs");
    probe->rules = map_memory(probe, "rule_states", sizeof(*probe->rules));
    probe->wait_state = map_memory(probe, "wait_states", sizeof(*probe->wait_state));
    probe->loan = map_memory(probe, "loan", sizeof(*probe->loan));
    probe->loan_fd = map_fd(probe, "loan");
    probe->wait_rules_fd = map_fd(probe, "wait_rules");
    probe->wait_stops_fd = map_fd(probe, "wait_stops");
    probe->wait_cgroups_fd = map_fd(probe, "wait_cgroups");
    if (!probe->state || !probe->rules || !probe->wait_state || !probe->loan || !probe_pid_namespace())
        return -errno;

    int r = budget_map(probe) ?: activity_open(probe, map_fd(probe, "pulses"));

    if (r < 0)
        return r;
    probe->reader = memory_new(1, sizeof(*probe->reader));
    probe->reader->ring_size = options->ring_size;
    probe->ring = ring_buffer__new(probe->events_fd, read_event, probe->reader, NULL);
    if (!probe->ring)
        return -errno;
    probe->state->can_refuse = probe->mechanism->can_refuse;
    if (probe->state->layout)
        return 0;
    probe->state->layout = CONTRACT_LAYOUT;
    probe->state->serials = BUDGET_HOST + 1;
    probe->state->slots = probe->slots;
    probe->state->pid_namespace = probe_pid_namespace();
    budget_create_host(probe);
    return 0;
}

static int attach(struct probe *probe)
{
    struct bpf_program *program;

    bpf_object__for_each_program(program, probe->object)
    {
        const char *name = bpf_program__name(program);

        if (!bpf_program__autoload(program) || text_equal(name, CPU_PROGRAM) || late_programs_include(name))
            continue;
        probe->links[probe->link_count] = bpf_program__attach(program);
        if (!probe->links[probe->link_count])
            return -errno;
        probe->link_names[probe->link_count++] = name;
    }
    return 0;
}

/* Some kernels forbid trampolines outright. Asking costs far less than loading the whole probe to find out.
 */
static bool trampolines_forbidden(void)
{
    const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_MODIFY_RETURN, .attach_btf_id = 1);
    CLEANUP(closep)
    int fd = bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", code, ARRAY_SIZE(code), &options);

    return fd == -EPERM;
}

static int load(struct probe *probe, const struct probe_options *options, bool adopt)
{
    bool kfuncs = mechanism_uses(probe->mechanism, KFUNC_PROGRAM);
    int r = object_open(kfuncs ? OBJECT_PROBE : OBJECT_PROBE_WITHOUT_KFUNCS, &probe->object)
                ?: configure(probe, options);

    if (r == 0 && adopt)
        r = pin_reuse(options->pin_path, probe->object);
    return r ?: bpf_object__load(probe->object);
}

static int open_with(const struct probe_options *options, const struct mechanism *mechanism, bool adopt,
                     struct probe **opened)
{
    CLEANUP(probe_freep) struct probe *probe = memory_new(1, sizeof(*probe));

    if (mechanism->can_refuse && trampolines_forbidden())
        return -EPERM;
    probe->mechanism = mechanism;
    probe->disk_obstacle = disk_find_obstacle();

    int r = load(probe, options, adopt);

    /* libbpf reports a tracepoint that the kernel lacks as ESRCH, and the verifier refuses with the others.
     */
    if ((r == -ESRCH || r == -EACCES || r == -E2BIG) && !probe->disk_obstacle) {
        bpf_object__close(TAKE(probe->object));
        probe->disk_obstacle =
            "the programs that count bytes written do not load on this kernel; they need Linux 5.16";
        r = load(probe, options, adopt);
    }
    if (r == 0)
        r = connect_maps(probe, options);
    if (r == 0)
        r = attach(probe);
    if (r == 0 && !adopt)
        r = self_test_run(probe);
    if (r == 0)
        *opened = TAKE(probe);
    return r;
}

static int explain(int code, struct error *error)
{
    if (code == -EPERM || code == -EACCES)
        return error_set(error, code,
                         "the kernel does not permit this process to load the probe: start the host's daemon "
                         "(sudo systemctl start forkfence), run it as root (sudo) or "
                         "with CAP_BPF, CAP_PERFMON and CAP_KILL, or pass --no-probe for call rules alone");
    if (code == -EMFILE)
        return error_set(error, code, "cannot load the probe (%s): raise the limit (ulimit -n)",
                         strerror(-code));
    return error_set(error, code,
                     "the probe does not load on this kernel (%s): use Linux 5.15 or later, set "
                     "FORKFENCE_DEBUG=1 for details, or pass --no-probe for call rules alone",
                     strerror(-code));
}

/* Adopts the pinned maps if there are any, and pins the probe. The self-test has run on fresh maps, because
 * on the pinned ones an older probe's programs could have passed it in this probe's place. */
static int pin(struct probe_options options, struct probe **probe, struct error *error)
{
    const struct mechanism *mechanism = (*probe)->mechanism;
    int r = pin_inspect(options.pin_path, &options, error);

    if (r < 0)
        return r;
    if (r > 0) {
        log_debug("adopting the maps that are pinned in %s", options.pin_path);
        probe_free(TAKE(*probe));
        r = open_with(&options, mechanism, true, probe);
    }
    if (r == 0)
        r = pin_store(options.pin_path, *probe);
    return r < 0 ? error_set(error, r, "cannot pin the probe in %s: %s", options.pin_path, strerror(-r)) : 0;
}

int probe_open(const struct probe_options *options, struct probe **probe, struct error *error)
{
    int r = -ENOKEY;

    if (access(PROBE_BTF_PATH, R_OK) < 0)
        return error_set(error, -ENOENT,
                         "this kernel has no BTF at " PROBE_BTF_PATH
                         ": mount /sys or use a kernel built with "
                         "CONFIG_DEBUG_INFO_BTF, or pass --no-probe for call rules alone");
    libbpf_set_print(print_libbpf);
    for (size_t i = 0; i < mechanism_count && r < 0; i++) {
        if (options->mechanism ? !text_equal(options->mechanism, mechanisms[i].name)
                               : mechanism_can_deadlock(&mechanisms[i]))
            continue;
        r = open_with(options, &mechanisms[i], false, probe);
        log_debug("the probe's mechanism %s: %s", mechanisms[i].name, r < 0 ? strerror(-r) : "works");
    }
    if (r == -ENOKEY)
        return error_set(error, -EINVAL,
                         "no mechanism is named \"%s\": use fmod_ret, signal_task or sys_exit",
                         options->mechanism);
    if (r < 0)
        return explain(r, error);
    r = options->pin_path ? pin(*options, probe, error) : 0;
    if (r < 0)
        probe_free(TAKE(*probe));
    malloc_trim(0); /* libbpf has parsed and freed the kernel's BTF */
    return r;
}

int probe_count_cpu(struct probe *probe, bool on)
{
    if (!on) {
        bpf_link__destroy(TAKE(probe->cpu_link));
        return 0;
    }
    if (!probe->cpu_link)
        probe->cpu_link = bpf_program__attach(bpf_object__find_program_by_name(probe->object, CPU_PROGRAM));
    return probe->cpu_link ? 0 : -errno;
}

int probe_update_cpu(struct probe *probe)
{
    return late_programs_iterate(probe, PROGRAM_CHARGE_CPU);
}

void probe_free(struct probe *probe)
{
    if (!probe)
        return;
    bpf_link__destroy(probe->cpu_link);
    bpf_link__destroy(probe->allocation_link);
    for (size_t i = 0; i < probe->link_count; i++)
        bpf_link__destroy(probe->links[i]);
    ring_buffer__free(probe->ring);
    if (probe->state)
        munmap(probe->state, sizeof(*probe->state));
    if (probe->rules)
        munmap(probe->rules, sizeof(*probe->rules));
    if (probe->wait_state)
        munmap(probe->wait_state, sizeof(*probe->wait_state));
    if (probe->loan)
        munmap(probe->loan, sizeof(*probe->loan));
    if (probe->budgets)
        munmap(probe->budgets, probe->slots * sizeof(*probe->budgets));
    if (probe->disk_budgets)
        munmap(probe->disk_budgets, probe->slots * sizeof(*probe->disk_budgets));
    activity_close(probe);
    late_programs_release(probe);
    bpf_object__close(probe->object);
    free(probe->reader);
    free(probe);
}
