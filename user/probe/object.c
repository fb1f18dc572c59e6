#include "probe/object.h"

__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        ".globl probe_object_start, probe_object_end\n"
        "probe_object_start:\n"
        ".incbin \"" PROBE_OBJECT "\"\n"
        "probe_object_end:\n"
        ".popsection\n");
