#include "support/made_memory.h"

#include <errno.h>

struct made_region {
	struct span span;
	uint8_t *bytes;
};

struct made_source {
	struct memory_source source;
	GArray *regions;
};

static void *bytes_at(struct memory_source *source, uint64_t address)
{
	const struct made_region *region =
		spans_find(((struct made_source *)source)->regions, address);
	return region ? region->bytes + (address - region->span.start) : NULL;
}

static ssize_t read_made(struct memory_source *source, uint64_t address, void *bytes, size_t count)
{
	memcpy(bytes, bytes_at(source, address), count);
	return (ssize_t)count;
}

static int open_nothing(struct memory_source *source G_GNUC_UNUSED,
			const struct map_entry *region G_GNUC_UNUSED)
{
	return -ENOENT;
}

static void close_made(struct memory_source *source)
{
	struct made_source *made = (struct made_source *)source;

	FOR_EACH(struct made_region, region, made->regions)
		g_free(region->bytes);
	g_array_unref(made->regions);
	g_free(made);
}

struct memory_view *made_memory_new(void)
{
	struct made_source *made = NEW(struct made_source, { read_made, open_nothing, close_made },
				       ARRAY_OF(struct made_region));
	struct memory_view *memory = memory_view_new(&made->source, maps_parse(NULL));

	memory->is_still = true;
	return memory;
}

void *made_memory_add(struct memory_view *memory, uint64_t start, size_t size_bytes,
		      const char *path)
{
	struct made_region made = { { start, start + size_bytes }, g_malloc0(size_bytes) };
	struct map_entry region = { .start = start,
				    .end = made.span.end,
				    .path = g_strdup(path),
				    .is_accessible = true,
				    .is_writable = true,
				    .is_file = path };

	g_array_append_val(((struct made_source *)memory->source)->regions, made);
	g_array_append_val(memory->regions, region);
	g_array_append_val(memory->runs, made.span);
	g_array_append_val(memory->resident, made.span);
	return made.bytes;
}

void *made_memory_at(struct memory_view *memory, uint64_t address)
{
	return bytes_at(memory->source, address);
}
