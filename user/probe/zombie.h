/* The probe's records of un-reaped children. */
#pragma once

#include "probe/probe.h"

/* Drops those whose job is gone, which count against nothing. The probe drops each as its task is freed, but
 * now and then misses one, which would stay for as long as the map. */
void zombies_purge(const struct probe *probe);
