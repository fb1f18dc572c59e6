/* The compiled probe, inside the binary. */
#pragma once

extern const char probe_object_start[];
extern const char probe_object_end[];
