/* event_log/log_symbols.h: the names of frames that are in no file, such as Python's and a JIT's.
 * A backtrace has a word of Sysprof's jitmap for such a frame, and a LOG_SYMBOL row says the rest.
 * Private to this folder. */
#pragma once
#include "event_log/log_file.h"
#include "modules/modules.h"

/* One allocation, which includes the texts. */
struct logged_symbol {
	struct frame frame;
	uint64_t word;	 /* in backtraces; 0 until it is written */
	const char *row; /* less its first word */
	char title[];	 /* for Sysprof */
};

struct logged_symbol *logged_symbol_new(const struct frame *frame, const char *module_path,
					const struct symbol *symbol);

/* One program's, as a set. */
GHashTable *logged_symbols_new(void);

/* Takes ownership of `symbol`. Returns the text of its row, or NULL with errno set. */
char *logged_symbols_add(GHashTable *symbols, struct logged_symbol *symbol,
			 SysprofCaptureWriter *frames);

/* What stands for the frame in a backtrace, or 0 if it has no symbol. */
uint64_t logged_symbols_word(GHashTable *symbols, const struct frame *frame);

struct replayed_symbol {
	uint32_t program;
	uint64_t word;
	struct frame frame;
	uint64_t recorded_offset; /* by which a look's count knows the frame */
};

/* A set of all a log's rows, since a name may come after the backtraces that need it. Equal symbols
 * are equal frames, in all the logs that share `modules`. */
GHashTable *replayed_symbols_read(const struct log_file *file, struct modules *modules);
const struct replayed_symbol *replayed_symbols_find(GHashTable *symbols, uint32_t program,
						    uint64_t word); /* or NULL */
