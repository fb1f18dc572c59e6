#include "base/lookalike.h"

#include <stdio.h>

#include "base/text.h"

static const struct {
    uint32_t first;
    uint32_t last;
    const char *name;
    bool is_visible;
} ranges[] = {
    {0x0080, 0x009f, "a control character", false},
    {0x00a0, 0x00a0, "a no-break space", false},
    {0x00ad, 0x00ad, "a soft hyphen", false},
    {0x034f, 0x034f, "an invisible character", false},
    {0x061c, 0x061c, "an invisible direction mark", false},
    {0x1680, 0x1680, "a typographic space", false},
    {0x180e, 0x180e, "an invisible character", false},
    {0x2000, 0x200a, "a typographic space", false},
    {0x200b, 0x200b, "a zero-width space", false},
    {0x200c, 0x200d, "an invisible character", false},
    {0x200e, 0x200f, "an invisible direction mark", false},
    {0x2010, 0x2015, "a typographic dash", true},
    {0x2018, 0x201f, "a curly quote", true},
    {0x2028, 0x2029, "an invisible line separator", false},
    {0x202a, 0x202e, "an invisible direction mark", false},
    {0x202f, 0x202f, "a narrow no-break space", false},
    {0x205f, 0x205f, "a typographic space", false},
    {0x2060, 0x2064, "an invisible character", false},
    {0x2066, 0x2069, "an invisible direction mark", false},
    {0x2212, 0x2212, "a typographic minus sign", true},
    {0x3000, 0x3000, "a full-width space", false},
    {0x3164, 0x3164, "an invisible character", false},
    {0xfeff, 0xfeff, "a zero-width no-break space", false},
};

bool lookalike_at(const char *at, const char *end, struct lookalike *found)
{
    uint32_t code_point;
    size_t length = text_decode(at, (size_t)(end - at), &code_point);

    if (length < 2)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
        if (code_point < ranges[i].first || code_point > ranges[i].last)
            continue;
        found->at = at;
        found->length = length;
        found->is_visible = ranges[i].is_visible;
        (void)snprintf(found->name, sizeof(found->name), "%s (U+%04X)", ranges[i].name, code_point);
        return true;
    }
    return false;
}

bool lookalike_find(const char *start, const char *end, struct lookalike *found)
{
    for (const char *at = start; at < end; at++)
        if (lookalike_at(at, end, found))
            return true;
    return false;
}
