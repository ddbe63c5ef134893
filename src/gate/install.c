/* The steps are in an order that leaves a working process after each: first whatever can refuse,
 * then mappings that nothing leads to, and last the patches. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "gate/change.h"
#include "gate/cpu.h"
#include "gate/file.h"
#include "gate/gates.h"
#include "gate/headroom.h"
#include "gate/patch.h"
#include "gate/room.h"
#include "gate/sharers.h"
#include "gate/wrapping.h"
#include "heapwatch/gate.h"
#include "machine/breakpoint.h"
#include "memory/maps.h"
#include "memory/mem_file.h"
#include "proc/fields.h"
#include "proc/maps_parser.h"

/* The process may map something between our look at its addresses and its pause. */
#define TRIES 4
#define RETRY_US 20000
#define USUAL_SAMPLE_BYTES (512 << 10) /* for a check with no settings */

/* The gate that one module is to get. */
struct install_job {
	struct gate_design design;
	uint64_t address;
	const struct existing_gate *reused; /* or NULL */
	struct gate_code *code;
	int fd;
	bool is_loose; /* mapped, but not yet a gate that a later run would find */
};

static void clear_job(void *data)
{
	struct install_job *job = data;
	g_clear_pointer(&job->code, gate_code_free);
	auto_close(&job->fd);
}

static struct remote_script script_to_map_code(uint64_t address)
{
	return (struct remote_script){ {
		{ REMOTE_CALL(memfd_create, REMOTE_NAME, MFD_CLOEXEC) },
		{ REMOTE_CALL(mmap, address, GATE_CODE_BYTES, PROT_READ | PROT_EXEC,
			      MAP_PRIVATE | MAP_FIXED_NOREPLACE, REMOTE_FIRST_RESULT, 0) },
		{ REMOTE_CALL(close, REMOTE_FIRST_RESULT) },
	} };
}

static struct remote_script script_to_map_tables(void)
{
	return (struct remote_script){ {
		{ REMOTE_CALL(mmap, 0, sizeof(struct gate_tables), PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
			      HW_GATE_MAP_OFFSET) },
		{ REMOTE_CALL(madvise, REMOTE_FIRST_RESULT, sizeof(struct gate_tables),
			      MADV_WIPEONFORK) },
		/* Huge pages would fill in what is sparse. A kernel without them refuses. */
		{ REMOTE_CALL(madvise, REMOTE_FIRST_RESULT, sizeof(struct gate_tables),
			      MADV_NOHUGEPAGE),
		  .may_fail = true },
	} };
}

static void unmap(const struct gate_change *change, uint64_t address, uint64_t bytes)
{
	struct remote_script script = { { { REMOTE_CALL(munmap, address, bytes) } } };
	remote_run(change->caller, &script, &(struct error){ 0 }, &(int64_t){ 0 });
}

static int check_process(const struct gate_change *change, const char *status, struct error *err)
{
	const struct gates *gates = change->gates;
	uint32_t tracer = fields_number(status, "TracerPid:");

	int rc = change_check_owner(change, err);
	if (rc < 0)
		return rc;
	if (tracer && tgkill(getpid(), (pid_t)tracer, 0) < 0)
		return error_set(err, -EBUSY,
				 "process %u is already traced by %u; detach that debugger or "
				 "tracer first, or leave out --inject",
				 gates->pid, tracer);
	/* Only a process with no filter of its own can read another's. */
	if (fields_number(status, "Seccomp:") && prctl(PR_GET_SECCOMP) != 0)
		return error_set(err, -ENOTSUP, REMOTE_UNKNOWN_FILTER, gates->pid);
	if (cpu_may_use_shadow_stack(gates->process, status))
		return error_set(err, -ENOTSUP,
				 "process %u uses a shadow stack, which the gate's returns would "
				 "violate; leave out --inject",
				 gates->pid);
	return 0;
}

static int refuse_code(const struct gate_change *change, const struct gate_module *module,
		       const char *function, bool probed, struct error *err)
{
	return error_set(
		err, -EBUSY, "%s in %s has %s in process %u; %s", function, module->path,
		probed ? "another tracer's breakpoint" : "been patched", change->gates->pid,
		probed ? "wait until that tracer or heapwatch has ended, or leave out --inject"
		       : "remove the tool that hooks it, or restart the process without");
}

/* Compares them with the process's code as it will be without the gates that earlier runs left. */
static int check_steps(const struct gate_change *change, const struct gate_module *module,
		       const char *function, const struct redirect_step *steps, size_t count,
		       struct error *err)
{
	for (const struct redirect_step *step = steps; step < steps + count; step++) {
		uint64_t address = gate_module_address(module, step->file_offset);
		uint8_t now[sizeof(step->bytes)];
		if (!memory_read(change->gates->memory, address, now, step->length))
			return error_set(err, -ESTALE,
					 "process %u dropped %s while heapwatch was attaching",
					 change->gates->pid, module->path);
		FOR_EACH_POINTER(const struct existing_gate, gate, change->existing.gates)
			patches_hide(gate->patches, address, now, step->length);
		if (memcmp(now, step->bytes, step->length) != 0)
			return refuse_code(change, module, function, now[0] == BREAKPOINT_BYTE,
					   err);
	}
	return 0;
}

