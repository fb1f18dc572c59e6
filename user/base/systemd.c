#include "base/systemd.h"

LIBRARY_DEFINE(systemd_library, SONAME_systemd);

int systemd_load(struct error *error)
{
    return library_load(&systemd_library, error);
}
