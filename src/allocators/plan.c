#include "allocators/plan.h"

#include <errno.h>
#include <string.h>

#include "allocators/forwarding.h"
#include "allocators/inlining.h"
#include "allocators/place_redirects.h"
#include "allocators/placement.h"
#include "machine/abi.h"
#include "symbols/debug_file.h"

#define MAX_DYNAMIC_TAGS 4096

enum gap {
	GAP_ALLOCATIONS,
	GAP_FREES,
	GAP_RESULTS,
	GAP_REPEATS,
	GAP_KINDS,
};

static const enum warning_kind gap_warnings[GAP_KINDS] = {
	[GAP_ALLOCATIONS] = WARNING_UNSEEN_ALLOCATIONS,
	[GAP_FREES] = WARNING_UNSEEN_FREES,
	[GAP_RESULTS] = WARNING_UNSEEN_RESULTS,
	[GAP_REPEATS] = WARNING_REPEATED_FREES,
};

struct planner {
	const struct module_file *file;
	const struct elf_file *elf;
	const struct module_code *code;
	const struct detection *detection;
	struct placement placement;
	GPtrArray *gaps[GAP_KINDS]; /* struct allocator_entry */
};

static bool is_executable(const struct elf_file *elf)
{
	Elf64_Ehdr header;
	memcpy(&header, elf->contents.data, sizeof(header));
	const Elf64_Phdr *dynamic = elf_file_segment(elf, PT_DYNAMIC);
	if (header.e_type == ET_EXEC || !dynamic)
		return true;

	struct bytes tags = bytes_slice(elf->contents, dynamic->p_offset, dynamic->p_filesz);
	Elf64_Dyn tag;
	for (size_t i = 0;
	     i < MAX_DYNAMIC_TAGS && bytes_copy(tags, i * sizeof(tag), &tag, sizeof(tag)); i++) {
		if (tag.d_tag == DT_FLAGS_1)
			return tag.d_un.d_val & DF_1_PIE;
	}
	return false;
}

/* A library exports its allocator, so only an executable is worth the search. */
static struct elf_file *open_stripped_symbols(const struct module_file *file,
					      const struct elf_file *elf, bool is_named)
{
	if (elf_file_section(elf, ".symtab") || !(is_named || is_executable(elf)))
		return NULL;
	return debug_file_open(file, elf) ?: debug_file_open_embedded(elf);
}

/* The allocators that we know call their own entry points from small frames. */
static void measure_entries(struct planner *planner)
{
	struct placement *placement = &planner->placement;

	for (size_t i = 0; i < placement->count; i++) {
		struct placed_probe *probe = &placement->probes[i];
		if (planner->detection->allocator == &catalog_custom &&
		    probe->site.call != HW_CALL_FREE)
			measure_entry(placement->graph, planner->code, probe);
	}
}

static int place_all(struct planner *planner, struct error *err)
{
	const struct detection *detection = planner->detection;
	const struct allocator_entry *missed_free = NULL;

	FOR_EACH_POINTER(struct allocator_entry, entry, detection->entries) {
		bool frees = !hw_call_has_exits(entry->point->call) ||
			     entry->point->call == HW_CALL_RESIZE;
		enum entry_outcome outcome = place_entry(&planner->placement, entry);

		if (outcome == ENTRY_UNSEEN && frees) {
			entry->point = &catalog_unknown_free;
			if (place_entry(&planner->placement, entry) == ENTRY_FAILED)
				outcome = ENTRY_FAILED;
		}
		if (outcome == ENTRY_FAILED && frees)
			missed_free = entry;
		else if (outcome == ENTRY_FAILED || outcome == ENTRY_UNSEEN)
			g_ptr_array_add(planner->gaps[frees ? GAP_FREES : GAP_ALLOCATIONS], entry);
		else if (outcome == ENTRY_MAY_REPEAT)
			g_ptr_array_add(planner->gaps[GAP_REPEATS], entry);
	}
	measure_entries(planner);
	place_exits(&planner->placement, detection->allocator, planner->gaps[GAP_RESULTS]);

	if (!flow_graph_spend(planner->placement.graph))
		return error_set(
			err, -E2BIG,
			"cannot probe the allocator in %s: its code is too large to analyse",
			planner->file->path);
	if (missed_free)
		return error_set(
			err, -ENOTSUP,
			"cannot probe %s in %s, and without it freed blocks would look like "
			"leaks; run the program on another allocator to profile it",
			missed_free->name, planner->file->path);
	return 0;
}

