/* Passing on the way in which a command ended. */
#pragma once

/* Dies of the status's signal if it has one, and otherwise returns its exit code. */
int exit_status_pass_on(int status);
