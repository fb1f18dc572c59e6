#include "base/library.h"

#include <dlfcn.h>
#include <errno.h>

int library_load(struct library *library, struct error *error)
{
    if (!library->handle)
        library->handle = dlopen(library->soname, RTLD_NOW | RTLD_LOCAL);
    if (!library->handle)
        return error_set(error, -ELIBACC, "cannot load a library that this needs: %s", dlerror());
    return 0;
}

void *library_find(const struct library *library, const char *name)
{
    void *function = library->handle ? dlsym(library->handle, name) : NULL;

    if (!function)
        _exit(log_error(EXIT_FAILURE, "cannot find the function %s in %s", name, library->soname));
    return function;
}
