/* The probe without its one program that calls a kfunc. libbpf 1.1 looks for a missing kfunc in the modules,
 * which takes CAP_SYS_ADMIN, and without that loads nothing, even if the program is switched off. */
#pragma once

extern const char plain_object_start[];
extern const char plain_object_end[];
