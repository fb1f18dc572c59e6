#include "util/lookalike.h"

#include <stdio.h>

#include "util/text.h"

static const struct {
    uint32_t first;
    uint32_t last;
    const char *name;
} ranges[] = {
    {0x0080, 0x009f, "a control character"},
    {0x00a0, 0x00a0, "a no-break space"},
    {0x00ad, 0x00ad, "a soft hyphen"},
    {0x034f, 0x034f, "an invisible character"},
    {0x061c, 0x061c, "an invisible direction mark"},
    {0x1680, 0x1680, "a typographic space"},
    {0x180e, 0x180e, "an invisible character"},
    {0x2000, 0x200a, "a typographic space"},
    {0x200b, 0x200b, "a zero-width space"},
    {0x200c, 0x200d, "an invisible character"},
    {0x200e, 0x200f, "an invisible direction mark"},
    {0x2010, 0x2015, "a typographic dash"},
    {0x2018, 0x201f, "a curly quote"},
    {0x2028, 0x2029, "an invisible line separator"},
    {0x202a, 0x202e, "an invisible direction mark"},
    {0x202f, 0x202f, "a narrow no-break space"},
    {0x205f, 0x205f, "a typographic space"},
    {0x2060, 0x2064, "an invisible character"},
    {0x2066, 0x2069, "an invisible direction mark"},
    {0x2212, 0x2212, "a typographic minus sign"},
    {0x3000, 0x3000, "a full-width space"},
    {0x3164, 0x3164, "an invisible character"},
    {0xfeff, 0xfeff, "a zero-width no-break space"},
};

bool lookalike_at(const char *at, const char *end, struct lookalike *found)
{
    uint32_t code_point;

    if (text_decode(at, (size_t)(end - at), &code_point) < 2)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
        if (code_point < ranges[i].first || code_point > ranges[i].last)
            continue;
        found->at = at;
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
