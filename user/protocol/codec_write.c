/* Writes a struct as JSON, straight into a buffer. */
#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/json/json.h"
#include "base/json/print.h"
#include "protocol/codec.h"
#include "protocol/fields.h"
#include "protocol/messages.h"

static bool is_zero(const struct codec_field *field, const void *value)
{
    switch (field->kind) {
    case CODEC_INTEGER:
        return !*(const int64_t *)value;
    case CODEC_OPTIONAL:
        return !((const struct optional_integer *)value)->is_set;
    case CODEC_FLAG:
        return !*(const bool *)value;
    case CODEC_LIST:
        return !get_list(value).count;
    case CODEC_TEXT:
    case CODEC_DOCUMENT:
    case CODEC_POINTER:
        return !get_pointer(value);
    default:
        return false;
    }
}

static void write_text(const char *text, struct buffer *out)
{
    if (text)
        json_add_string(out, text, strlen(text));
    else
        buffer_add_text(out, "null");
}

static void write_integer(int64_t value, struct buffer *out)
{
    char digits[24];

    buffer_add(out, digits, (size_t)snprintf(digits, sizeof(digits), "%" PRId64, value));
}

static void write_double(double value, struct buffer *out)
{
    if (isfinite(value))
        buffer_add_format(out, "%.17g", value);
    else
        buffer_add_text(out, "null");
}

static void write_name(const char *name, struct buffer *out)
{
    buffer_add_text(out, ",\"");
    buffer_add_text(out, name);
    buffer_add_text(out, "\":");
}

/* Each item since `start` was written after a comma. The first comma becomes the opening bracket. */
static void enclose(struct buffer *out, size_t start, const char *brackets)
{
    if (out->length == start)
        buffer_add(out, brackets, 1);
    out->data[start] = brackets[0];
    buffer_add(out, brackets + 1, 1);
}

static void write_resources(const struct resources *resources, struct buffer *out)
{
    size_t start = out->length;

    for (enum resource i = 0; i < RESOURCE_COUNT; i++) {
        if (!resources_has(resources, i))
            continue;
        write_name(resource_name(i), out);
        write_integer(resources->value[i] == RESOURCE_UNLIMITED ? -1 : (int64_t)resources->value[i], out);
    }
    enclose(out, start, "{}");
}

static void write_charge(const struct rule_charge *item, struct buffer *out)
{
    const struct charge *charge = &item->charge;

    buffer_add_text(out, "{\"counter\":");
    write_text(charge->counter, out);
    write_name("scope", out);
    write_text(scope_name(charge->scope), out);
    write_name("window", out);
    write_integer(charge->window, out);
    write_name("max", out);
    write_double(charge->max, out);
    write_name("amount", out);
    write_double(charge->amount, out);
    buffer_add_text(out, charge->ceiling ? ",\"ceiling\":true" : "");
    buffer_add_text(out, charge->calendar ? ",\"calendar\":true" : "");
    buffer_add_text(out, charge->below ? ",\"below\":true" : "");
    buffer_add_text(out, charge->refundable ? ",\"refundable\":true" : "");
    buffer_add_text(out, charge->has_lower_max ? ",\"has_lower_max\":true" : "");
    write_name("rule", out);
    write_text(item->rule, out);
    buffer_add_text(out, "}");
}

void codec_write_document(const cJSON *document, struct buffer *out)
{
    assert(document);

    CLEANUP(freep) char *text = json_print(document);

    buffer_add_text(out, text);
}

static void write_texts(const char *const *texts, struct buffer *out)
{
    size_t start = out->length;

    for (; texts && *texts; texts++) {
        buffer_add_text(out, ",");
        write_text(*texts, out);
    }
    enclose(out, start, "[]");
}

static void write_value(const struct codec_field *field, const void *value, struct buffer *out);

static void write_list(const struct codec_field *field, struct any_list list, struct buffer *out)
{
    size_t start = out->length;

    for (size_t i = 0; i < list.count; i++) {
        const char *item = list.items + i * field->inner_size;

        buffer_add_text(out, ",");
        if (field->kind == CODEC_MAP) {
            write_text(get_pointer(item), out);
            buffer_add_text(out, ":");
        }
        write_value(field->inner, item + field->inner->offset, out);
    }
    enclose(out, start, field->kind == CODEC_MAP ? "{}" : "[]");
}

static void write_value(const struct codec_field *field, const void *value, struct buffer *out)
{
    size_t start = out->length;

    switch (field->kind) {
    case CODEC_TEXT:
        write_text(get_pointer(value), out);
        break;
    case CODEC_INTEGER:
        write_integer(*(const int64_t *)value, out);
        break;
    case CODEC_OPTIONAL:
        write_integer(((const struct optional_integer *)value)->value, out);
        break;
    case CODEC_FLAG:
        buffer_add_text(out, *(const bool *)value ? "true" : "false");
        break;
    case CODEC_TEXTS:
        write_texts(get_pointer(value), out);
        break;
    case CODEC_RESOURCES:
        write_resources(value, out);
        break;
    case CODEC_CHARGE:
        write_charge(value, out);
        break;
    case CODEC_DOCUMENT:
        codec_write_document(get_pointer(value), out);
        break;
    case CODEC_OBJECT:
        codec_write_members(field->inner, value, out);
        enclose(out, start, "{}");
        break;
    case CODEC_POINTER:
        write_value(field->inner, get_pointer(value), out);
        break;
    default:
        write_list(field, get_list(value), out);
    }
}

void codec_write_members(const struct codec_field *fields, const void *base, struct buffer *out)
{
    for (const struct codec_field *field = fields; field && field->kind; field++) {
        const void *value = (const char *)base + field->offset;

        if (field->optional && is_zero(field, value))
            continue;
        write_name(field->name, out);
        write_value(field, value, out);
    }
}
