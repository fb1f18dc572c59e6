/* What a command line says of a daemon. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "state/address.h"

struct dashboard_options {
    const char *flag;   /* the option that gave `listen`, for messages */
    const char *listen; /* NULL: no dashboard */
    const char *metrics_token_path;
    const char *hosts;
    const char *tls_cert;
    const char *tls_key;
};

struct kubernetes_options {
    const char *node; /* NULL: the daemon knows no pods, and then the others are NULL too */
    const char *api_url;
    const char *account_path;
    const char *kubelet_path;
    const char *unload_with; /* NAMESPACE/NAME of a ConfigMap, or NULL */
};

struct daemon_options {
    const char *audit_path;      /* NULL: no audit log */
    uint64_t audit_size;         /* at which it rotates; 0: the default */
    const char *audit_copy_path; /* or NULL */
    uint64_t history_age_ms;     /* this and the next: 0 is the default */
    uint64_t history_size;
    const char *state_path;  /* NULL: counters last as long as the daemon */
    const char *cgroup_path; /* NULL: systemd's scopes, if any */
    struct redis_address counters;
    struct dashboard_options dashboard;
    struct kubernetes_options kubernetes;
    const char *approvers; /* a group; NULL: each user approves their own calls */
    bool journal;
    bool has_started_before; /* with this file of options */
    bool is_private;
    bool no_probe;
};
