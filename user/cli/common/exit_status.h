/* Passing on the way in which a command ended. */
#pragma once

/* The exit code that a shell reports for a wait() status. */
int exit_status_code(int status);
/* Dies of the status's signal if it has one, and otherwise returns its exit code. */
int exit_status_pass_on(int status);
