/* Writes, reads and copies a struct as JSON, by a description of its members. It knows no message. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/buffer.h"
#include "base/error.h"

struct cJSON;
struct arena_block;

/* Each comment gives the C type. */
enum codec_kind {
    CODEC_END,       /* ends an array of fields */
    CODEC_TEXT,      /* const char * */
    CODEC_INTEGER,   /* int64_t */
    CODEC_OPTIONAL,  /* struct optional_integer */
    CODEC_FLAG,      /* bool */
    CODEC_TEXTS,     /* const char *const * */
    CODEC_RESOURCES, /* struct resources */
    CODEC_CHARGE,    /* struct rule_charge */
    CODEC_DOCUMENT,  /* const struct cJSON * */
    CODEC_OBJECT,    /* a struct whose members are `inner` */
    CODEC_POINTER,   /* a pointer to one `inner` */
    CODEC_LIST,      /* a CONTROL_LIST of `inner` */
    CODEC_MAP,       /* the same for structs that begin with their name, written as an object */
};

struct codec_field {
    const char *name;
    size_t offset;
    enum codec_kind kind;
    bool optional; /* it is left out if it is zero or empty */
    const struct codec_field *inner;
    size_t inner_size;     /* of what is pointed to, or of one item */
    const char *complaint; /* for texts or a map: unless NULL, an item of another shape is this error */
};

/* Appends `,"name":value` for each field of the struct at `base`. */
void codec_write_members(const struct codec_field *fields, const void *base, struct buffer *out);
void codec_write_document(const struct cJSON *document, struct buffer *out);

/* Fills the zeroed struct at `base`, which then points into `object` and `arena`. It reads every field, and
 * returns the first failure. */
int codec_read_members(const struct codec_field *fields, const struct cJSON *object, void *base,
                       struct arena_block **arena, struct error *error);

/* Replaces each pointer in the struct at `base` with one to a copy in `arena`. */
void codec_copy_members(const struct codec_field *fields, void *base, struct arena_block **arena);

/* An arena starts as NULL, and is freed all at once. */
void codec_free_arena(struct arena_block *arena);

/* Every CONTROL_LIST has this layout. */
struct any_list {
    char *items;
    size_t count;
};

/* These go through memcpy(), because the member's own pointer type is not known here. */
static inline struct any_list get_list(const void *value)
{
    struct any_list list;

    memcpy(&list, value, sizeof(list));
    return list;
}

static inline void *get_pointer(const void *value)
{
    void *pointer;

    memcpy((void *)&pointer, value, sizeof(pointer));
    return pointer;
}

static inline void set_pointer(void *value, const void *pointer)
{
    memcpy(value, (const void *)&pointer, sizeof(pointer));
}
