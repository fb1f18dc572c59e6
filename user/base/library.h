/* Shared libraries that few runs need. If they were linked, every gate would take more memory and
 * start more slowly. */
#pragma once

#include "base/error.h"

struct library {
    const char *soname;
    void *handle;
};

/* Also names the library in an ELF note, in the format of dlopen metadata. Packaging tools and
 * scripts/libraries read that note. */
#define LIBRARY_DEFINE(name, file) \
    __attribute__((used, section(".note.dlopen"), aligned(4))) static const struct { \
        unsigned owner_size, text_size, type; \
        char owner[4]; \
        char text[(sizeof(LIBRARY_NOTE(file)) + 3) / 4 * 4]; \
    } name##_note = {4, sizeof(LIBRARY_NOTE(file)), 0x407c0c0a, "FDO", LIBRARY_NOTE(file)}; \
    struct library name = {.soname = (file)}
#define LIBRARY_NOTE(file) "[{\"priority\":\"required\",\"soname\":[\"" file "\"]}]"

/* The function, with the type that its header gives it. The library must have been loaded. */
#define LIBRARY_FUNCTION(library, name) \
    ({ \
        static __typeof__(&(name)) found_; \
        found_ ?: (found_ = (__typeof__(found_))library_find(&(library), #name)); \
    })

/* The library stays loaded until the process ends. Loading it again does nothing. */
int library_load(struct library *library, struct error *error);

/* Exits if the function is missing, as the dynamic linker would have at the start. */
void *library_find(const struct library *library, const char *name) __attribute__((returns_nonnull));
