/* A program can attach and yet never run, so a mechanism is trusted only once it has stopped a real fork. */
#pragma once

#include "probe/probe.h"

/* 0, -EOPNOTSUPP if the surplus child ran, or another negative errno. */
int self_test_run(struct probe *probe);
