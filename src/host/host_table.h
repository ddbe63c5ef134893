/* host/host_table.h: the host's processes, and how the memory of each has moved. It does no I/O and
 * has no lock. */
#pragma once
#include "base/cleanup.h"
#include "proc/proc_memory.h"
#include "proc/proc_stat.h"
#include "snapshot/snapshot.h"

struct host_reading {
	struct proc_stat stat;
	struct proc_memory memory;
};

/* The strings are printable GRefStrings. The last two are empty until they are known. */
struct host_row {
	struct identity identity;
	char *name;
	char *user;
	char *command;
	struct proc_memory memory;

	/* Of anonymous, shared and swapped memory together. Pages of files come and go as the
	 * kernel likes, and swapping only moves memory. */
	struct trend trend;
	int64_t change_bytes; /* over `followed_ns` */
	uint64_t followed_ns;
	bool has_ended;
};

struct host_row host_row_copy(const struct host_row *row);
void host_row_clear(struct host_row *row);
GArray *host_rows_new(void); /* struct host_row; it clears them */

struct host_table;

struct host_table *host_table_new(void);
void host_table_free(struct host_table *table);
DEFINE_AUTO(struct host_table, host_table_free)

/* Takes a struct host_reading of every process, and forgets those that have none. */
void host_table_update(struct host_table *table, const GArray *readings, uint64_t now_ns);

/* Who runs a process, and how it was started, take longer to find out than its memory. */
struct host_question {
	struct identity identity;
	uint32_t uid;
};

/* struct host_question: the processes for which that is unknown or may have changed. Each is asked
 * about again only after its answer. */
GArray *host_table_take_questions(struct host_table *table);
void host_table_answer(struct host_table *table, struct identity identity, const char *user,
		       const char *command); /* both untrusted */

GArray *host_table_rows(const struct host_table *table); /* in no order */
