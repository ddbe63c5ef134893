#include "snapshot/snapshot_size.h"

#include "snapshot/look.h"

/* An array's header, or malloc's for a string. */
#define ARRAY_BYTES 64
#define STRING_BYTES 32

/* GLib rounds up to a power of two. Of a large array, what is never touched takes no memory. */
#define MOST_SPARE_BYTES (64 << 10)

static uint64_t with_spare(uint64_t bytes)
{
	return ARRAY_BYTES + MIN(1ULL << g_bit_storage(bytes), bytes + MOST_SPARE_BYTES);
}

static uint64_t array_bytes(GArray *array)
{
	return with_spare((uint64_t)array->len * g_array_get_element_size(array));
}

uint64_t look_bytes(const struct look *look)
{
	uint64_t bytes = sizeof(*look) + array_bytes(look->arenas) + array_bytes(look->types) +
			 array_bytes(look->holders) + array_bytes(look->holdings) +
			 array_bytes(look->branches);

	FOR_EACH(const struct type_stats, type, look->types)
		bytes += STRING_BYTES + strlen(type->name);
	FOR_EACH(const struct holder_stats, holder, look->holders)
		bytes += STRING_BYTES + strlen(holder->name);
	return bytes;
}

uint64_t process_snapshot_bytes(const struct process_snapshot *process)
{
	uint64_t bytes = sizeof(*process) + array_bytes(process->stacks) +
			 array_bytes(process->mappings) + array_bytes(process->touches) +
			 array_bytes(process->threads) + array_bytes(process->timeline) +
			 array_bytes(process->nodes) +
			 with_spare(process->locations->len * sizeof(void *));

	for (char **word = process->cmdline; word && *word; word++)
		bytes += STRING_BYTES + strlen(*word);
	for (guint i = 0; i < process->warnings->len; i++)
		bytes += STRING_BYTES + strlen(warning_at(process->warnings, i)->text);
	if (process->look)
		bytes += look_bytes(process->look);
	return bytes + (process->leaks ? array_bytes(process->leaks->stacks) : 0);
}
