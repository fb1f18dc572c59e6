#include "cli/common/flags.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/lookalike.h"
#include "base/text.h"
#include "cli/common/commands.h"

enum {
    FIRST_FLAG = 256, /* as getopt_long() returns them, clear of every character */
};

int flags_refuse(const char *command, const char *format, ...)
{
    struct error error;
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(error.text, sizeof(error.text), format, arguments);
    va_end(arguments);
    return log_error(EXIT_USAGE, "%s; see `forkfence %s --help`", error.text, command);
}

static void print_help(const struct syntax *syntax)
{
    int width = (int)strlen("help ");

    for (const struct flag *flag = syntax->flags; flag->name; flag++) {
        int length = (int)(strlen(flag->name) + 1 + strlen(flag->value ?: ""));

        width = length > width ? length : width;
    }
    (void)printf("%s\nOptions:\n", syntax->usage);
    for (const struct flag *flag = syntax->flags; flag->name; flag++)
        (void)printf("  --%s %-*s  %s\n", flag->name, width - (int)strlen(flag->name) - 1, flag->value ?: "",
                     flag->help);
    (void)printf("  --%-*s  Show this text\n", width, "help");
}

/* Adds to the error about a word of the command line which of its characters is not what it looks like. */
static int name_lookalike(const char *word, int code, struct error *error)
{
    struct lookalike found;

    if (code >= 0 || !lookalike_find(word, word + strlen(word), &found))
        return code;
    return error_set(error, code, "%s; character %u of the argument is %s", error->text,
                     text_locate(word, found.at).column, found.name);
}

static int take(const struct syntax *syntax, const struct flag *flag, struct error *error)
{
    if (flag->value && (!*optarg || text_equal(optarg, "--")))
        return error_set(error, -EINVAL,
                         *optarg ? "--%s needs a value (%s)" : "--%s needs a %s that is not empty",
                         flag->name, flag->value);
    if (flag->take)
        return name_lookalike(optarg ?: "", flag->take(syntax->context, optarg, error), error);
    if (flag->value && *flag->given)
        return error_set(error, -EINVAL, "--%s is given twice", flag->name);
    *flag->given = flag->value ? optarg : flag->name;
    return 0;
}

/* 1 if --help was asked for. */
static int read_flags(const struct syntax *syntax, int argc, char **argv, struct error *error)
{
    struct option table[FLAGS_MAX + 2] = {{"help", no_argument, NULL, 'h'}};
    int r = 0;

    for (int i = 0; i < FLAGS_MAX && syntax->flags[i].name; i++)
        table[i + 1] =
            (struct option){syntax->flags[i].name, syntax->flags[i].value != NULL, NULL, FIRST_FLAG + i};
    for (int id;
         r == 0 && (id = getopt_long(argc, argv, syntax->most < 0 ? "+:h" : ":h", table, NULL)) != -1;) {
        if (id == 'h')
            return 1;
        if (id == ':')
            return error_set(error, -EINVAL, "%s needs a value", argv[optind - 1]);
        if (id == '?' && optopt && optopt < FIRST_FLAG)
            return error_set(error, -EINVAL, "unknown option -%c", optopt);
        if (id == '?')
            return name_lookalike(argv[optind - 1],
                                  error_set(error, -EINVAL, "unknown option %s", argv[optind - 1]), error);
        r = take(syntax, &syntax->flags[id - FIRST_FLAG], error);
    }
    return r;
}

char **flags_parse(const struct syntax *syntax, int argc, char **argv, int *status)
{
    struct error error;
    int r = read_flags(syntax, argc, argv, &error);

    if (r > 0) {
        print_help(syntax);
        *status = EXIT_SUCCESS;
        return NULL;
    }
    if (r == 0 && argc - optind < syntax->fewest)
        r = error_set(&error, -EINVAL, "%s", syntax->missing);
    if (r == 0 && syntax->most >= 0 && argc - optind > syntax->most)
        r = error_set(&error, -EINVAL, "unexpected argument \"%s\"", argv[optind + syntax->most]);
    if (r == 0)
        return argv + optind;
    *status = flags_refuse(argv[0], "%s", error.text);
    return NULL;
}
