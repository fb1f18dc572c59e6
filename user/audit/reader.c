#include "audit/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "audit/archive.h"
#include "audit/file_reader.h"

enum {
    MAX_PARTS = ARCHIVE_KEPT + 2,
    CHUNK_SIZE = 64 << 10,
    MAX_WARNINGS = 10,
};

struct audit_reader {
    char *path;
    unsigned flags;
    struct log_part *parts[MAX_PARTS]; /* still to be read, the newest first */
    size_t log_part_count;
    struct log_part_head heads[MAX_PARTS + 1]; /* of the files that it has met and may meet again */
    size_t head_count;
    bool replaced; /* the log has a new file, so nothing more is written to this one */

    struct buffer text;
    size_t start;  /* of the next line in `text` */
    bool overlong; /* that line has lost its beginning */
    uint64_t line; /* the number of the last one */
    uint64_t skipped;
};

static struct log_part *present(const struct audit_reader *reader)
{
    return reader->parts[reader->log_part_count - 1];
}

static bool is_among(const struct log_part *part, const struct log_part_head *heads, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (log_part_has_head(part, &heads[i]))
            return true;
    }
    return false;
}

/* From new to old, the way that a rotation moves them: so one may be met twice, and none is missed. */
static int open_parts(struct audit_reader *reader, struct error *error)
{
    for (int age = 0; age < MAX_PARTS; age++) {
        CLEANUP(freep) char *path = archive_path(reader->path, age);
        int flags = age ? O_NONBLOCK | O_NOFOLLOW : reader->flags & AUDIT_NO_STREAM ? O_NONBLOCK : 0;
        struct log_part *part = NULL;
        int r = log_part_open(path, flags, &part);

        if (r == -ENOENT || (age && r == -ENAMETOOLONG))
            continue;
        if (!part)
            return error_set(error, r, "cannot read the audit log %s: %s", path, strerror(-r));
        reader->parts[reader->log_part_count++] = part;
        if (part->is_stream && (age || reader->flags & AUDIT_NO_STREAM))
            return error_set(error, -ESPIPE, "cannot read the audit log %s: it is a pipe or a device", path);
        if (part->is_stream) {
            reader->flags &= ~(unsigned)AUDIT_FOLLOW;
            break;
        }
    }
    if (!reader->log_part_count)
        return error_set(error, -ENOENT, "cannot read the audit log %s: %s", reader->path, strerror(ENOENT));
    return 0;
}

/* Opens the files of the log but those that have been read. */
static int gather(struct audit_reader *reader, struct audit_reader *const *others, size_t other_count,
                  struct error *error)
{
    struct log_part_head met[MAX_PARTS];
    int r = open_parts(reader, error);
    size_t count = reader->log_part_count;

    reader->log_part_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct log_part *part = reader->parts[i];

        log_part_read_head(part);
        met[i] = part->head;

        bool known = is_among(part, met, i) || is_among(part, reader->heads, reader->head_count);

        for (size_t other = 0; other < other_count; other++)
            known |= is_among(part, others[other]->heads, others[other]->head_count);
        if (known)
            log_part_free(part);
        else
            reader->parts[reader->log_part_count++] = part;
    }
    memcpy(reader->heads, met, count * sizeof(*met));
    reader->head_count = count;
    return r;
}

int audit_reader_open(const char *path, unsigned flags, struct audit_reader *const *others,
                      size_t other_count, struct audit_reader **opened, struct error *error)
{
    struct audit_reader *reader = memory_new(1, sizeof(*reader));

    reader->path = memory_copy(path);
    reader->flags = flags;

    int r = gather(reader, others, other_count, error);

    if (r < 0)
        audit_reader_free(reader);
    else
        *opened = reader;
    return r;
}

void audit_reader_free(struct audit_reader *reader)
{
    if (!reader)
        return;
    if (reader->skipped > MAX_WARNINGS && !(reader->flags & AUDIT_QUIET))
        log_notice("%s: skipped %" PRIu64 " lines in all", reader->path, reader->skipped);
    for (size_t i = 0; i < reader->log_part_count; i++)
        log_part_free(reader->parts[i]);
    buffer_release(&reader->text);
    free(reader->path);
    free(reader);
}

static void skip(struct audit_reader *reader, const char *cause)
{
    if (++reader->skipped <= MAX_WARNINGS && !(reader->flags & AUDIT_QUIET))
        log_notice("%s:%" PRIu64 ": skipped a line that %s", present(reader)->path, reader->line, cause);
}

