#include "gate/gates.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/file.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/page.h"
#include "gate/change.h"
#include "gate/patch.h"
#include "gate/wrapping.h"
#include "memory/mem_file.h"
#include "memory/pagemap.h"

#define LOCK_TIMEOUT_NS (10 * NS_PER_S)
#define LOCK_POLL_US 2000
#define REMOVAL_TRIES 3
#define REMOVAL_RETRY_US 100000

static int open_memory(struct process *process, int flags, struct error *err)
{
	int memory = process_open_file(process, "mem", flags);
	if (memory == -EACCES || memory == -EPERM)
		return error_set(err, memory,
				 "no permission to %s the code of process %u; run heapwatch as "
				 "root (sudo), with CAP_SYS_PTRACE%s",
				 flags == O_RDONLY ? "read" : "change", process_pid(process),
				 flags == O_RDONLY ? "" : " and CAP_DAC_OVERRIDE");
	if (memory == -ESRCH || memory == -ENOENT)
		return error_set(err, -ESRCH, "process %u exited while heapwatch was attaching",
				 process_pid(process));
	if (memory < 0)
		return error_errno(err, memory, "opening the memory of process %u",
				   process_pid(process));
	return memory;
}

int gates_lock(struct process *process, struct error *err)
{
	AUTO(close) int lock = open_memory(process, O_RDONLY, err);
	uint64_t deadline_ns = clock_now_ns() + LOCK_TIMEOUT_NS;

	while (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0) {
		if (clock_now_ns() > deadline_ns)
			return error_set(err, -EBUSY,
					 "another heapwatch is stuck attaching to process %u, and "
					 "has locked /proc/%u/mem; resume or end it",
					 process_pid(process), process_pid(process));
		g_usleep(LOCK_POLL_US);
	}
	return MOVE_FD(lock);
}

/* A child of ours may have a copy of the descriptor. */
void gates_unlock(int lock)
{
	if (lock < 0)
		return;
	flock(lock, LOCK_UN);
	close(lock);
}

static void free_gate(void *data)
{
	struct gate *gate = data;
	auto_close(&gate->fd);
	g_array_unref(gate->patches);
	g_free(gate);
}

int gates_new(struct process *process, const struct gate_settings *settings, struct error *err,
	      struct gates **out)
{
	/* Holding it would not hold its parent's threads. This comes first, as an exec ends it. */
	struct process_status status;
	if (process_status(process, &status) &&
	    syscall(SYS_kcmp, process_pid(process), status.ppid, KCMP_VM, 0, 0) == 0)
		return error_set(err, -EXDEV,
				 "process %u shares its parent's memory; leave out --inject",
				 process_pid(process));

	int memory = open_memory(process, O_RDWR, err);
	if (memory < 0)
		return memory;
	*out = NEW(struct gates, process_ref(process), process_pid(process), memory, *settings,
		   .installed = g_ptr_array_new_with_free_func(free_gate));
	return 0;
}

void gates_free(struct gates *gates)
{
	g_ptr_array_unref(gates->installed);
	close(gates->memory);
	process_unref(gates->process);
	g_free(gates);
}

/* One with only wrappers counts for as long as its interpreter is there, wrapped or not. */
static bool is_in_use(const struct gate *gate, int memory)
{
	if (gate->patches->len || !gate->wrapping.arena_slot)
		return patches_are_applied(gate->patches, memory);
	return wrapping_code_sample(&gate->wrapping, memory) == gate->code_sample;
}

const struct gate *gates_find(const struct gates *gates, uint64_t module_start)
{
	for (guint i = gates->installed->len; i-- > 0;) {
		const struct gate *gate = gates->installed->pdata[i];
		if (gate->module_start == module_start && is_in_use(gate, gates->memory))
			return gate;
	}
	return NULL;
}

bool gates_are_bypassed(const struct gates *gates)
{
	FOR_EACH_POINTER(const struct gate, gate, gates->installed) {
		if (patches_are_bypassed(gate->patches, gates->memory))
			return true;
	}
	return false;
}

static bool is_bare(const struct gate *gate, int memory)
{
	return gate->wrapping.arena_slot &&
	       wrapping_state(&gate->wrapping, memory) == WRAPPING_BARE;
}

bool gates_need_wrapping(const struct gates *gates)
{
	FOR_EACH_POINTER(const struct gate, gate, gates->installed) {
		if (is_bare(gate, gates->memory))
			return true;
	}
	return false;
}

