/* gate/gates.h: the gates of --inject in one program, from their installation to their removal.
 * These calls hold the process with ptrace, so one thread makes them all. */
#pragma once
#include "base/span.h"
#include "gate/code.h"
#include "proc/process.h"

/* Keeps other heapwatch runs from looking at the process's code or changing it meanwhile. Returns a
 * descriptor for gates_unlock, or a negative errno. Hold it from a check until what was checked has
 * been probed or patched. */
int gates_lock(struct process *process, struct error *err);
void gates_unlock(int lock); /* accepts a negative one */

static inline void auto_gates_unlock(const int *lock)
{
	gates_unlock(*lock);
}

struct gates;

/* Changes nothing yet. Fails with -EXDEV if the process shares its parent's memory, as it does
 * after vfork. */
int gates_new(struct process *process, const struct gate_settings *settings, struct error *err,
	      struct gates **out);
void gates_free(struct gates *gates); /* leaves the process as it is */
DEFINE_AUTO(struct gates, gates_free)

/* Gates each struct gate_module that has no gate of ours. A gate that an earlier run left is used
 * again or cut off. A refusal changes nothing; -ESTALE means that the process has called exec. */
int gates_install(struct gates *gates, const GArray *modules, struct error *err);

/* Only says whether that would be refused. It holds the process for a moment if it has a seccomp
 * filter, which cannot be read otherwise. */
int gates_check(struct gates *gates, const GArray *modules, struct error *err);

struct gate {
	uint64_t module_start;
	int fd;		      /* of the file to probe */
	uint64_t trap_offset; /* in it */
	uint64_t address;
	GArray *patches;	       /* struct gate_patch */
	struct gate_wrapping wrapping; /* zeros if there is none */
	uint64_t code_sample;
};

/* NULL unless the module's functions lead to a gate of ours now. */
const struct gate *gates_find(const struct gates *gates, uint64_t module_start);

/* Whether calls miss a gate now, because another tracer has a probe on one of its sites. */
bool gates_are_bypassed(const struct gates *gates);

/* Whether Python has set its allocator since that was last wrapped, or had yet to. */
bool gates_need_wrapping(const struct gates *gates);
bool gates_are_wrapping(const struct gates *gates); /* its calls are known to lead to a gate */
bool gates_have_seen_objects(const struct gates *gates);
int gates_wrap_again(struct gates *gates, struct error *err);
void gates_wrap(const struct gates *gates, const GArray *maps); /* the same, while it is held */

/* Restores the code and empties the tables. If the process cannot be held, it only stops the
 * sampling, and fails. */
int gates_remove(struct gates *gates, struct error *err);

/* The same for gates that another run has left. Fails with -EBUSY if that run is still going. */
int gates_remove_stale(struct gates *gates, struct error *err);

struct gate_memory_use {
	uint64_t resident_bytes, swapped_bytes;
};

/* To be told where the tables are while the process is still held, so before it touches them. */
typedef void gates_tables_fn(void *context, struct span tables);
void gates_on_tables(struct gates *gates, gates_tables_fn *tell, void *context);

/* How much of the process's anonymous memory is the tables. */
struct gate_memory_use gates_memory_use(const struct gates *gates);

uint64_t gates_pause_ns(const struct gates *gates); /* the latest for which they held the process */
