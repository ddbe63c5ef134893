#include "gate/change.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "gate/patch.h"
#include "gate/sharers.h"
#include "gate/wrapping.h"
#include "memory/maps.h"
#include "ptrace/resume.h"

#define HOLD_TIMEOUT_NS NS_PER_S

struct gate_change *change_begin(struct gates *gates)
{
	GArray *maps = maps_read(gates->process);
	struct existing_gates existing = existing_gates_find(gates->process, gates->memory, maps);

	return NEW(struct gate_change, gates, maps, existing,
		   .caves = caves_find(gates->process, gates->memory, maps));
}

void change_end(struct gate_change *change)
{
	if (change->hold) {
		hold_end(change->hold);
		change->gates->pause_ns = clock_now_ns() - change->held_since_ns;
	}
	if (change->is_real_time)
		sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
	g_clear_pointer(&change->caller, remote_caller_free);
	g_clear_pointer(&change->pcs, g_array_unref);
	g_array_unref(change->caves);
	g_ptr_array_unref(change->existing.gates);
	g_array_unref(change->maps);
	g_free(change);
}

int change_hold(struct gate_change *change, struct error *err)
{
	int rc = sharers_check(change->gates->process, &change->newest_pid, err);
	if (rc < 0)
		return rc;

	hold_prepare();
	/* Otherwise each thread that is let go may take our CPU while the rest are still held.
	 * A nice value is no help against another session or control group. */
	change->is_real_time = sched_getscheduler(0) == SCHED_OTHER &&
			       sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }) == 0;
	change->held_since_ns = clock_now_ns();
	return hold_begin(change->gates->process, HOLD_TIMEOUT_NS, err, &change->hold)
		       ?: sharers_check(change->gates->process, &change->newest_pid, err);
}

int change_prepare_calls(struct gate_change *change, struct error *err)
{
	return remote_caller_new(change->gates->process, change->hold, change->gates->memory,
				 change->caves, err, &change->caller);
}

int change_check_owner(const struct gate_change *change, struct error *err)
{
	if (!change->existing.session || change->gates->tables)
		return 0;
	return error_set(err, -EBUSY,
			 "another heapwatch is profiling process %u with --inject; wait for it to "
			 "end, or stop it",
			 change->gates->pid);
}

static const GArray *pcs_of(struct gate_change *change)
{
	if (!change->pcs)
		change->pcs = resume_points(change->hold);
	return change->pcs;
}

static bool may_tear(struct gate_change *change, const struct gate_wrapping *wrapping)
{
	return wrapping && wrapping->arena_slot &&
	       wrapping_may_tear(wrapping, change->gates->memory, pcs_of(change));
}

int change_check_copying(struct gate_change *change, const struct gate_wrapping *wrapping,
			 struct error *err)
{
	bool any = may_tear(change, wrapping);

	FOR_EACH_POINTER(const struct existing_gate, gate, change->existing.gates)
		any |= may_tear(change, &gate->wrapping);
	if (!any)
		return 0;
	return error_set(err, -EAGAIN,
			 "a thread of process %u may be halfway through copying Python's table of "
			 "allocators; try again once it has run",
			 change->gates->pid);
}

/* Wrappers go first, since the next run looks for a gate only where it finds a patch. */
bool change_undo_patches(struct gate_change *change)
{
	bool has_islands = false, all = true;

	FOR_EACH_POINTER(const struct existing_gate, gate, change->existing.gates) {
		has_islands |= patches_have_islands(gate->patches);
		if (gate->wrapping.arena_slot)
			all &= wrapping_undo(&gate->wrapping, change->gates->memory);
	}
	/* Only islands need these: a thread is never halfway through a site. */
	const GArray *pcs = has_islands ? pcs_of(change) : NULL;
	FOR_EACH_POINTER(const struct existing_gate, gate, change->existing.gates)
		all &= patches_undo(gate->patches, change->gates->memory, pcs);
	return all;
}

struct remote_script script_to_empty(uint64_t tables)
{
	return (struct remote_script){ { { REMOTE_CALL(madvise, tables, sizeof(struct gate_tables),
						       MADV_DONTNEED_LOCKED) } } };
}
