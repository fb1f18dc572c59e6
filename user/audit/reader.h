/* Reads one audit log, from its oldest rotated part to its end, in bounded memory. */
#pragma once

#include "audit/file_reader.h"
#include "audit/record.h"
#include "base/error.h"

enum {
    AUDIT_MAX_LINE = 2 << 20,
};

#define AUDIT_GAP_TEXT "the log was rotated faster than it was read, so some of its lines may be missing here"

enum audit_reading {
    AUDIT_FOLLOW = 1 << 0,       /* the log has no end, so an unfinished last line is waited for */
    AUDIT_QUIET = 1 << 1,        /* skipped lines and gaps are counted, with no warning */
    AUDIT_NO_STREAM = 1 << 2,    /* a pipe or a device is an error */
    AUDIT_NO_PROCESSES = 1 << 3, /* the lines of `process.*` events are passed over unread */
};

struct audit_reader;

/* A place in a log, which stays valid when its file is rotated. */
struct audit_position {
    struct file_head head; /* of the file */
    uint64_t lines;        /* of the file that come before the place */
};

bool audit_position_equal(const struct audit_position *a, const struct audit_position *b);

/* Of a file that one of the `others` has opened too, only the longer copy is read. None of them may have
 * begun to read. */
int audit_reader_open(const char *path, unsigned flags, struct audit_reader *const *others,
                      size_t other_count, struct audit_reader **opened, struct error *error);
void audit_reader_free(struct audit_reader *reader);

/* Returns 1 with a record that lasts until the next call, 0 if there is none for now, or a negative errno. A
 * line that is not a valid record is skipped with a warning. */
int audit_reader_next(struct audit_reader *reader, struct record *record, struct error *error);
/* The place after the last line that was read. Returns false if no line of the present file has been. */
bool audit_reader_tell(struct audit_reader *reader, struct audit_position *position);
/* Goes to that place, before the first read. If the log no longer has it, the reader stays at the start. */
void audit_reader_seek(struct audit_reader *reader, const struct audit_position *position);
/* Whether more may come after a 0. */
bool audit_reader_follows(const struct audit_reader *reader);
uint64_t audit_reader_skipped(const struct audit_reader *reader);
/* How often a rotation may have deleted a part of the log before the reader had opened it. */
uint64_t audit_reader_gaps(const struct audit_reader *reader);