/* A probe further in would survive the patch, but its owner's stacks would end in the gate. */
static int check_code(const struct gate_change *change, const struct gate_module *module,
		      struct error *err)
{
	const struct plan *plan = module->plan;

	for (size_t i = 0; plan && i < plan->redirect_count; i++) {
		const struct redirect *site = &plan->redirects[i];
		int rc = check_steps(change, module, site->function, site->steps, site->step_count,
				     err)
				 ?: check_steps(change, module, site->function, site->islands,
						site->island_count, err);
		if (rc < 0)
			return rc;
	}
	for (size_t i = 0; plan && i < plan->probe_count; i++) {
		uint8_t byte = 0;
		memory_read(change->gates->memory,
			    gate_module_address(module, plan->probes[i].file_offset), &byte, 1);
		if (byte == BREAKPOINT_BYTE)
			return refuse_code(change, module, plan->probes[i].function, true, err);
	}
	return 0;
}

static int check_all_code(const struct gate_change *change, const GArray *jobs, struct error *err)
{
	int rc = 0;
	FOR_EACH(const struct install_job, job, jobs)
		rc = rc ?: check_code(change, job->design.module, err);
	return rc;
}

/* Another file will do only if it is never unloaded. Of several copies of the C library, that is
 * the one that came first, and so lies nearest to what the kernel mapped. */
static const struct gate_module *find_lender(const GArray *maps, const GArray *modules,
					     const struct gate_module *own)
{
	const struct gate_module *lender = NULL;
	uint64_t nearest = UINT64_MAX, vdso = 0;

	if (!own->plan)
		return NULL;
	if (own->plan->springboard.frame_bytes)
		return own;
	FOR_EACH(const struct map_entry, entry, maps)
		vdso = entry->is_vdso ? entry->start : vdso;
	FOR_EACH(const struct gate_module, other, modules) {
		uint64_t distance = llabs((int64_t)(other->start - vdso));
		if (other->plan && other->plan->is_libc && other->plan->springboard.frame_bytes &&
		    distance < nearest) {
			lender = other;
			nearest = distance;
		}
	}
	return lender;
}

/* Nested calls must find the same counter, so all gates go by the thread pointer or none does. */
static enum gate_thread_source choose_thread_source(const GArray *modules, const struct plan *own)
{
	if (cpu_has_thread_register())
		return !own || own->needs_tls ? GATE_THREAD_IN_TLS : GATE_THREAD_IN_REGISTER;
	FOR_EACH(const struct gate_module, module, modules) {
		if (module->plan && !module->plan->needs_tls)
			return GATE_THREAD_UNKNOWN;
	}
	return GATE_THREAD_IN_TLS;
}

static int build(struct install_job *job, uint64_t address, uint64_t tables, struct error *err)
{
	const struct gate_design design = job->design; /* or the analyser takes `job` as const */

	g_clear_pointer(&job->code, gate_code_free);
	job->address = address;
	return gate_code_new(&design, address, tables, err, &job->code);
}

/* Threads may still be inside an old gate, so it is never unmapped or changed. */
static int choose_address(struct gate_change *change, struct install_job *job, struct error *err)
{
	FOR_EACH_POINTER(const struct existing_gate, found, change->existing.gates) {
		if (build(job, found->address, change->existing.tables, err) < 0)
			continue;
		g_autoptr(GBytes) wanted =
			g_bytes_new_static(job->code->bytes->data, job->code->bytes->len);
		if (g_bytes_equal(wanted, found->bytes)) {
			job->reused = found;
			return 0;
		}
	}

	const struct gate_module *module = job->design.module;
	uint64_t near =
		gate_module_address(module, module->plan ? module->plan->probes[0].file_offset
							 : module->pymalloc->malloc_file_offset);
	g_autoptr(GArray) addresses = room_for_gate(change->maps, near);
	int rc = error_set(err, -ERANGE, GATE_NO_ROOM, module->path);
	for (guint i = 0; i < addresses->len && rc == -ERANGE; i++)
		rc = build(job, g_array_index(addresses, uint64_t, i), 0, err);
	if (rc == 0)
		room_take(change->maps, job->address);
	return rc;
}

