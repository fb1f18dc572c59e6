/* Fills a struct from JSON or from another struct. What it points to is kept in an arena. */
#include <errno.h>
#include <stdalign.h>
#include <sys/param.h>

#include "protocol/codec.h"
#include "protocol/fields.h"
#include "protocol/messages.h"

enum {
    BLOCK_SIZE = 768,
};

struct arena_block {
    struct arena_block *next;
    cJSON *document; /* that the block owns, or NULL */
    size_t used;
    size_t size;
    alignas(max_align_t) char bytes[];
};

static const char *const no_texts[] = {NULL};

static void arena_grow(struct arena_block **arena, size_t size, cJSON *document)
{
    struct arena_block *block = memory_new(1, sizeof(*block) + size);

    *block = (struct arena_block){.next = *arena, .document = document, .size = size};
    *arena = block;
}

/* The bytes are zeroed. */
static void *arena_take(struct arena_block **arena, size_t size)
{
    size = roundup(size, alignof(max_align_t));
    if (!*arena || (*arena)->size - (*arena)->used < size)
        arena_grow(arena, MAX(size, (size_t)BLOCK_SIZE), NULL);
    (*arena)->used += size;
    return (*arena)->bytes + (*arena)->used - size;
}

static void *arena_copy(struct arena_block **arena, const void *bytes, size_t size)
{
    return bytes && size ? memcpy(arena_take(arena, size), bytes, size) : NULL;
}

void codec_free_arena(struct arena_block *arena)
{
    for (struct arena_block *next; arena; arena = next) {
        next = arena->next;
        cJSON_Delete(arena->document);
        free(arena);
    }
}

static int read_texts(const struct codec_field *field, const cJSON *array, void *value,
                      struct arena_block **arena, struct error *error)
{
    size_t size = (size_t)cJSON_GetArraySize(array);
    const cJSON *item;

    set_pointer(value, no_texts);
    if (!size)
        return 0;

    const char **texts = arena_take(arena, (size + 1) * sizeof(*texts));

    set_pointer(value, texts);
    cJSON_ArrayForEach(item, array) {
        if (cJSON_IsString(item))
            *texts++ = item->valuestring;
        else if (field->complaint)
            return error_set(error, -EINVAL, "%s", field->complaint);
    }
    return 0;
}

static int read_value(const struct codec_field *field, const cJSON *json, void *value,
                      struct arena_block **arena, struct error *error);

static int read_list(const struct codec_field *field, const cJSON *array, void *value,
                     struct arena_block **arena, struct error *error)
{
    size_t size = (size_t)cJSON_GetArraySize(array);
    struct any_list list = {size ? arena_take(arena, size * field->inner_size) : NULL, 0};
    int r = 0;

    for (const cJSON *json = size ? array->child : NULL; json && r == 0; json = json->next) {
        char *item = list.items + list.count * field->inner_size;

        if (field->kind == CODEC_MAP && !json->string)
            return error_set(error, -EINVAL, "%s", field->complaint);
        if (field->kind == CODEC_MAP)
            set_pointer(item, json->string);
        r = read_value(field->inner, json, item + field->inner->offset, arena, error);
        list.count += r == 0;
    }
    memcpy(value, &list, sizeof(list));
    return r;
}

static int read_charge(const cJSON *json, struct rule_charge *item, struct error *error)
{
    int r = charge_from_json(json, &item->charge, error);

    item->rule = fields_text(json, "rule") ?: item->charge.counter;
    return r;
}

/* `json` is NULL for a member that is missing. */
static int read_value(const struct codec_field *field, const cJSON *json, void *value,
                      struct arena_block **arena, struct error *error)
{
    struct optional_integer *optional = value;

