#include "leaks/tcb.h"

#include "base/page.h"

#define MOST_STACK_BYTES (64ULL << 30)
#define MOST_BYTES_ABOVE_TCB (4 * page_bytes())
#define SEARCHED_TOP_BYTES (4 << 10)

/* The TCB lies at the top of that memory, and has its start and size side by side, though not in
 * the same place in every version. The mappings do not tell: from glibc 2.42 the guard page is
 * inside one, and neighbouring stacks merge. */
struct own_stack tcb_own_stack(const uint64_t *words, uint64_t tcb)
{
	for (size_t i = 0; i + 2 < TCB_WORDS; i++) {
		uint64_t start = words[i], end = start + words[i + 1];
		if (start >= page_bytes() && start < tcb - LEAST_STACK_BYTES && end > tcb &&
		    end - tcb <= MOST_BYTES_ABOVE_TCB && end - start <= MOST_STACK_BYTES)
			return (struct own_stack){ { start, end }, words[i + 2] };
	}
	return (struct own_stack){ 0 };
}

GArray *tcb_candidates(const struct memory_view *memory)
{
	GArray *found = ARRAY_OF(uint64_t);
	uint64_t top[SEARCHED_TOP_BYTES / 8];

	FOR_EACH(const struct map_entry, region, memory->regions) {
		uint64_t at = region->end - sizeof(top);
		if (region->is_file || !memory_view_read(memory, at, top, sizeof(top)))
			continue;
		for (size_t i = 0; i < G_N_ELEMENTS(top); i++, at += 8) {
			if (top[i] == at)
				g_array_append_val(found, at);
		}
	}
	return found;
}