static GArray *list_warnings(const struct planner *planner, const char *prefix)
{
	GArray *warnings = warnings_new();

	for (enum gap gap = 0; gap < GAP_KINDS; gap++) {
		const GPtrArray *entries = planner->gaps[gap];
		g_autoptr(GString) functions = g_string_new(NULL);

		for (size_t i = 0; i < entries->len; i++) {
			const struct allocator_entry *entry = entries->pdata[i];
			const char *joint = i + 1 < entries->len ? ", " : " or ";
			g_string_append_printf(functions, "%s%s", i ? joint : "", entry->name);
		}
		if (entries->len)
			WARN(warnings, gap_warnings[gap], .names = { functions->str });
	}
	if (planner->detection->named_lacks_free)
		WARN(warnings, WARNING_NO_FREE, .names = { prefix });
	return warnings;
}

/* The allocators that we know build their other functions on malloc, never the other way round. */
static bool is_innermost(const struct planner *planner, const struct allocator_entry *entry)
{
	return planner->detection->allocator != &catalog_custom &&
	       strcmp(entry->point->name, "malloc") == 0;
}

static void write_probes(const struct planner *planner, struct plan *plan)
{
	const struct placement *placement = &planner->placement;
	plan->probes = g_new0(struct probe, placement->count);
	plan->probe_count = placement->count;

	for (size_t i = 0; i < placement->count; i++) {
		const struct placed_probe *placed = &placement->probes[i];
		struct probe *probe = &plan->probes[i];

		probe->function = g_string_chunk_insert_const(plan->names, placed->entry->name);
		probe->site = placed->site;
		elf_file_offset_of(planner->elf, placed->node->address, &probe->file_offset);
		elf_file_offset_of(planner->elf, placed->entry->address, &probe->entry_file_offset);
		/* Zeros follow the file's last byte, here as in the process. */
		memcpy(probe->entry_bytes, planner->elf->contents.data + probe->entry_file_offset,
		       sizeof(probe->entry_bytes));
	}
}

static bool may_nest(const struct planner *planner, const struct allocator_entry *entry)
{
	struct flow_graph *graph = planner->placement.graph;

	if (entry->point->call == HW_CALL_FREE || entry->point->call == HW_CALL_NEW ||
	    hw_call_is_about_heaps(entry->point->call))
		return false;
	return !is_innermost(planner, entry) ||
	       forwarding_of(graph, entry, flow_graph_entry(graph, entry),
			     values_on_entry(entry->point))
		       .enters_same_kind;
}

/* The functions that have a probe are those that do not just forward. */
static void write_redirects(const struct planner *planner, struct plan *plan)
{
	const struct placement *placement = &planner->placement;
	g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
	GArray *redirects = ARRAY_OF(struct redirect);
	struct redirect_source source = { placement->graph, planner->code, planner->elf, false };
	plan->needs_tls = source.needs_tls = redirect_needs_tls(&source, planner->detection);
	plan->springboard = springboard_find(planner->elf);

	for (size_t i = 0; i < placement->count && !plan->redirect_failure; i++) {
		const struct allocator_entry *entry = placement->probes[i].entry;
		if (!g_hash_table_add(done, (void *)entry))
			continue;

		const char *name = g_string_chunk_insert_const(plan->names, entry->name);
		const char *why =
			redirect_entry(&source, entry, name, may_nest(planner, entry), redirects);
		if (why)
			plan->redirect_failure = g_strdup_printf(REDIRECT_FAILURE, entry->name,
								 planner->file->path, why);
	}
	plan->redirect_count = redirects->len;
	plan->redirects = (struct redirect *)g_array_free(redirects, FALSE);
}

/* Spans that overlap are equal, which lets a search find the span around a place. */
static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;
	return (a->start >= b->end && a->start > b->start) -
	       (b->start >= a->end && b->start > a->start);
}

/* tcmalloc's library has an mmap of its own, which the whole program calls. */
static void write_cover(const struct planner *planner, struct plan *plan)
{
	const char *library = planner->detection->allocator->library;
	g_autofree char *name = g_path_get_basename(planner->file->path);
	plan->covers_all = library && g_str_has_prefix(name, library);

	g_autoptr(GArray) spans = plan->covers_all ? g_array_ref(planner->detection->mappers)
						   : flow_graph_spans(planner->placement.graph);
	for (size_t i = 0; i < spans->len; i++) {
		struct span span = g_array_index(spans, struct span, i), in_file;
		if (elf_file_offset_of(planner->elf, span.start, &in_file.start)) {
			in_file.end = in_file.start + (span.end - span.start);
			g_array_append_val(plan->spans, in_file);
		}
	}
	g_array_sort(plan->spans, compare_spans);
}

