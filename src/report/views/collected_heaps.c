#include "report/views/collected_heaps.h"

#include "report/look_facts.h"
#include "snapshot/figures.h"

#define ADVICE(heap, tool) "that is " heap ", where garbage gets new pages too; " tool
#define GO ADVICE("Go's collected heap", "pprof's heap profile shows what stays")
#define JAVA ADVICE("Java's collected heap", "jcmd PID GC.class_histogram shows what stays")
#define V8 ADVICE("V8's collected heap", "a JavaScript heap snapshot shows what stays")

struct sign {
	const char *prefix; /* of a function's name */
	const char *advice; /* NULL where the runtime has called other code */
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
	{ "runtime.asmcgocall", NULL },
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
static const char *advice_for(struct labeler *labeler, uint32_t node, const struct sign *signs)
{
	g_autoptr(GPtrArray) labels = labels_of_stack(labeler, node);

	FOR_EACH_POINTER(const struct label, label, labels) {
		for (const struct sign *sign = signs; sign->prefix; sign++) {
			if (!location_is_interpreted(label->location) &&
			    g_str_has_prefix(label->name, sign->prefix))
				return sign->advice;
		}
	}
	return NULL;
}

bool yields_to_touches(const struct process_snapshot *process, struct labeler *labeler,
		       const struct mapping_stats *mapping, int64_t memory_bytes_per_hour)
{
	int64_t touched = 0;

	if (!advice_for(labeler, mapping->node, mapping_signs))
		return false;
	FOR_EACH(const struct touch_stats, touch, process->touches)
		touched = bounded_sum(touched, trend_growth(touch->trend));
	return memory_bytes_per_hour > 0 && touched > memory_bytes_per_hour / 2;
}

const char *advice_on_mapping(struct labeler *labeler, uint32_t node)
{
	return advice_for(labeler, node, mapping_signs);
}

const char *advice_on_touch(struct labeler *labeler, uint32_t node)
{
	return advice_for(labeler, node, touch_signs);
}
