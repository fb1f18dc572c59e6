/* The probe, built without its one program that calls a kfunc. libbpf 1.1 looks for a missing kfunc in the
 * kernel's modules, which needs CAP_SYS_ADMIN. Without that capability it loads nothing, even if the program
 * is switched off. */
#pragma once

extern const char no_kfunc_object_start[];
extern const char no_kfunc_object_end[];
