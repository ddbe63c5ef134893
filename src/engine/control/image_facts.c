#include "engine/control/image_facts.h"

static void free_image(void *data)
{
	struct image_facts *image = data;
	process_snapshot_unref(image->probed.facts);
	leak_outcome_unref(image->leak_outcome);
	look_unref(image->looks.latest);
	root_marks_clear(&image->looks.marks);
	g_clear_pointer(&image->looks.series, look_series_free);
	g_free(image->looks.failure);
	g_array_unref(image->unprofiled.first_pids);
	g_free(image);
}

void image_table_init(struct image_table *table, GAsyncQueue *begun)
{
	*table = (struct image_table){ g_hash_table_new_full(NULL, NULL, NULL, free_image), begun };
}

void image_table_clear(struct image_table *table)
{
	g_hash_table_unref(table->by_id);
}

static void catch_up(struct image_table *table)
{
	for (struct image *begun; (begun = g_async_queue_try_pop(table->begun)); g_free(begun)) {
		struct image_facts *image = NEW(struct image_facts, *begun,
						{ begun->number, .facts = process_snapshot_new() },
						.unprofiled.first_pids = ARRAY_OF(uint32_t));
		image->previous =
			g_hash_table_lookup(table->by_id, GUINT_TO_POINTER(begun->previous_id));
		if (image->previous)
			image->previous->next = image;
		g_hash_table_insert(table->by_id, GUINT_TO_POINTER(begun->id), image);
	}
}

struct image_facts *image_table_find(struct image_table *table, uint32_t id)
{
	catch_up(table);
	return g_hash_table_lookup(table->by_id, GUINT_TO_POINTER(id));
}

struct image_facts *image_table_next(struct image_table *table, const struct image_facts *image)
{
	catch_up(table);
	return image->next;
}

void image_table_remove(struct image_table *table, struct image_facts *image)
{
	if (image->next)
		image->next->previous = NULL;
	g_hash_table_remove(table->by_id, GUINT_TO_POINTER(image->image.id));
}

const struct module *image_allocator_in_use(const struct image_facts *image)
{
	return image->probed.libc && image->libc_lead > 0 ? image->probed.libc
							  : image->probed.allocator;
}

static void warn_of_children(GArray *warnings, const struct unprofiled_children *children,
			     const struct engine_options *options)
{
	g_autoptr(GString) pids = g_string_new(NULL);
	enum unprofiled_cause cause = children->lacked_memory ? CHILDREN_LACKED_MEMORY
				      : options->follow_forks ? CHILDREN_NOT_PROBED
				      : options->resident     ? CHILDREN_WATCHED_APART
							      : CHILDREN_NOT_FOLLOWED;

	FOR_EACH(const uint32_t, pid, children->first_pids)
		g_string_append_printf(pids, "%s%u", pids->len ? ", " : "", *pid);
	WARN(warnings, WARNING_UNPROFILED_CHILDREN,
	     { children->count, children->count - children->first_pids->len, cause },
	     { pids->str });
}

GArray *image_warnings(const struct image_facts *image, const struct engine_options *options)
{
	GArray *warnings = warnings_new();
	bool injects = options->coverage.collection == COLLECTED_BY_GATE;

	warnings_add_all(warnings, image->probed.facts->warnings);
	if (!image->probed.allocator && image->probed.no_allocator_cause)
		WARN(warnings, WARNING_ONLY_PAGES, .names = { image->probed.no_allocator_cause });
	else if (!image->probed.allocator)
		WARN(warnings, injects ? WARNING_NO_GATE : WARNING_NO_ALLOCATOR);
	if (image->probed.hides_small_objects)
		WARN(warnings, WARNING_SMALL_OBJECTS, .numbers = { injects });
	if (image->unprofiled.count)
		warn_of_children(warnings, &image->unprofiled, options);
	return warnings;
}
