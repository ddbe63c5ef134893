/* heapwatch doctor: whether profiling would work here, on a process, and at what cost. */
#include <math.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "collect/ebpf.h"
#include "collect/gate/gating.h"
#include "collect/requirements.h"
#include "gate/gates.h"
#include "snapshot/cost.h"
#include "snapshot/figures.h"

#define LOOK_NS (200 * NS_PER_MS)
#define NAMED_FILES 4

enum grade {
	FINE,
	NOTE,
	FAIL,
};

struct checkup {
	bool failed;
};

G_GNUC_PRINTF(4, 5)
static void say(struct checkup *checkup, enum grade grade, const char *topic, const char *fmt, ...)
{
	static const char *const marks[] = { [FINE] = "ok", [NOTE] = "note", [FAIL] = "FAIL" };
	va_list args;
	va_start(args, fmt);
	g_autofree char *text = g_strdup_vprintf(fmt, args);
	va_end(args);

	g_autofree char *line = text_printable(text);
	printf("%-5s %-11s %s\n", marks[grade], topic, line);
	checkup->failed |= grade == FAIL;
}

static void check_probes(struct checkup *checkup, const struct ebpf *ebpf)
{
	const struct calibration *costs = &ebpf->calibration;

	if (ebpf->link_kind == LINK_PERF)
		say(checkup, NOTE, "links",
		    "perf uprobes, which are slow to detach; Linux 6.10 has quicker ones");
	else
		say(checkup, FINE, "links", "uprobe_multi links");
	say(checkup, FINE, "probe cost",
	    "%.0f ns on an emulated instruction, %.0f ns on a stepped one, %.0f ns more for "
	    "each other process with probes there",
	    costs->emulated_ns, costs->stepped_ns, costs->bystander_ns);
}

static void check_machine(struct checkup *checkup, const struct options *options)
{
	struct utsname system;
	struct error err;

	uname(&system);
	say(checkup, FINE, "kernel", "%s %s on %s", system.sysname, system.release, system.machine);
	for (const struct requirement *each = requirements; each->name; each++) {
		/* The later checks would only fail for the same reason. */
		if (each->check(&err) < 0) {
			say(checkup, FAIL, each->name, "%s", err.text);
			return;
		}
		say(checkup, FINE, each->name, "%s", each->when_met);
	}

	AUTO(ebpf_free) struct ebpf *ebpf = NULL;
	if (ebpf_load(&options->engine.coverage, MIN_RING_BYTES, 0, &err, &ebpf) < 0)
		say(checkup, FAIL, "probes", "%s", err.text);
	else
		check_probes(checkup, ebpf);
}

static void check_plan(struct checkup *checkup, const struct module *module)
{
	const struct plan *plan = module->plan;
	g_autoptr(GString) stepped = g_string_new(NULL);
	g_autoptr(GHashTable) named = g_hash_table_new(g_str_hash, g_str_equal);
	size_t emulated = 0;

	for (size_t i = 0; i < plan->probe_count; i++) {
		const struct probe *probe = &plan->probes[i];
		emulated += !probe->site.stepped;
		/* Stepped exits are on the rare ways out, such as a failure's. */
		if (probe->site.stepped && probe->site.call != HW_CALL_EXIT &&
		    probe->site.call != HW_CALL_LEAVE &&
		    g_hash_table_add(named, (void *)probe->function))
			g_string_append_printf(stepped, " %s", probe->function);
	}
	say(checkup, FINE, "allocator", "%s in %s: %zu probe sites, %zu on emulated instructions",
	    plan->allocator, module->file.path, plan->probe_count, emulated);
	if (stepped->len)
		say(checkup, NOTE, "allocator",
		    "these are single-stepped, so each call costs more:%s", stepped->str);
}

static void check_gate(struct checkup *checkup, struct process *process, const GArray *ranges)
{
	struct error err;
	g_autoptr(GArray) modules = gating_modules(ranges);
	AUTO(gates_free) struct gates *gates = NULL;

	if (!modules->len)
		return;
	if (gates_new(process, &(struct gate_settings){ .pace = PACE_FIRST }, &err, &gates) < 0 ||
	    gates_check(gates, modules, &err) < 0)
		say(checkup, NOTE, "inject", "--inject would be refused: %s", err.text);
	else
		say(checkup, FINE, "inject", "--inject can put its gate into it");
}

static void check_pymalloc(struct checkup *checkup, const struct module *module)
{
	if (module->pymalloc)
		say(checkup, FINE, "pymalloc", "--inject can wrap the tables of %s",
		    module->file.path);
	else if (module->hides_pymalloc)
		say(checkup, NOTE, "pymalloc",
		    "its tables were not found in %s, so objects of up to 512 bytes will have no "
		    "lines",
		    module->file.path);
}

static void check_allocators(struct checkup *checkup, const struct options *options,
			     struct process *process)
{
	const struct engine_options *engine = &options->engine;
	struct module_options wanted = { engine->allocator_file, engine->allocator_prefix,
					 &engine->debug, false, engine->no_python };
	AUTO(modules_free) struct modules *modules = modules_new(wanted);
	g_autoptr(GArray) ranges = modules_scan(modules, process);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	FOR_EACH(const struct code_range, range, ranges) {
		if (!g_hash_table_add(seen, (void *)range->module))
			continue;
		if (range->module->plan)
			check_plan(checkup, range->module);
		check_pymalloc(checkup, range->module);
	}
	check_gate(checkup, process, ranges);
}

