/* Include this in place of libsystemd's headers. The library is not linked but loaded by systemd_load(), so
 * each function that forkfence calls needs a line here. */
#pragma once

#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>

#include "base/library.h"

extern struct library systemd_library;

int systemd_load(struct error *error);

#define sd_bus_call_method_async LIBRARY_FUNCTION(systemd_library, sd_bus_call_method_async)
#define sd_bus_close_unref LIBRARY_FUNCTION(systemd_library, sd_bus_close_unref)
#define sd_bus_get_events LIBRARY_FUNCTION(systemd_library, sd_bus_get_events)
#define sd_bus_get_fd LIBRARY_FUNCTION(systemd_library, sd_bus_get_fd)
#define sd_bus_match_signal_async LIBRARY_FUNCTION(systemd_library, sd_bus_match_signal_async)
#define sd_bus_message_enter_container LIBRARY_FUNCTION(systemd_library, sd_bus_message_enter_container)
#define sd_bus_message_exit_container LIBRARY_FUNCTION(systemd_library, sd_bus_message_exit_container)
#define sd_bus_message_get_error LIBRARY_FUNCTION(systemd_library, sd_bus_message_get_error)
#define sd_bus_message_peek_type LIBRARY_FUNCTION(systemd_library, sd_bus_message_peek_type)
#define sd_bus_message_read LIBRARY_FUNCTION(systemd_library, sd_bus_message_read)
#define sd_bus_message_skip LIBRARY_FUNCTION(systemd_library, sd_bus_message_skip)
#define sd_bus_open_system LIBRARY_FUNCTION(systemd_library, sd_bus_open_system)
#define sd_bus_path_encode LIBRARY_FUNCTION(systemd_library, sd_bus_path_encode)
#define sd_bus_process LIBRARY_FUNCTION(systemd_library, sd_bus_process)
#define sd_notify LIBRARY_FUNCTION(systemd_library, sd_notify)
#define sd_watchdog_enabled LIBRARY_FUNCTION(systemd_library, sd_watchdog_enabled)
