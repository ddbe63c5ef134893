/* ptrace/suspension.h: puts off Ctrl-Z. If it stopped heapwatch during a hold, the target would
 * stand still until `fg`. Thread-safe. */
#pragma once
#include <stdbool.h>

void suspension_put_off(void);
void suspension_allow(void); /* after the last of these, a Ctrl-Z that has come takes effect */
bool suspension_is_owed(void);
