#include "report/views/collected_heaps.h"

#include "base/clock.h"
#include "report/look_facts.h"
#include "report/text/wrappers.h"
#include "snapshot/figures.h"
#include "snapshot/pools.h"

#define HEAP(name, tool)                                                                           \
	{                                                                                          \
		name, "that is " name ", where garbage gets new pages too; " tool                  \
		      " shows what stays"                                                          \
	}
#define PYMALLOC                                                                                   \
	"those pages hold small Python objects, and any line may be first to touch one; --inject " \
	"counts each line's own"

enum {
	GO,
	JAVA,
	V8,
	HEAPS,
	NO_HEAP = HEAPS
};

static const struct collected_heap heaps[HEAPS + 1] = {
	[GO] = HEAP("Go's collected heap", "pprof's heap profile"),
	[JAVA] = HEAP("Java's collected heap", "jcmd PID GC.class_histogram"),
	[V8] = HEAP("V8's collected heap", "a JavaScript heap snapshot"),
};

struct sign {
	const char *prefix; /* of a function's name */
	int heap;	    /* NO_HEAP where the runtime has called other code */
};

static const struct sign mapping_signs[] = {
	{ "runtime.sysMap", GO },
	{ "G1PageBasedVirtualSpace::", JAVA },
	{ "PSVirtualSpace::", JAVA },
	{ "TenuredGeneration::", JAVA },
	{ "DefNewGeneration::", JAVA },
	{ "v8::internal::MemoryAllocator::", V8 },
	{ 0 },
};

static const struct sign touch_signs[] = {
	{ "runtime.asmcgocall", NO_HEAP },
	{ "runtime.goexit", GO },
	{ "runtime.systemstack", GO },
	{ "MemAllocator::", JAVA },
	{ "G1Par", JAVA },
	{ "PSPromotionManager::", JAVA },
	{ "DefNewGeneration::", JAVA },
	{ "v8::internal::Scavenger", V8 },
	{ "v8::internal::Factory", V8 },
	{ 0 },
};

/* The innermost frame that is a sign decides. */
static int heap_of(struct labeler *labeler, uint32_t node, const struct sign *signs)
{
	g_autoptr(GPtrArray) labels = labels_of_stack(labeler, node);

	FOR_EACH_POINTER(const struct label, label, labels) {
		for (const struct sign *sign = signs; sign->prefix; sign++) {
			if (!location_is_interpreted(label->location) &&
			    g_str_has_prefix(label->name, sign->prefix))
				return sign->heap;
		}
	}
	return NO_HEAP;
}

/* Whether Python code led there with nothing but the interpreter between. */
static bool is_by_interpreter(struct labeler *labeler, uint32_t node)
{
	g_autoptr(GPtrArray) labels = labels_of_stack(labeler, node);

	FOR_EACH_POINTER(const struct label, label, labels) {
		if (label->symbol->language == LANGUAGE_PYTHON)
			return true;
		if (label->library && !is_runtime_module(label->module))
			return false;
	}
	return false;
}

/* For a run with no looks, which would count those objects. */
static bool touches_python_arenas(const struct process_snapshot *process, struct labeler *labeler,
				  uint32_t node)
{
	int64_t arena_bytes = 0, touched_bytes = 0;

	if (process->coverage.collection == COLLECTED_BY_GATE || !is_by_interpreter(labeler, node))
		return false;
	FOR_EACH(const struct mapping_stats, mapping, process->mappings)
		arena_bytes = bounded_sum(arena_bytes, mapping_is_of_arenas(process, mapping)
							       ? mapping->live_bytes
							       : 0);
	FOR_EACH(const struct touch_stats, touch, process->touches)
		touched_bytes = bounded_sum(
			touched_bytes, trend_growth(touch->trend) > 0 ? touch->resident_bytes : 0);
	return arena_bytes > touched_bytes / 2;
}

bool yields_to_touches(const struct process_snapshot *process, struct labeler *labeler,
		       const struct mapping_stats *mapping, int64_t memory_bytes_per_hour)
{
	int64_t touched = 0;

	if (heap_of(labeler, mapping->node, mapping_signs) == NO_HEAP &&
	    !mapping_is_of_arenas(process, mapping))
		return false;
	FOR_EACH(const struct touch_stats, touch, process->touches)
		touched = bounded_sum(touched, trend_growth(touch->trend));
	return memory_bytes_per_hour > 0 && touched > memory_bytes_per_hour / 2;
}

const char *collected_heap_mapped_by(struct labeler *labeler, uint32_t node)
{
	return heaps[heap_of(labeler, node, mapping_signs)].name;
}

const char *advice_on_mapping(struct labeler *labeler, uint32_t node)
{
	return heaps[heap_of(labeler, node, mapping_signs)].advice;
}

const char *advice_on_touch(const struct process_snapshot *process, struct labeler *labeler,
			    uint32_t node)
{
	return touches_python_arenas(process, labeler, node)
		       ? PYMALLOC
		       : heaps[heap_of(labeler, node, touch_signs)].advice;
}

const struct collected_heap *collected_heap_behind(const struct process_snapshot *process,
						   struct labeler *labeler, int64_t bytes_per_hour)
{
	double rise_bytes = (double)bytes_per_hour * (double)process->duration_ns / NS_PER_HOUR;
	int64_t mapped[HEAPS + 1] = { 0 }, touched[HEAPS + 1] = { 0 };

	if (bytes_per_hour <= 0 ||
	    (process->look && look_growth_bytes_per_hour(process) > bytes_per_hour / 2))
		return NULL;
	FOR_EACH(const struct mapping_stats, mapping, process->mappings) {
		int heap = heap_of(labeler, mapping->node, mapping_signs);
		mapped[heap] = bounded_sum(mapped[heap], or_zero(mapping->resident_bytes));
	}
	FOR_EACH(const struct touch_stats, touch, process->touches) {
		int heap = heap_of(labeler, touch->node, touch_signs);
		touched[heap] = bounded_sum(touched[heap], touch->resident_bytes);
	}
	for (int heap = 0; heap < HEAPS; heap++) {
		if ((double)MAX(mapped[heap], touched[heap]) > rise_bytes / 2)
			return &heaps[heap];
	}
	return NULL;
}