static bool take_line(struct audit_reader *reader, const char *line, size_t length, struct audit_line *entry)
{
    bool overlong = reader->overlong || length > AUDIT_MAX_LINE;
    const char *fault = overlong ? "is longer than 2 MiB" : record_parse(entry, line, length);

    reader->line++;
    reader->overlong = false;
    if (fault && (length || overlong))
        skip(reader, fault);
    return !fault;
}

static bool take_entry(struct audit_reader *reader, struct audit_line *entry)
{
    while (reader->start < reader->text.length) {
        const char *line = reader->text.data + reader->start;
        const char *end = memchr(line, '\n', reader->text.length - reader->start);

        if (!end)
            break;
        reader->start += (size_t)(end - line) + 1;
        if (take_line(reader, line, (size_t)(end - line), entry))
            return true;
    }
    return false;
}

static ssize_t fill(struct audit_reader *reader)
{
    if (reader->text.length - reader->start > AUDIT_MAX_LINE) {
        reader->overlong = true;
        reader->start = reader->text.length;
    }
    buffer_drop(&reader->text, reader->start);
    reader->start = 0;

    ssize_t length = log_part_read(present(reader), buffer_reserve(&reader->text, CHUNK_SIZE), CHUNK_SIZE);

    buffer_resize(&reader->text, reader->text.length + (length > 0 ? (size_t)length : 0));
    return length;
}

static void start_over(struct audit_reader *reader)
{
    buffer_resize(&reader->text, 0);
    reader->line = 0;
    reader->overlong = false;
    reader->replaced = false;
}

/* Returns whether the file ends in a whole event that lacks only its newline, and adds that. */
static bool end_text(struct audit_reader *reader, bool damaged, struct audit_line *scratch)
{
    bool has_rest = reader->text.length || reader->overlong;

    if (has_rest && !damaged && !reader->overlong &&
        !record_parse(scratch, reader->text.data, reader->text.length)) {
        buffer_add_text(&reader->text, "\n");
        return true;
    }
    reader->line++;
    if (damaged)
        skip(reader, "is damaged, and the rest of this compressed file");
    else if (has_rest)
        skip(reader, "is torn: the file ends in the middle of it");
    return false;
}

static int leave_part(struct audit_reader *reader, struct error *error)
{
    struct log_part *part = reader->parts[--reader->log_part_count];
    bool goes_on = !reader->log_part_count && reader->flags & AUDIT_FOLLOW;

    if (goes_on) {
        log_part_read_head(part);
        reader->heads[reader->head_count++] = part->head;
    }
    log_part_free(part);
    start_over(reader);
    return goes_on ? gather(reader, NULL, 0, error) : 0;
}

/* At the end of the newest file. Returns whether to read it again: a last line may have come before the
 * rotation. */
static bool has_changed(struct audit_reader *reader)
{
    if (log_part_rewind_if_cut(present(reader))) {
        start_over(reader);
        return true;
    }
    reader->replaced = log_part_is_replaced(present(reader));
    return reader->replaced;
}

static bool is_live(const struct audit_reader *reader)
{
    return reader->flags & AUDIT_FOLLOW && reader->log_part_count == 1 && !reader->replaced &&
           strcmp(present(reader)->path, reader->path) == 0;
}

int audit_reader_next(struct audit_reader *reader, struct audit_line *entry, struct error *error)
{
    /* Between a rotation and the new file, there is nothing to hold open. */
    int r = !reader->log_part_count && reader->flags & AUDIT_FOLLOW ? gather(reader, NULL, 0, error) : 0;

    while (r == 0 && reader->log_part_count) {
        if (take_entry(reader, entry))
            return 1;

        ssize_t length = fill(reader);

        if (length > 0)
            continue;
        if (length < 0 && length != -EBADMSG)
            return error_set(error, (int)length, "cannot read the audit log %s: %s", present(reader)->path,
                             strerror((int)-length));
        if (is_live(reader)) {
            if (!has_changed(reader))
                break;
        } else if (!end_text(reader, length < 0, entry)) {
            r = leave_part(reader, error);
        }
    }
    return r == -ENOENT ? 0 : r;
}

bool audit_reader_follows(const struct audit_reader *reader)
{
    return reader->flags & AUDIT_FOLLOW;
}

uint64_t audit_reader_skipped(const struct audit_reader *reader)
{
    return reader->skipped;
}
