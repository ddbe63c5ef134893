#include "look/look_warnings.h"

#include "modules/loaded_files.h"

#define NEGLIGIBLE_PARTS 1000
#define NEGLIGIBLE_CHANGE_BYTES (4 << 20)
#define NEGLIGIBLE_UNREAD_BYTES (256 << 10)

static void warn_of_files(const struct inspection *inspection, struct look *look)
{
	const char *first = NULL;
	int64_t count = 0;

	FOR_EACH(const struct loaded_file, file, inspection->files) {
		if (!file->elf) {
			first = first ?: file->file.path;
			count++;
		}
	}
	if (count)
		WARN(look->warnings, WARNING_FILES_MISSING, .numbers = { count, look->is_core },
		     .names = { first });
}

bool look_has_unreachable(const struct look *look)
{
	FOR_EACH(const struct type_stats, type, look->types) {
		if (type->unreachable_blocks > 0)
			return true;
	}
	return false;
}

void look_warnings_add(const struct inspection *inspection, struct inspection_end end,
		       struct look *look)
{
	int64_t swapped_bytes = 0;
	bool is_gone = memory_view_has_failed(inspection->memory) && look->depth != LOOK_HOLDERS;

	if (is_gone)
		WARN(look->warnings, WARNING_LOOK_CUT_SHORT,
		     .numbers = { look->depth == LOOK_TYPES });
	else if (look->depth == LOOK_PAGES)
		WARN(look->warnings, WARNING_UNKNOWN_ALLOCATOR, .numbers = { 0 });
	if (look->depth == LOOK_PAGES)
		return;
	FOR_EACH(const struct arena_stats, arena, look->arenas)
		swapped_bytes += end.was_still ? 0 : arena->resident.swapped_bytes;
	if (swapped_bytes && look->resident.swapped_bytes)
		WARN(look->warnings, WARNING_SWAP_UNREAD, .numbers = { swapped_bytes });
	/* A few blocks of a running process are always changing. */
	if (look->unread_bytes >
	    (end.was_still ? 0 : MAX(look->bytes / NEGLIGIBLE_PARTS, NEGLIGIBLE_UNREAD_BYTES)))
		WARN(look->warnings, WARNING_HEAP_UNREAD,
		     .numbers = { look->unread_bytes, !end.was_still });
	if (inspection->changed_bytes > MAX(look->rss_bytes / 100, NEGLIGIBLE_CHANGE_BYTES))
		WARN(look->warnings, WARNING_HEAP_CHANGED,
		     .numbers = { inspection->changed_bytes });
	if (inspection->options.wants_no_types)
		return;
	if (look->depth == LOOK_TYPES && !is_gone)
		WARN(look->warnings, WARNING_NO_HOLDERS,
		     .numbers = { MAX(look->blocks * INSPECTION_BYTES_PER_BLOCK,
				      (int64_t)inspection->options.max_memory_bytes),
				  look->blocks });
	if (end.was_still && end.graph && end.graph->doubt)
		WARN(look->warnings, WARNING_NOT_JUDGED, .names = { end.graph->doubt });
	if (end.graph && look_has_unreachable(look) && end.graph->lacks_kernel_roots)
		WARN(look->warnings, WARNING_KERNEL_ROOTS_UNREAD, .numbers = { !look->is_core });
	warn_of_files(inspection, look);
}
