/* Whatever line the gate accepts, Node and Python read the same calls from it. oracle.js describes a reading.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <spawn.h>

#include "base/io/framer.h"
#include "fuzz.h"
#include "mcp/message.h"
#include "mcp/partial_message.h"

struct oracle {
    char *argv[3];
    FILE *input;
    FILE *output;
};

static void oracle_start(struct oracle *oracle)
{
    posix_spawn_file_actions_t actions;
    int input[2];
    int output[2];
    pid_t pid;

    REQUIRE(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    REQUIRE(posix_spawnp(&pid, oracle->argv[0], &actions, NULL, oracle->argv, environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    close(input[0]);
    close(output[1]);
    oracle->input = fdopen(input[1], "w");
    oracle->output = fdopen(output[0], "r");
}

static void oracle_compare(struct oracle *oracle, const struct frame *line, const char *ours)
{
    CLEANUP(freep) char *theirs = NULL;
    size_t size = 0;
    struct sigaction alarm;

    /* libFuzzer's watchdog must not cut a read short. */
    sigaction(SIGALRM, NULL, &alarm);
    alarm.sa_flags |= SA_RESTART;
    sigaction(SIGALRM, &alarm, NULL);
    if (!oracle->input)
        oracle_start(oracle);
    for (size_t i = 0; i < line->length; i++)
        (void)fprintf(oracle->input, "%02x", (unsigned char)line->bytes[i]);
    REQUIRE(fputc('\n', oracle->input) >= 0 && fflush(oracle->input) == 0);
    REQUIRE(getline(&theirs, &size, oracle->output) > 0);
    if (strcmp(ours, theirs) != 0)
        (void)fprintf(stderr, "the gate reads %s%s reads %s", ours, oracle->argv[0], theirs);
    REQUIRE(strcmp(ours, theirs) == 0);
}

static int compare_texts(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

static void add_value(struct buffer *out, struct json value);

static void add_object(struct buffer *out, struct json object) /* NOLINT(misc-no-recursion) */
{
    CLEANUP(freep) char **members = NULL;
    size_t count = 0;

    for (struct json key, value = {0}; json_next_member(object, &key, &value);) {
        struct buffer member = {0};

        add_value(&member, key);
        add_value(&member, value);
        members = memory_resize(members, count + 1, sizeof(*members));
        members[count++] = buffer_take(&member);
    }
    if (count)
        qsort(members, count, sizeof(*members), compare_texts);
    buffer_add_text(out, "{");
    for (size_t i = 0; i < count; free(members[i++]))
        buffer_add_text(out, members[i]);
    buffer_add_text(out, "}");
}

static void add_value(struct buffer *out, struct json value) /* NOLINT(misc-no-recursion) */
{
    CLEANUP(buffer_release) struct buffer text = {0};
    double number = INFINITY;
    uint64_t bits;

    switch (json_type(value)) {
    case JSON_OBJECT:
        add_object(out, value);
        break;
    case JSON_ARRAY:
        buffer_add_text(out, "[");
        for (struct json item = {0}; json_next_item(value, &item);)
            add_value(out, item);
        buffer_add_text(out, "]");
        break;
    case JSON_STRING:
        (void)json_string(value, &text);
        buffer_add_text(out, "<");
        for (size_t i = 0; i < text.length; i++)
            buffer_add_format(out, "%02x", (unsigned char)text.data[i]);
        buffer_add_text(out, ">");
        break;
    case JSON_NUMBER:
        if (json_number(value, &number) < 0)
            number = INFINITY;
        memcpy(&bits, &number, sizeof(bits));
        buffer_add_format(out, "#%016" PRIx64, bits);
        break;
    default:
        buffer_add(out, value.length ? value.start : "n", 1);
    }
}

/* Returns false if the gate refuses the message. */
static bool add_message(struct buffer *out, struct json value)
{
    struct message message;
    struct error error;

    if (message_read(value, &message, &error) != 0)
        return false;
    buffer_add_text(out, message.kind == MESSAGE_CALL ? "call" : "other");
    add_value(out, message.id);
    add_value(out, message.tool);
    add_value(out, message.arguments);
    add_value(out, message.cancelled);
    return true;
}

static void check_line(const struct frame *line)
{
    static struct oracle oracles[] = {{.argv = {"node", "tests/fuzz/oracle.js"}},
                                      {.argv = {"python3", "tests/fuzz/oracle.py"}}};
    CLEANUP(partial_message_release) struct partial_message partial = {0};
    CLEANUP(buffer_release) struct buffer ours = {0};
    struct error error;
    struct json value;
    size_t count;

    partial_message_add(&partial, line->bytes, line->length);
    (void)partial_message_id(&partial);
    if (line->oversized || message_scan(line->bytes, line->length, &value, &count, &error) != 0 ||
        (json_type(value) != JSON_ARRAY && !add_message(&ours, value)))
        return;
    for (struct json item = {0}; json_next_item(value, &item);) {
        if (!add_message(&ours, item))
            return;
    }
    buffer_add_text(&ours, "\n");
    for (size_t i = 0; i < ARRAY_SIZE(oracles); i++)
        oracle_compare(&oracles[i], line, buffer_text(&ours));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(framer_release) struct framer framer = {.limit = 2048};

    memcpy(framer_reserve(&framer, size + 1), data, size);
    framer_commit(&framer, size);
    framer_end(&framer);
    for (struct frame line; framer_next(&framer, &line);)
        check_line(&line);
    return 0;
}
