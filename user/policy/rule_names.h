/* Names of rules that the gate, the daemon and the audit log must all spell alike. */
#pragma once

/* Begins the name of each rule that comes from the host's ceiling. */
#define RULE_CEILING_PREFIX "ceiling."
/* The rule of a call that was refused because no daemon could take it. */
#define RULE_UNAVAILABLE "unavailable"