static int plan_jobs(struct gate_change *change, const GArray *modules, struct error *err,
		     GArray *jobs)
{
	FOR_EACH(const struct gate_module, module, modules) {
		if (gates_find(change->gates, module->start))
			continue;
		struct gate_design design = { module, find_lender(change->maps, modules, module),
					      choose_thread_source(modules, module->plan) };
		struct install_job job = { design, .fd = -1 };
		int rc = choose_address(change, &job, err);
		/* The other allocators are worth gating without pymalloc. */
		if (rc < 0 && !module->plan) {
			clear_job(&job);
			continue;
		}
		g_array_append_val(jobs, job);
		if (rc < 0)
			return rc;
	}
	return check_all_code(change, jobs, err);
}

static struct remote_script script_for_tables(const struct gate_change *change)
{
	if (change->gates->tables)
		return (struct remote_script){ 0 };
	return change->existing.tables ? script_to_empty(change->existing.tables)
				       : script_to_map_tables();
}

static int check_headroom(const struct gate_change *change, const GArray *jobs, bool is_locked,
			  struct error *err)
{
	struct gates *gates = change->gates;
	bool maps_tables = !gates->tables && !change->existing.tables;
	uint64_t sample_bytes = gates->settings.sample_bytes ?: USUAL_SAMPLE_BYTES;
	struct gate_needs needs = { 0, maps_tables, sample_bytes, 0, is_locked };

	FOR_EACH(const struct install_job, job, jobs)
		needs.code_mappings += !job->reused;
	if (gates->settings.pace.shift) {
		struct error unused;
		needs.spill_places = GATE_SMALL_SPILL + GATE_LARGE_SPILL;
		gates->is_short_of_memory =
			headroom_check(gates->process, change->maps->len, &needs, &unused) < 0;
		needs.spill_places = GATE_SMALL_SPILL;
	}
	return headroom_check(gates->process, change->maps->len, &needs, err);
}

static int check_calls(const struct gate_change *change, const GArray *jobs, struct error *err)
{
	struct remote_script script = script_for_tables(change);
	int rc = remote_check(change->caller, &script, err);

	FOR_EACH(const struct install_job, job, jobs) {
		script = script_to_map_code(job->address);
		if (rc == 0 && !job->reused)
			rc = remote_check(change->caller, &script, err);
	}
	return rc;
}

static int map_code(const struct gate_change *change, struct install_job *job, struct error *err)
{
	if (job->reused) {
		job->fd = fcntl(job->reused->fd, F_DUPFD_CLOEXEC, 0);
	} else {
		struct remote_script script = script_to_map_code(job->address);
		int rc = remote_run(change->caller, &script, err, &(int64_t){ 0 });
		if (rc < 0)
			return rc;
		job->is_loose = true;
		job->fd = gate_file_open(change->gates->process, job->address, true);
	}
	if (job->fd == -EMEDIUMTYPE)
		return error_set(err, job->fd,
				 "process %u mapped another file in place of the gate's; leave out "
				 "--inject",
				 change->gates->pid);
	if (job->fd < 0 || !gate_claim(job->fd, change->gates->settings.session))
		return error_set(err, -EPERM,
				 "cannot open the gate's file in process %u; run heapwatch as "
				 "root, with CAP_SYS_ADMIN",
				 change->gates->pid);
	return 0;
}

static int map_tables(const struct gate_change *change, struct error *err, uint64_t *tables)
{
	struct remote_script script = script_for_tables(change);
	int64_t mapped = 0;
	int rc = script.calls[0].name ? remote_run(change->caller, &script, err, &mapped) : 0;

	*tables = change->gates->tables ?: change->existing.tables ?: (uint64_t)mapped;
	if (rc < 0 && mapped > 0)
		unmap(change, mapped, sizeof(struct gate_tables));
	return rc;
}

static int write_code(struct install_job *job, uint64_t tables, struct error *err)
{
	int rc = job->reused ? 0 : build(job, job->address, tables, err);
	if (rc < 0 || job->reused)
		return rc;
	if (!memory_write(job->fd, 0, job->code->bytes->data, job->code->bytes->len))
		return error_errno(err, -errno, "writing the gate's code");
	job->is_loose = false;
	return 0;
}

static int map_all(const struct gate_change *change, GArray *jobs, struct error *err,
		   uint64_t *tables)
{
	uint64_t locked_bytes = headroom_locked_bytes(change->gates->process);
	int rc = 0;

	for (guint i = 0; i < jobs->len && rc == 0; i++)
		rc = map_code(change, &g_array_index(jobs, struct install_job, i), err);
	/* Nothing else shows that a process has called mlockall with only MCL_FUTURE. */
	if (rc == 0 && headroom_locked_bytes(change->gates->process) > locked_bytes)
		rc = check_headroom(change, jobs, true, err);
	if (rc == 0)
		rc = map_tables(change, err, tables);
	for (guint i = 0; i < jobs->len && rc == 0; i++)
		rc = write_code(&g_array_index(jobs, struct install_job, i), *tables, err);

	FOR_EACH(const struct install_job, job, jobs) {
		if (job->is_loose && rc != -ETIMEDOUT)
			unmap(change, job->address, GATE_CODE_BYTES);
	}
	return rc;
}

