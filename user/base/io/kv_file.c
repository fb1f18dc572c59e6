#include "base/io/kv_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

int64_t kv_file_number(const char *text, const char *key)
{
    size_t length = strlen(key);

    for (const char *at = text; (at = strstr(at, key)); at += length) {
        if ((at == text || at[-1] == '\n') && isblank((unsigned char)at[length]))
            return strtoll(at + length, NULL, 10);
    }
    return 0;
}