bool gates_are_wrapping(const struct gates *gates)
{
	FOR_EACH_POINTER(const struct gate, gate, gates->installed) {
		if (gate->wrapping.arena_slot &&
		    wrapping_state(&gate->wrapping, gates->memory) == WRAPPING_APPLIED)
			return true;
	}
	return false;
}

bool gates_have_seen_objects(const struct gates *gates)
{
	uint8_t used[GATE_COUNTER_GROUPS - GATE_FIRST_OBJECT_GROUP];
	uint64_t offset = offsetof(struct gate_tables, used_groups[GATE_FIRST_OBJECT_GROUP]);

	return !memory_read(gates->memory, gates->tables + offset, used, sizeof(used)) ||
	       memchr(used, true, sizeof(used));
}

void gates_wrap(const struct gates *gates, const GArray *maps)
{
	FOR_EACH_POINTER(const struct gate, gate, gates->installed) {
		if (is_bare(gate, gates->memory))
			wrapping_apply(&gate->wrapping, gates->memory, maps);
	}
}

int gates_wrap_again(struct gates *gates, struct error *err)
{
	AUTO(change_end) struct gate_change *change = change_begin(gates);
	int rc = change_hold(change, err) ?: change_check_copying(change, NULL, err);

	if (rc == 0)
		gates_wrap(gates, change->maps);
	return rc;
}

uint64_t gates_pause_ns(const struct gates *gates)
{
	return gates->pause_ns;
}

void gates_on_tables(struct gates *gates, gates_tables_fn *tell, void *context)
{
	gates->on_tables = tell;
	gates->context = context;
}

struct gate_memory_use gates_memory_use(const struct gates *gates)
{
	struct gate_memory_use use = { 0 };
	size_t pages = howmany(sizeof(struct gate_tables), page_bytes());
	g_autofree uint64_t *entries = g_new(uint64_t, pages);
	AUTO(close) int pagemap = process_open_file(gates->process, "pagemap", O_RDONLY);

	if (!gates->tables || !pagemap_read(pagemap, gates->tables, pages, entries))
		return use;
	for (size_t i = 0; i < pages; i++) {
		use.resident_bytes += entries[i] & PAGEMAP_EXCLUSIVE ? page_bytes() : 0;
		use.swapped_bytes += entries[i] & PAGEMAP_SWAPPED ? page_bytes() : 0;
	}
	return use;
}

/* Also false once the process has ended or called exec. */
static bool stop_sampling(const struct gates *gates, uint64_t tables)
{
	return memory_write(gates->memory, tables + offsetof(struct gate_settings, sample_bytes),
			    &(uint64_t){ 0 }, sizeof(uint64_t));
}

static int remove_found(struct gate_change *change, struct error *err)
{
	uint64_t tables = change->existing.tables;
	if (!tables || !stop_sampling(change->gates, tables))
		return 0;
	int rc = change_hold(change, err) ?: change_check_copying(change, NULL, err);
	if (rc < 0)
		return rc == -ESRCH ? 0 : rc;
	if (!stop_sampling(change->gates, tables))
		return 0;
	if (!change_undo_patches(change))
		return error_set(err, -EIO, "the code of process %u cannot be written",
				 change->gates->pid);

	/* If this cannot be done, the tables keep their memory until the next --inject. */
	struct error unused;
	struct remote_script script = script_to_empty(tables);
	if ((change->gates->tables || hold_borrow_thread(change->hold, 0)) &&
	    change_prepare_calls(change, &unused) == 0)
		remote_run(change->caller, &script, &unused, &(int64_t){ 0 });
	return 0;
}

int gates_remove(struct gates *gates, struct error *err)
{
	if (!gates->tables || !stop_sampling(gates, gates->tables))
		return 0;

	for (int try = 1;; try++, g_usleep(REMOVAL_RETRY_US)) {
		AUTO(change_end) struct gate_change *change = change_begin(gates);
		int rc = remove_found(change, err);
		if (rc == 0 || try == REMOVAL_TRIES)
			return rc;
	}
}

int gates_remove_stale(struct gates *gates, struct error *err)
{
	for (int try = 1;; try++, g_usleep(REMOVAL_RETRY_US)) {
		AUTO(change_end) struct gate_change *change = change_begin(gates);
		int rc = change_check_owner(change, err) ?: remove_found(change, err);
		if (rc != -EAGAIN || try == REMOVAL_TRIES)
			return rc;
	}
}
