/* Where the store that replicas share is: the value of --counters. */
#pragma once

#include "base/error.h"

struct redis_address {
    char host[256];
    int port; /* 0: there is no such store */
    int database;
    char user[256];
    char password[1024];
};

/* Reads redis://[[USER][:PASSWORD]@]HOST[:PORT][/DATABASE], and overwrites its password, so that the command
 * line shows it no longer. Either text may be NULL. No error quotes the URL. */
int redis_address_read(struct redis_address *address, char *url, const char *password_path,
                       struct error *error);
