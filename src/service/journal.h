/* service/journal.h: what the service tells its operator about a process. Under systemd each is one
 * journal entry, with fields to search by. Elsewhere it is lines on stderr. Any thread may call. */
#pragma once
#include "snapshot/snapshot.h"

struct subject {
	const char *watch;
	uint32_t pid;
	const char *comm;
};

/* Around all other calls. Entries are sent by a thread, and closing waits for it. */
void journal_open(void);
void journal_close(void);

/* `priority` is syslog's. The text follows the process's name, and is made printable. */
void journal_say(int priority, const char *event, const struct subject *subject, const char *fmt,
		 ...) G_GNUC_PRINTF(4, 5);

/* Why its one process ended, and the top stacks. `report` is a path, or NULL if not written. */
void journal_ending(const char *watch, const struct snapshot *last, const char *report);

/* The same as journal_say, with a line for each sentence, which is printable already. */
void journal_explain(int priority, const char *event, const struct subject *subject,
		     const char *text, const GPtrArray *sentences);
