/* The probe's record of which job a container, or an exec in one, belongs to. */
#pragma once

#include "probe/probe.h"

int deed_read(const struct probe *probe, const struct container_id *id, struct deed *deed);
/* Steps `id` to the next one, or with `first` to the first. False at the end. */
bool deed_next(const struct probe *probe, struct container_id *id, bool first);
/* Unless the id has since gone to another job than the one with this serial. */
void deed_erase(struct probe *probe, const struct container_id *id, uint32_t serial);