static void check_symbols(struct checkup *checkup, const struct process_snapshot *process)
{
	g_autoptr(GHashTable) bare = g_hash_table_new(NULL, NULL);
	g_autoptr(GString) files = g_string_new(NULL);
	guint named = 0;

	FOR_EACH_POINTER(const struct location, location, process->locations) {
		if (location->symbols[0].function)
			named++;
		else if (g_hash_table_add(bare, (void *)location->module) &&
			 g_hash_table_size(bare) <= NAMED_FILES)
			g_string_append_printf(files, " %s", location->module->path);
	}

	if (!process->locations->len)
		say(checkup, NOTE, "symbols",
		    "no stack to try them on; look again when it is busy");
	else if (!files->len)
		say(checkup, FINE, "symbols", "all %u call sites seen have names", named);
	else
		say(checkup, NOTE, "symbols",
		    "%u of %u call sites seen have names; install debug symbols (or use "
		    "--debug-dir or --debuginfod, or a JIT's perf map) for:%s",
		    named, process->locations->len, files->str);
}

static void check_cost(struct checkup *checkup, const struct process_snapshot *process)
{
	int64_t calls = process->totals.allocs + process->quality.dropped_allocs;
	double slowdown = process->estimated_slowdown;

	if (!calls || isnan(slowdown)) {
		say(checkup, NOTE, "cost",
		    "no allocations in %s, so no cost while it stays as idle",
		    units_time(process->duration_ns).text);
		return;
	}

	struct units_text rate =
		units_count((int64_t)((double)calls * NS_PER_S / (double)process->duration_ns));
	struct units_text cores = units_percent(process->probe_cores);
	if (process->probe_cores < COST_FLOOR_CORES) {
		say(checkup, FINE, "cost", "%s allocations a second; the probes take %s of a core",
		    rate.text, cores.text);
		return;
	}
	say(checkup, slowdown > COST_HIGH_SLOWDOWN ? NOTE : FINE, "cost",
	    "%s allocations a second while probed; the probes take %s of a core, so expect a "
	    "slowdown of about %.0f%%%s",
	    rate.text, cores.text, 100 * slowdown,
	    slowdown > COST_DEFAULT_BUDGET
		    ? "; that is over the default budget, so use --inject, or --budget none with -d"
	    : slowdown > COST_HIGH_SLOWDOWN ? "; --inject is cheaper, and --budget sets a limit"
					    : "");
}

/* Attaching for a moment runs every check that a real run would. */
static int take_a_look(const struct options *options, uint32_t pid, struct error *err,
		       struct snapshot **out)
{
	struct engine_options brief = options->engine;
	brief.duration_ns = LOOK_NS;
	brief.silent = true;

	AUTO(engine_free) struct engine *engine = NULL;
	int rc = engine_new(&brief, err, &engine);
	if (rc == 0)
		rc = engine_add(engine, pid, err);
	if (rc < 0)
		return rc;

	struct source *source = engine_source(engine);
	engine_start(engine);
	while (!source_has_ended(source, -1))
		continue;
	return source->snapshot(source, err, out);
}

static void check_hazards(struct checkup *checkup, struct process *process,
			  const struct process_snapshot *seen)
{
	struct process_status status;

	if (process_status(process, &status) && status.seccomp)
		say(checkup, FINE, "hazards",
		    "it runs under seccomp, which is safe on this kernel");
	if (process_live_tid(process) != process_pid(process))
		say(checkup, NOTE, "hazards",
		    "its main thread has left, so probes go through another, with a gap if that "
		    "ends");
	say(checkup, FINE, "hazards", "its allocator's code is unpatched");
	for (guint i = 0; seen->totals.allocs && i < seen->warnings->len; i++)
		say(checkup, NOTE, "warning", "%s", warning_at(seen->warnings, i)->text);
}

static void check_process(struct checkup *checkup, const struct options *options, uint32_t pid,
			  bool can_probe)
{
	struct error err;
	struct process_status status = { 0 };
	AUTO(process_unref) struct process *process = NULL;
	AUTO(snapshot_unref) struct snapshot *snapshot = NULL;

	putchar('\n');
	if (process_open(pid, &err, &process) < 0) {
		say(checkup, FAIL, "process", "%s", err.text);
		return;
	}
	process_status(process, &status);
	say(checkup, FINE, "process", "%s (%u), with %s of anonymous memory", status.comm, pid,
	    units_size((int64_t)status.anon_bytes).text);
	check_allocators(checkup, options, process);
	if (!can_probe)
		return;

	if (take_a_look(options, pid, &err, &snapshot) < 0) {
		say(checkup, FAIL, "attach", "%s", err.text);
		return;
	}
	const struct process_snapshot *seen = snapshot->processes->pdata[0];
	if (process_has_only_pages(seen)) {
		FOR_EACH(const struct warning, warning, seen->warnings)
			say(checkup, warning->kind == WARNING_ONLY_PAGES ? FAIL : NOTE, "allocator",
			    "%s", warning->text);
		say(checkup, NOTE, "attach",
		    "a run shows its resident memory, and the stacks that first touch pages");
		return;
	}
	check_hazards(checkup, process, seen);
	check_symbols(checkup, seen);
	check_cost(checkup, seen);
}

int command_doctor(const struct options *options)
{
	struct checkup checkup = { 0 };

	check_machine(&checkup, options);
	bool can_probe = !checkup.failed;
	FOR_EACH(const uint32_t, pid, options->pids)
		check_process(&checkup, options, *pid, can_probe);
	return checkup.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
