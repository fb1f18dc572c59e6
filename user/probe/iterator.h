/* BPF programs that visit every task when they are asked to, and cost nothing in between. */
#pragma once

struct bpf_object;

/* Runs the loaded iterator of this name once. */
int iterator_run(const struct bpf_object *object, const char *program);