    switch (field->kind) {
    case CODEC_TEXT:
        set_pointer(value, cJSON_GetStringValue(json));
        return 0;
    case CODEC_INTEGER:
        (void)fields_read_integer(json, value);
        return 0;
    case CODEC_OPTIONAL:
        optional->is_set = fields_read_integer(json, &optional->value);
        return 0;
    case CODEC_FLAG:
        *(bool *)value = cJSON_IsTrue(json);
        return 0;
    case CODEC_TEXTS:
        return read_texts(field, json, value, arena, error);
    case CODEC_RESOURCES:
        return resources_from_json(json, value, error);
    case CODEC_CHARGE:
        return read_charge(json, value, error);
    case CODEC_DOCUMENT:
        set_pointer(value, json);
        return 0;
    case CODEC_OBJECT:
        return codec_read_members(field->inner, json, value, arena, error);
    case CODEC_POINTER:
        set_pointer(value, json ? arena_take(arena, field->inner_size) : NULL);
        return json ? read_value(field->inner, json, get_pointer(value), arena, error) : 0;
    default:
        return read_list(field, json, value, arena, error);
    }
}

int codec_read_members(const struct codec_field *fields, const cJSON *object, void *base,
                       struct arena_block **arena, struct error *error)
{
    struct error later;
    int first = 0;

    for (const struct codec_field *field = fields; field && field->kind; field++) {
        const cJSON *json = field->name ? fields_get(object, field->name) : object;
        int r = read_value(field, json, (char *)base + field->offset, arena, first ? &later : error);

        first = first ?: r;
    }
    return first;
}

static void copy_text(void *value, struct arena_block **arena)
{
    const char *text = get_pointer(value);

    if (text)
        set_pointer(value, arena_copy(arena, text, strlen(text) + 1));
}

static void copy_texts(void *value, struct arena_block **arena)
{
    const char *const *texts = get_pointer(value) ?: (const void *)no_texts;
    size_t count = 0;

    while (texts[count])
        count++;

    const char **copy = arena_copy(arena, texts, (count + 1) * sizeof(*texts));

    for (size_t i = 0; i < count; i++)
        copy_text(&copy[i], arena);
    set_pointer(value, copy);
}

static void copy_document(void *value, struct arena_block **arena)
{
    if (!get_pointer(value))
        return;

    cJSON *copy = cJSON_Duplicate(get_pointer(value), true);

    if (!copy)
        memory_exhausted();
    arena_grow(arena, 0, copy);
    set_pointer(value, copy);
}

static void copy_value(const struct codec_field *field, void *value, struct arena_block **arena);

static void copy_list(const struct codec_field *field, void *value, struct arena_block **arena)
{
    struct any_list list = get_list(value);

    list.items = arena_copy(arena, list.items, list.count * field->inner_size);
    for (size_t i = 0; list.items && i < list.count; i++) {
        char *item = list.items + i * field->inner_size;

        if (field->kind == CODEC_MAP)
            copy_text(item, arena);
        copy_value(field->inner, item + field->inner->offset, arena);
    }
    memcpy(value, &list, sizeof(list));
}

static void copy_value(const struct codec_field *field, void *value, struct arena_block **arena)
{
    switch (field->kind) {
    case CODEC_TEXT:
        copy_text(value, arena);
        break;
    case CODEC_TEXTS:
        copy_texts(value, arena);
        break;
    case CODEC_CHARGE:
        copy_text(&((struct rule_charge *)value)->charge.counter, arena);
        copy_text(&((struct rule_charge *)value)->rule, arena);
        break;
    case CODEC_DOCUMENT:
        copy_document(value, arena);
        break;
    case CODEC_OBJECT:
        codec_copy_members(field->inner, value, arena);
        break;
    case CODEC_POINTER:
        set_pointer(value, arena_copy(arena, get_pointer(value), field->inner_size));
        if (get_pointer(value))
            copy_value(field->inner, get_pointer(value), arena);
        break;
    case CODEC_LIST:
    case CODEC_MAP:
        copy_list(field, value, arena);
        break;
    default:
        break;
    }
}

void codec_copy_members(const struct codec_field *fields, void *base, struct arena_block **arena)
{
    for (const struct codec_field *field = fields; field && field->kind; field++)
        copy_value(field, (char *)base + field->offset, arena);
}
