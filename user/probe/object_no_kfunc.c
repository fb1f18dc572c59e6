#include "probe/object_no_kfunc.h"

__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        ".globl plain_object_start, plain_object_end\n"
        "plain_object_start:\n"
        ".incbin \"" BPF_DIRECTORY "/probe.bpf.o.plain\"\n"
        "plain_object_end:\n"
        ".popsection\n");
