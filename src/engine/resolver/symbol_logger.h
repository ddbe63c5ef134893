/* engine/resolver/symbol_logger.h: tells the event log, once each, the names of one image's frames
 * that a replay could find in no file. */
#pragma once
#include "event_log/event_log.h"
#include "modules/modules.h"

/* NULL if `log` is. All the rest accept that. */
struct symbol_logger *symbol_logger_new(struct event_log *log, uint32_t program,
					struct modules *modules);
void symbol_logger_free(struct symbol_logger *logger);

/* Before the stack is posted. */
void symbol_logger_add(struct symbol_logger *logger, const struct stack_event *stack);

/* For JIT code that has got its name since. */
void symbol_logger_poll(struct symbol_logger *logger);