static bool redirect(const struct gate_change *change, struct install_job *job)
{
	const GArray *patches = job->code->patches;
	struct gate *gate = NEW(struct gate, job->design.module->start, MOVE_FD(job->fd),
				job->code->trap_offset, job->address,
				g_array_ref(job->code->patches), job->code->wrapping,
				wrapping_code_sample(&job->code->wrapping, change->gates->memory));
	g_ptr_array_add(change->gates->installed, gate);

	if (patches_apply(patches, change->gates->memory))
		return true;
	/* With only some of its functions gated, an allocator would seem to leak. */
	patches_undo(patches, change->gates->memory, NULL);
	return false;
}

static bool take_over(struct gate_change *change, uint64_t tables)
{
	struct gates *gates = change->gates;
	struct gate_settings settings = gates->settings;
	settings.block_shift = g_bit_storage(settings.sample_bytes >> GATE_SPARE_BITS) - 1;

	gates->tables = tables;
	if (gates->on_tables)
		gates->on_tables(gates->context,
				 (struct span){ tables, tables + sizeof(struct gate_tables) });
	return change_undo_patches(change) &&
	       memory_write(gates->memory, tables, &settings, sizeof(settings));
}

static int carry_out(struct gate_change *change, GArray *jobs, struct error *err)
{
	uint64_t tables = 0;
	int rc = map_all(change, jobs, err, &tables);
	if (rc < 0)
		return rc;

	bool done = change->gates->tables || take_over(change, tables);
	for (guint i = 0; i < jobs->len && done; i++)
		done = redirect(change, &g_array_index(jobs, struct install_job, i));
	if (done) {
		gates_wrap(change->gates, change->maps);
		return 0;
	}
	return error_set(err, process_has_ended(change->gates->process) ? -ESRCH : -EIO,
			 "process %u ended, or its code cannot be written; leave out --inject",
			 change->gates->pid);
}

/* It lengthens the stop, but a process that is loading takes the best address every time. */
static int plan_again(struct gate_change *change, const GArray *modules, struct error *err,
		      GArray *jobs)
{
	g_array_unref(change->maps);
	change->maps = maps_read(change->gates->process);
	g_array_set_size(jobs, 0);
	return plan_jobs(change, modules, err, jobs);
}

enum install_try {
	TRY_DRY,
	TRY_USUAL,
	TRY_AFTER_COLLISION,
};

static int try_once(struct gates *gates, const GArray *modules, enum install_try kind,
		    struct error *err)
{
	AUTO(change_end) struct gate_change *change = change_begin(gates);
	g_autofree char *status = process_read_file(gates->process, "status", NULL);
	g_autoptr(GArray) jobs = ARRAY_OF(struct install_job);
	g_array_set_clear_func(jobs, clear_job);
	if (!change->maps->len)
		return error_set(err, -ESRCH, "process %u exited while heapwatch was attaching",
				 gates->pid);

	int rc = check_process(change, status, err) ?: plan_jobs(change, modules, err, jobs);
	if (rc < 0 || !jobs->len)
		return rc;
	rc = check_headroom(change, jobs, false, err)
		     ?: sharers_check(gates->process, &change->newest_pid, err);
	if (rc < 0 || (kind == TRY_DRY && change->caves->len && !fields_number(status, "Seccomp:")))
		return rc;

	rc = change_hold(change, err);
	if (rc == 0)
		rc = kind == TRY_AFTER_COLLISION ? plan_again(change, modules, err, jobs)
						 : check_all_code(change, jobs, err);
	FOR_EACH(const struct install_job, job, jobs)
		rc = rc ?: change_check_copying(change, &job->code->wrapping, err);
	if (rc == 0)
		rc = change_prepare_calls(change, err) ?: check_calls(change, jobs, err);
	return rc == 0 && kind != TRY_DRY ? carry_out(change, jobs, err) : rc;
}

int gates_install(struct gates *gates, const GArray *modules, struct error *err)
{
	int rc = try_once(gates, modules, TRY_USUAL, err);

	for (int try = 1; try < TRIES && (rc == -EEXIST || rc == -EAGAIN); try++) {
		if (rc == -EAGAIN)
			g_usleep(RETRY_US);
		rc = try_once(gates, modules, rc == -EEXIST ? TRY_AFTER_COLLISION : TRY_USUAL, err);
	}
	return rc;
}

int gates_check(struct gates *gates, const GArray *modules, struct error *err)
{
	int rc = try_once(gates, modules, TRY_DRY, err);
	return rc == -EINPROGRESS || rc == -EAGAIN ? 0 : rc;
}
