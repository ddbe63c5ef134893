#include "core/regions.h"

#include <inttypes.h>

#include "base/page.h"
#include "core/first_page.h"
#include "memory/live_memory.h"

/* [vvar] and [vvar_vclock] lie right before the vdso. */
#define CLOCK_REGIONS 2
/* The kernel puts the break at random within this much after the program. */
#define MOST_BREAK_DISTANCE (UINT64_C(1) << 31)

/* The regions are written out as maps has them, so that one parser says what each name means. */
struct maps_text {
	const struct core_segments *segments;
	GString *text;

	/* The latest mapping of a file's start. */
	const struct core_mapping *head;
	uint8_t *buffer;
	struct bytes head_page; /* empty unless the core has it and it begins an ELF file */
};

static bool names_shared_memory(const char *path)
{
	return g_str_has_prefix(path, "/dev/zero ") || g_str_has_prefix(path, "/SYSV") ||
	       g_str_has_prefix(path, "/memfd:") || g_str_has_prefix(path, "/dev/shm/");
}

static void add_line(struct maps_text *maps, struct core_mapping mapping, uint32_t flags,
		     bool is_shared)
{
	g_autoptr(GString) path = g_string_new(mapping.path);

	g_string_replace(path, "\n", "\\012", 0);
	g_string_append_printf(
		maps->text, "%" PRIx64 "-%" PRIx64 " %c%c%c%c %" PRIx64 " 0:0 0 %s\n",
		mapping.start, mapping.end, flags & PF_R ? 'r' : '-', flags & PF_W ? 'w' : '-',
		flags & PF_X ? 'x' : '-', is_shared ? 's' : 'p', mapping.file_offset, path->str);
}

/* The mapping's module's first page; empty if it is not of a module, or the core lacks that. */
static struct bytes head_page_of(struct maps_text *maps, const struct core_mapping *mapping)
{
	bool is_same_file = maps->head && g_str_equal(maps->head->path, mapping->path);

	if (!mapping->file_offset) {
		uint8_t magic[SELFMAG];
		bool is_elf = core_segments_read(maps->segments, mapping->start, magic, SELFMAG) ==
				      SELFMAG &&
			      memcmp(magic, ELFMAG, SELFMAG) == 0;
		if (is_elf) {
			maps->head = mapping;
			maps->head_page =
				(struct bytes){ maps->buffer,
						core_segments_read(maps->segments, mapping->start,
								   maps->buffer, page_bytes()) };
			return maps->head_page;
		}
	}
	return is_same_file ? maps->head_page : (struct bytes){ 0 };
}

/* Of a mapping that gcore left out. Without its module's first page, it may be code if a part of
 * the same file follows that the process wrote to. */
static uint32_t guess_flags(const struct maps_text *maps, const GArray *mappings, guint index,
			    struct bytes head_page)
{
	const struct core_mapping *mapping = &g_array_index(mappings, struct core_mapping, index);

	if (head_page.size)
		return first_page_flags_at(head_page, mapping->start - maps->head->start);
	if (names_shared_memory(mapping->path))
		return PF_R | PF_W;
	if (!maps->head && index + 1 < mappings->len &&
	    mapping->file_offset <= mapping[1].file_offset &&
	    g_str_equal(mapping[1].path, mapping->path) &&
	    spans_find(maps->segments->list, mapping[1].start))
		return PF_R | PF_X;
	return PF_R;
}

static void add_mapping(struct maps_text *maps, const GArray *mappings, guint index,
			const struct core_segment *segment)
{
	const struct core_mapping *mapping = &g_array_index(mappings, struct core_mapping, index);
	struct bytes head_page = head_page_of(maps, mapping);
	struct core_mapping line = *mapping;

	if (segment)
		line.end = segment->end;
	/* Names such as anon_inode:[io_uring] are of the kernel's objects. */
	if (*line.path != '/')
		line.path = "/dev/anon_inode";
	/* A private mapping of it is anonymous memory. */
	if (g_str_equal(line.path, "/dev/zero"))
		line.path = "";
	add_line(maps, line,
		 segment ? segment->flags : guess_flags(maps, mappings, index, head_page),
		 !first_page_is_elf(head_page) && names_shared_memory(line.path));
}

