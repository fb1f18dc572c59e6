/* The compiled BPF objects inside the binary. They are kept compressed, which makes them a fifth as large. */
#pragma once

struct bpf_object;

enum object_name {
    OBJECT_PROBE,
    /* The probe, built without its one program that calls a kfunc. libbpf 1.1 looks for a missing kfunc in
     * the kernel's modules, which needs CAP_SYS_ADMIN. Without that capability it loads nothing, even if the
     * program is switched off. */
    OBJECT_PROBE_WITHOUT_KFUNCS,
    OBJECT_WALK,
    OBJECT_FENCE_WALK,
    OBJECT_TAP,
};

/* Opens it with libbpf, and loads nothing. After an error, `*opened` is NULL. */
int object_open(enum object_name name, struct bpf_object **opened);
