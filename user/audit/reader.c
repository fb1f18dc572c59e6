#include "audit/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "audit/archive.h"
#include "base/io/framer.h"
#include "base/text.h"

enum {
    MAX_PARTS = ARCHIVE_CARRIED_AGE + 1,
    CHUNK_SIZE = 64 << 10,
    MAX_WARNINGS = 10,
    EVENT_WITHIN_BYTES = 64, /* of a line that forkfence has written */
};

struct audit_reader {
    char *path;
    unsigned flags;
    struct file_reader *parts[MAX_PARTS]; /* still to be read, the newest first */
    size_t part_count;
    struct file_head heads[MAX_PARTS + 1]; /* of the files that it has met and may meet again */
    size_t head_count;
    bool has_begun;
    bool replaced; /* the log has a new file, so nothing more is written to this one */

    struct framer framer;
    uint64_t line;      /* the number of the last line that was read */
    uint64_t seek_line; /* the lines of this file up to that number are passed over */
    bool has_event;
    uint64_t skipped;
    uint64_t gaps;
};

static struct file_reader *current_part(const struct audit_reader *reader)
{
    return reader->parts[reader->part_count - 1];
}

static bool is_among(const struct file_reader *part, const struct file_head *heads, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (file_reader_has_head(part, &heads[i]))
            return true;
    }
    return false;
}

/* Opens the files from new to old, which is the direction in which a rotation moves them. During a rotation
 * one file may therefore be opened twice, but none is missed. */
static int open_parts(struct audit_reader *reader, struct error *error)
{
    /* Lines that are carried over while it follows the log have been read in their earlier part. */
    int ages = reader->has_begun ? ARCHIVE_CARRIED_AGE : MAX_PARTS;

    reader->has_begun = true;
    for (int age = 0; age < ages; age++) {
        CLEANUP(freep) char *path = archive_path(reader->path, age);
        int flags = age ? O_NONBLOCK | O_NOFOLLOW : reader->flags & AUDIT_NO_STREAM ? O_NONBLOCK : 0;
        struct file_reader *part = NULL;
        int r = file_reader_open(path, flags, &part);

        if (r == -ENOENT || (age && r == -ENAMETOOLONG))
            continue;
        if (!part)
            return error_set(error, r, "cannot read the audit log %s: %s", path, strerror(-r));
        reader->parts[reader->part_count++] = part;
        if (part->is_stream && (age || reader->flags & AUDIT_NO_STREAM))
            return error_set(error, -ESPIPE, "cannot read the audit log %s: it is a pipe or a device", path);
        if (part->is_stream) {
            reader->flags &= ~(unsigned)AUDIT_FOLLOW;
            break;
        }
    }
    if (!reader->part_count)
        return error_set(error, -ENOENT, "cannot read the audit log %s: %s", reader->path, strerror(ENOENT));
    return 0;
}

/* Whether a reader that has not begun to read has as much of that file. It gives up an earlier copy. */
static bool keeps_copy(struct audit_reader *other, const struct file_reader *part)
{
    bool is_kept = false;
    size_t count = 0;

    for (size_t i = 0; i < other->part_count; i++) {
        struct file_reader *own = other->parts[i];
        bool is_copy = file_reader_has_head(part, &own->head);

        if (is_copy && own->size < part->size) {
            file_reader_free(own);
            continue;
        }
        is_kept |= is_copy;
        other->parts[count++] = own;
    }
    other->part_count = count;
    return is_kept;
}

/* Opens the files of the log, except those that have been read already. */
static int open_unread_parts(struct audit_reader *reader, struct audit_reader *const *others,
                             size_t other_count, struct error *error)
{
    struct file_head met[MAX_PARTS];
    bool goes_on = reader->has_begun;
    int r = open_parts(reader, error);
    size_t count = reader->part_count;

    reader->part_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct file_reader *part = reader->parts[i];

        file_reader_read_head(part);
        met[i] = part->head;

        bool known = is_among(part, met, i) || is_among(part, reader->heads, reader->head_count);

        for (size_t other = 0; other < other_count && !known; other++)
            known = keeps_copy(others[other], part);
        if (known)
            file_reader_free(part);
        else
            reader->parts[reader->part_count++] = part;
    }
    memcpy(reader->heads, met, count * sizeof(*met));
    reader->head_count = count;
    /* The log has all the parts that it keeps, and even the oldest is newer than what has been read. */
    if (goes_on && reader->part_count == count && count > ARCHIVE_KEPT) {
        reader->gaps++;
        if (!(reader->flags & AUDIT_QUIET))
            log_notice("%s: " AUDIT_GAP_TEXT, reader->path);
    }
    return r;
}

int audit_reader_open(const char *path, unsigned flags, struct audit_reader *const *others,
                      size_t other_count, struct audit_reader **opened, struct error *error)
{
    struct audit_reader *reader = memory_new(1, sizeof(*reader));

    reader->path = memory_copy(path);
    reader->flags = flags;
    reader->framer.limit = AUDIT_MAX_LINE;

    int r = open_unread_parts(reader, others, other_count, error);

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
    for (size_t i = 0; i < reader->part_count; i++)
        file_reader_free(reader->parts[i]);
    framer_release(&reader->framer);
    free(reader->path);
    free(reader);
}

static void skip(struct audit_reader *reader, const char *cause)
{
    if (++reader->skipped <= MAX_WARNINGS && !(reader->flags & AUDIT_QUIET))
        log_notice("%s:%" PRIu64 ": skipped a line that %s", current_part(reader)->path, reader->line, cause);
}

