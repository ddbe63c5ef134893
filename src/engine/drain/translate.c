#include "engine/drain/translate.h"

#include <string.h>

/* NOLINTNEXTLINE(misc-redundant-expression) */
_Static_assert(HW_ONE_OFF == STACK_ID_ONE_OFF, "stack ids pass through unchanged");

_Static_assert((int)HW_MAPPING_KINDS == MAPPING_KINDS && (int)HW_MAPPING_BREAK == MAPPING_BREAK &&
		       (int)HW_MAPPING_SYSTEM_V == MAPPING_SYSTEM_V,
	       "so do the kinds of mappings");

static const enum event_kind event_kinds[] = {
	[HW_ALLOC] = EVENT_ALLOC,
	[HW_RESIZED] = EVENT_RESIZED,
	[HW_FREE] = EVENT_FREE,
	[HW_RELEASE] = EVENT_RELEASE,
	[HW_RESIZED_AWAY] = EVENT_RESIZED_AWAY,
	[HW_RESIZE_FAILED] = EVENT_RESIZE_FAILED,
	[HW_MAP] = EVENT_MAP,
	[HW_UNMAP] = EVENT_UNMAP,
	[HW_REMAP] = EVENT_REMAP,
	[HW_TOUCH] = EVENT_TOUCH,
	[HW_TOUCH_AGAIN] = EVENT_TOUCH,
	[HW_THREAD_EXIT] = EVENT_THREAD,
};

bool translate_record(const struct hw_header *record, struct event *event)
{
	const struct hw_block_record *block = (const void *)record;
	const struct hw_unmap_record *unmap = (const void *)record;
	const struct hw_remap_record *remap = (const void *)record;
	const struct hw_address_record *freed = (const void *)record;
	const struct hw_task_record *task = (const void *)record;

	switch (record->kind) {
	case HW_ALLOC:
	case HW_RESIZED:
	case HW_TOUCH:
		event->block = (struct block_event){ block->address, block->size_bytes,
						     block->stack_id, record->sample_shift };
		break;
	case HW_FREE:
	case HW_RELEASE:
	case HW_RESIZED_AWAY:
	case HW_RESIZE_FAILED:
	case HW_TOUCH_AGAIN:
		event->block = (struct block_event){ .address = freed->address };
		break;
	case HW_MAP:
	case HW_REMAP:
		event->mapping =
			(struct mapping_event){ .address = block->address & ~HW_MAPPING_KIND_MASK,
						.size_bytes = block->size_bytes,
						.stack_id = block->stack_id,
						.kind = block->address & HW_MAPPING_KIND_MASK };
		if (record->kind == HW_REMAP) {
			event->mapping.old_address = remap->old_address;
			event->mapping.old_size_bytes = remap->old_size_bytes;
			event->mapping.old_time_ns = remap->old_time_ns;
		}
		break;
	case HW_UNMAP:
		event->mapping = (struct mapping_event){ .address = unmap->address,
							 .size_bytes = unmap->size_bytes };
		break;
	case HW_THREAD_EXIT:
		event->thread.exited = true;
		event->thread.alone = task->alone;
		memcpy(event->thread.name, task->name, sizeof(event->thread.name));
		break;
	default:
		return false;
	}

	event->kind = event_kinds[record->kind];
	event->tid = record->tid;
	event->cpu = record->cpu;
	event->time_ns = record->time_ns;
	return true;
}

struct heap_event translate_heap_record(const struct hw_heap_record *record)
{
	const struct hw_header *header = &record->header;
	return (struct heap_event){ record->change,  header->tid,  header->cpu,
				    header->time_ns, record->heap, record->other };
}