static char *list_regions(const struct core_segments *segments, const GArray *mappings)
{
	g_autofree uint8_t *buffer = g_malloc(page_bytes());
	struct maps_text maps = { .segments = segments,
				  .text = g_string_new(NULL),
				  .buffer = buffer };
	const struct core_mapping *all = (const void *)mappings->data;
	uint64_t listed_end = 0;
	guint next = 0;

	for (guint i = 0; i <= segments->list->len; i++) {
		const struct core_segment *segment =
			i < segments->list->len
				? &g_array_index(segments->list, struct core_segment, i)
				: NULL;
		uint64_t start = segment ? segment->start : UINT64_MAX;

		for (; next < mappings->len && all[next].start < start; next++) {
			if (all[next].start >= listed_end && all[next].end <= start)
				add_mapping(&maps, mappings, next, NULL);
		}
		if (!segment)
			break;
		if (next < mappings->len && all[next].start == start)
			add_mapping(&maps, mappings, next++, segment);
		else
			add_line(&maps, (struct core_mapping){ start, segment->end, 0, "" },
				 segment->flags, false);
		listed_end = segment->end;
	}
	return g_string_free(maps.text, FALSE);
}

static struct map_entry *anonymous_at(const GArray *regions, uint64_t address)
{
	struct map_entry *region = (struct map_entry *)spans_find(regions, address);
	return region && !region->path ? region : NULL;
}

static void mark_vdso(const GArray *regions, uint64_t address)
{
	struct map_entry *region = anonymous_at(regions, address);

	if (region)
		region->is_vdso = true;
	for (int i = 0; region && i < CLOCK_REGIONS; i++) {
		region = anonymous_at(regions, region->start - 1);
		if (!region || !region->is_accessible || region->is_writable ||
		    region->is_executable)
			return;
		region->is_device = true;
	}
}

/* It is the first region after the program and its zeroed variables. Without random addresses it
 * cannot be told from those, and stays unmarked. */
static void mark_break(const GArray *regions, uint64_t program_address)
{
	struct map_entry *program = (struct map_entry *)spans_find(regions, program_address);
	if (!program || !program->path)
		return;

	const struct map_entry *last = &g_array_index(regions, struct map_entry, regions->len - 1);
	struct map_entry *region = program;
	while (region < last &&
	       (region[1].start == region->end || g_strcmp0(region[1].path, program->path) == 0))
		region++;
	if (region < last && !region[1].path && region[1].is_writable && !region[1].is_main_stack &&
	    region[1].start - region->end < MOST_BREAK_DISTANCE)
		region[1].is_break = true;
}

GArray *core_regions(const struct core_segments *segments, const struct core_notes *notes)
{
	g_autofree char *text = list_regions(segments, notes->mappings);
	GArray *regions = maps_parse(text);
	struct map_entry *stack = anonymous_at(regions, core_notes_auxv(notes, AT_RANDOM));

	if (stack)
		stack->is_main_stack = true;
	mark_vdso(regions, core_notes_auxv(notes, AT_SYSINFO_EHDR));
	mark_break(regions, core_notes_auxv(notes, AT_ENTRY));
	FOR_EACH(struct map_entry, region, regions)
		region->may_become_writable = region->is_writable;
	return regions;
}

static bool is_dumped(const struct core_segments *segments, uint64_t address)
{
	const struct core_segment *segment = spans_find(segments->list, address);
	return segment && segment->dumped_bytes;
}

struct undumped core_regions_undumped(const struct core_segments *segments,
				      const struct core_notes *notes, const GArray *regions)
{
	struct undumped undumped = { 0 };
	const struct map_entry *previous = NULL;
	/* Every process writes to its stack, so without one all its anonymous memory was filtered
	 * out. */
	uint64_t in_stack = core_notes_auxv(notes, AT_RANDOM);
	bool lacks_stack = in_stack && !is_dumped(segments, in_stack);
	bool is_module = false;

	FOR_EACH(const struct map_entry, region, regions) {
		uint64_t bytes = region->end - region->start;
		/* A module's variables that were never written are not missing, since its file has
		 * them. */
		if (region->is_file)
			is_module = region->is_code ||
				    (is_module && g_str_equal(previous->path, region->path));
		bool is_of_module = is_module && (region->is_file ||
						  (previous && previous->end == region->start));

		previous = region->is_file ? region : previous;
		if (!region->is_writable || !live_memory_covers(region) ||
		    is_dumped(segments, region->start))
			continue;
		if (region->is_shared || lacks_stack)
			undumped.omitted_bytes += bytes;
		else if (!is_of_module)
			undumped.blank_bytes += bytes;
	}
	/* gcore leaves no trace of what it left out, which is at least a page of the stack. */
	if (lacks_stack)
		undumped.omitted_bytes = MAX(undumped.omitted_bytes, page_bytes());
	return undumped;
}