static bool is_passed_over(const struct audit_reader *reader, const struct frame *frame)
{
    static const char process[] = "\"event\":\"process.";

    return reader->line <= reader->seek_line ||
           (reader->flags & AUDIT_NO_PROCESSES && frame->first &&
            memmem(frame->bytes, MIN(frame->length, EVENT_WITHIN_BYTES), process, strlen(process)));
}

static bool take_record(struct audit_reader *reader, struct record *record)
{
    for (struct frame frame; framer_next(&reader->framer, &frame);) {
        if (!frame.last)
            continue;
        reader->line++;
        if (is_passed_over(reader, &frame))
            continue;

        /* Only the last line of a file can lack its newline. It counts if it is a whole record. */
        bool has_newline = frame.length && frame.bytes[frame.length - 1] == '\n';
        size_t length = frame.length - has_newline;
        size_t mark = text_byte_order_mark(frame.bytes, length);
        const char *fault = frame.oversized ? "is longer than 2 MiB"
                                            : record_parse(record, frame.bytes + mark, length - mark);

        reader->has_event |= !fault;
        if (!fault)
            return true;
        if (length || frame.oversized)
            skip(reader, has_newline ? fault : "is torn: the file ends in the middle of it");
    }
    return false;
}

static ssize_t fill(struct audit_reader *reader)
{
    ssize_t length =
        file_reader_read(current_part(reader), framer_reserve(&reader->framer, CHUNK_SIZE), CHUNK_SIZE);

    if (length > 0)
        framer_commit(&reader->framer, (size_t)length);
    return length;
}

static void start_over(struct audit_reader *reader)
{
    framer_release(&reader->framer);
    reader->framer = (struct framer){.limit = AUDIT_MAX_LINE};
    reader->line = 0;
    reader->seek_line = 0;
    reader->replaced = false;
}

static int leave_part(struct audit_reader *reader, struct error *error)
{
    struct file_reader *part = reader->parts[--reader->part_count];
    bool goes_on = !reader->part_count && reader->flags & AUDIT_FOLLOW;

    if (goes_on) {
        file_reader_read_head(part);
        reader->heads[reader->head_count++] = part->head;
    }
    file_reader_free(part);
    start_over(reader);
    return goes_on ? open_unread_parts(reader, NULL, 0, error) : 0;
}

/* Called at the end of the newest file. Returns whether to read it again, because it was truncated or
 * rotated. A last line may have been written just before the rotation. */
static bool has_changed(struct audit_reader *reader)
{
    if (file_reader_rewind_if_cut(current_part(reader))) {
        start_over(reader);
        return true;
    }
    reader->replaced = file_reader_is_replaced(current_part(reader));
    return reader->replaced;
}

static bool is_live(const struct audit_reader *reader)
{
    return reader->flags & AUDIT_FOLLOW && reader->part_count == 1 && !reader->replaced &&
           strcmp(current_part(reader)->path, reader->path) == 0;
}

int audit_reader_next(struct audit_reader *reader, struct record *record, struct error *error)
{
    /* Between a rotation and the new file, there is nothing to hold open. */
    int r =
        !reader->part_count && reader->flags & AUDIT_FOLLOW ? open_unread_parts(reader, NULL, 0, error) : 0;

    while (r == 0 && reader->part_count) {
        if (take_record(reader, record))
            return 1;
        if (reader->framer.ended) {
            r = leave_part(reader, error);
            continue;
        }

        ssize_t length = fill(reader);

        if (length > 0)
            continue;
        if (length < 0 && length != -EBADMSG)
            return error_set(error, (int)length, "cannot read the audit log %s: %s",
                             current_part(reader)->path, strerror((int)-length));
        if (is_live(reader)) {
            if (!has_changed(reader))
                break;
        } else if (length < 0) {
            reader->line++;
            skip(reader, "is damaged, and the rest of this compressed file");
            r = leave_part(reader, error);
        } else {
            framer_end(&reader->framer);
        }
    }
    if (r == 0 && reader->skipped && !reader->has_event && !(reader->flags & (AUDIT_FOLLOW | AUDIT_QUIET)))
        return error_set(
            error, -EINVAL,
            "%s has no event: an audit log has one JSON object on each line, in UTF-8, and stdin "
            "cannot be compressed",
            text_equal(reader->path, "-") ? "stdin" : reader->path);
    return r == -ENOENT ? 0 : r;
}

bool audit_position_equal(const struct audit_position *a, const struct audit_position *b)
{
    return a->lines == b->lines && a->head.length == b->head.length &&
           memcmp(a->head.bytes, b->head.bytes, a->head.length) == 0;
}

bool audit_reader_tell(struct audit_reader *reader, struct audit_position *position)
{
    if (!reader->part_count || !reader->line)
        return false;
    file_reader_read_head(current_part(reader));
    *position = (struct audit_position){current_part(reader)->head, reader->line};
    return true;
}

void audit_reader_seek(struct audit_reader *reader, const struct audit_position *position)
{
    const struct file_head *head = &position->head;

    for (size_t i = 0; head->length && i < reader->part_count; i++) {
        const struct file_head *own = &reader->parts[i]->head;

        /* The head of a short file grows with the file. */
        if (own->length < head->length || memcmp(own->bytes, head->bytes, head->length) != 0)
            continue;
        while (reader->part_count > i + 1)
            file_reader_free(reader->parts[--reader->part_count]);
        reader->seek_line = position->lines;
    }
}

bool audit_reader_follows(const struct audit_reader *reader)
{
    return reader->flags & AUDIT_FOLLOW;
}

uint64_t audit_reader_skipped(const struct audit_reader *reader)
{
    return reader->skipped;
}

uint64_t audit_reader_gaps(const struct audit_reader *reader)
{
    return reader->gaps;
}
