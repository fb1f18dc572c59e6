/* The probe's record of which job a container, or an exec in one, belongs to. */
#pragma once

#include "probe/probe.h"

int container_owner_read(const struct probe *probe, const struct container_id *id,
                         struct container_owner *owner);
/* Steps `id` to the next one, or with `first` to the first. False at the end. */
bool container_owner_next(const struct probe *probe, struct container_id *id, bool first);
/* Erases the record, unless the id has since passed to a job with another serial. Lowers the count of owners
 * either way. */
void container_owner_erase(struct probe *probe, const struct container_id *id, uint32_t serial);
