/* The daemon's side of counting bytes written. bpf/disk.h is the probe's side. */
#pragma once

#include "probe/probe.h"

/* Each program whose name begins with this is left out where the kernel cannot count. */
#define DISK_PROGRAM_PREFIX "disk_"

/* Why the probe is not to count, as far as that is known before it loads. NULL if it may. */
const char *disk_find_obstacle(void);
/* From now on the probe reports fallocate() under a floor. Every task on the machine may pay a little. */
int disk_watch_allocations(struct probe *probe);

/* What has been written under the budget, in bytes. */
int64_t disk_written(const struct probe *probe, const struct budget *budget);
/* The most that disk_written() has been. */
int64_t disk_peak(const struct probe *probe, const struct budget *budget);
void disk_set_limits(const struct probe *probe, const struct budget *budget, struct disk_limits limits);

/* Says whether the job with this serial is one of those that are asked about. */
typedef bool disk_job_filter(uint32_t serial, const void *context);

/* Finds the file that such jobs have written most to: on `*device`, or if that is 0 on any, which it then
 * sets. Returns false if none is known. */
bool disk_find_largest(const struct probe *probe, disk_job_filter *filter, const void *context,
                       uint32_t *device, struct disk_name *largest);
/* A device's number as user space writes it. */
dev_t disk_device_number(uint32_t device);
