#include "probe/object_no_kfunc.h"

__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        ".globl no_kfunc_object_start, no_kfunc_object_end\n"
        "no_kfunc_object_start:\n"
        ".incbin \"" BPF_DIRECTORY "/probe.bpf.o.plain\"\n"
        "no_kfunc_object_end:\n"
        ".popsection\n");
