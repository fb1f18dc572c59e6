#include <stdio.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "cli/cmd/doctor_checks.h"
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "protocol/address.h"
#include "protocol/fields.h"

static const char usage[] =
    "Usage: forkfence doctor [OPTIONS]\n\n"
    "Shows what this machine can enforce, and how to mend the rest. With privilege,\n"
    "it proves each way to stop a fork on a child of its own. Exits with 0 if limits\n"
    "can be enforced here or through the host's daemon, and otherwise with 1.\n";

static const char *const status_names[] = {
    [FINDING_OK] = "ok",
    [FINDING_MISSING] = "missing",
    [FINDING_UNTESTED] = "untested",
};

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
    const char *socket_path = NULL;
    const struct flag flags[] = {
        {"json", NULL, "Print JSON", &json, NULL},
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
    doctor_run(&result, socket_path ?: ADDRESS_HOST_SOCKET);
    (json ? add_json : add_text)(&out, &result, &kernel);
    if (fputs(buffer_text(&out), stdout) == EOF || fflush(stdout) == EOF)
        return log_error(EXIT_USAGE, "cannot write the report: %m");
    return can_enforce(&result) ? EXIT_SUCCESS : EXIT_FAILURE;
}