static struct plan *write_plan(const struct planner *planner, const char *prefix)
{
	const struct allocator *allocator = planner->detection->allocator;
	struct plan *plan = NEW(struct plan, allocator->name, allocator->is_libc,
				.names = g_string_chunk_new(256), .spans = ARRAY_OF(struct span));
	plan->warnings = list_warnings(planner, prefix);
	write_probes(planner, plan);
	write_redirects(planner, plan);
	write_cover(planner, plan);
	return plan;
}

static void planner_free(struct planner *planner)
{
	for (enum gap gap = 0; gap < GAP_KINDS; gap++)
		g_ptr_array_unref(planner->gaps[gap]);
	g_free(planner);
}
DEFINE_AUTO(struct planner, planner_free)

static int plan_module(const struct module_file *file, const struct elf_file *elf,
		       const char *prefix, struct error *err, struct plan **out)
{
	AUTO(elf_file_close) struct elf_file *debug = open_stripped_symbols(file, elf, prefix);
	AUTO(detection_free) struct detection *detection = NULL;
	int rc = detect_allocators(elf, debug, prefix, file->path, err, &detection);
	if (rc < 0 || !detection)
		return rc;

	AUTO(code_free) struct module_code *code = code_new(elf, debug);
	g_autofree char *inliner =
		prefix ? NULL : inlining_find_free(elf, debug, code, detection->allocator);
	if (inliner)
		return error_set(err, -ENOTSUP,
				 "%s has %s's free inlined, as in %s, so freed blocks would look "
				 "like leaks; compile the allocator without -flto",
				 file->path, detection->allocator->name, inliner);

	AUTO(flow_graph_free) struct flow_graph *graph = flow_graph_new(code, detection);
	AUTO(planner_free) struct planner *planner = g_new(struct planner, 1);
	*planner = (struct planner){ file, elf, code, detection, .placement.graph = graph };
	for (enum gap gap = 0; gap < GAP_KINDS; gap++)
		planner->gaps[gap] = g_ptr_array_new();

	rc = place_all(planner, err);
	if (rc < 0)
		return rc;

	/* With no probes and nothing missed, it only forwards to another module's allocator. */
	if (planner->placement.count || planner->gaps[GAP_ALLOCATIONS]->len)
		*out = write_plan(planner, prefix);
	else if (prefix)
		return error_set(
			err, -ENOENT,
			"%smalloc in %s only forwards to another file's: leave --allocator out",
			prefix, file->path);
	return 0;
}

int plan_new(const struct module_file *file, const char *prefix, struct error *err,
	     struct plan **out)
{
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(file);
	if (!elf && prefix)
		return error_set(err, -ENOEXEC,
				 "%s is not an " MACHINE_NAME " program or library: give "
				 "--allocator the file that defines %smalloc",
				 file->path, prefix);

	struct plan *plan = NULL;
	int rc = elf ? plan_module(file, elf, prefix, err, &plan) : 0;
	if (rc == 0)
		*out = plan;
	return rc;
}

void plan_free(struct plan *plan)
{
	if (!plan)
		return;

	g_free(plan->probes);
	g_free(plan->redirects);
	g_free(plan->redirect_failure);
	g_clear_pointer(&plan->warnings, g_array_unref);
	g_string_chunk_free(plan->names);
	g_array_unref(plan->spans);
	g_free(plan);
}

bool plan_covers(const struct plan *plan, uint64_t file_offset)
{
	struct span place = { file_offset, file_offset + 1 };
	return plan->covers_all != g_array_binary_search(plan->spans, &place, compare_spans, NULL);
}

const char *plan_explain_absence(const struct module_file *executable)
{
	AUTO(elf_file_close) struct elf_file *elf = elf_file_open(executable);
	if (!elf)
		return "it is not an " MACHINE_NAME " program";
	if (elf_file_section(elf, ".go.buildinfo") || elf_file_section(elf, ".gopclntab"))
		return "it is a Go program, whose runtime keeps its own heap; use Go's pprof for "
		       "that";
	if (elf_file_segment(elf, PT_INTERP))
		return NULL;
	if (!is_executable(elf))
		return "it is a dynamic loader, and has mapped none yet; launch the program "
		       "without it, or start both yourself and use -p";

	AUTO(elf_file_close) struct elf_file *debug = open_stripped_symbols(executable, elf, false);
	if (!debug && !elf_file_section(elf, ".symtab"))
		return "it is linked statically and stripped; install its debug file, or name that "
		       "file's folder with --debug-dir (--allocator needs its symbols too)";
	return "it is linked statically and has no malloc; if its allocator has a prefix, name it "
	       "with --allocator FILE:PREFIX";
}
