#include "engine/control/readings.h"

#include "base/clock.h"
#include "memory/maps.h"

GArray *readings_new(void)
{
	return ARRAY_OF(struct side_event);
}

void readings_post(const struct control_parts *parts, GArray *events)
{
	drain_post(parts->drain,
		   (struct drain_message){ DRAIN_READINGS, .readings.events = events });
}

/* Events for the program that the target was running before it was read. */
struct target_reading {
	const struct target *target;
	GArray *events;
	guint first;
	uint32_t image;
	uint64_t time_ns;
};

static struct target_reading begin(const struct target *target, GArray *events)
{
	return (struct target_reading){ target, events, events->len, target->probed.shared->image,
					clock_now_ns() };
}

static void add(const struct target_reading *reading, struct event event)
{
	struct side_event side = { reading->target->probed.slot, reading->image, event };
	side.event.time_ns = reading->time_ns;
	g_array_append_val(reading->events, side);
}

/* What was read across an exec may be of either program. */
static void finish(const struct target_reading *reading)
{
	if (reading->target->probed.shared->image != reading->image)
		g_array_set_size(reading->events, reading->first);
}

void readings_deferred_frees(struct ebpf *ebpf, GArray *events)
{
	g_autoptr(GArray) frees = ebpf_take_deferred_frees(ebpf);

	FOR_EACH(const struct deferred_free, one, frees) {
		struct side_event side = { one->block.slot,
					   one->block.image,
					   { .kind = EVENT_DEFERRED_FREE,
					     .tid = one->call.tid,
					     .time_ns = one->call.time_ns,
					     .block.address = one->block.address } };
		g_array_append_val(events, side);
	}
}

bool readings_losses(struct target *target, GArray *events)
{
	struct target_reading reading = begin(target, events);
	bool lost_mappings = false;

	for (int i = 0; i < HW_LOSS_SETS; i++, reading.image--) {
		struct hw_losses *taken = &target->losses_taken[reading.image % HW_LOSS_SETS];
		struct hw_losses now = target->probed.shared->losses[reading.image % HW_LOSS_SETS];
		struct loss_event loss = {
			.dropped_allocs = now.dropped_allocs - taken->dropped_allocs,
			.dropped_frees = now.dropped_frees - taken->dropped_frees,
			.dropped_mappings = now.dropped_mappings - taken->dropped_mappings,
		};
		loss.threads_full = (loss.dropped_allocs || loss.dropped_mappings) &&
				    ebpf_is_out_of_threads(target->parts->collection.ebpf);
		if (now.last_dropped_free_ns != taken->last_dropped_free_ns)
			loss.uncertain_before_ns = now.last_dropped_free_ns;

		if (memcmp(&now, taken, sizeof(now)) != 0)
			add(&reading, (struct event){ .kind = EVENT_LOSS, .loss = loss });
		lost_mappings |= loss.dropped_mappings;
		*taken = now;
	}
	return lost_mappings;
}

void readings_memory(const struct target *target, GArray *events)
{
	struct target_reading reading = begin(target, events);
	const struct collector *collector = target->parts->collection.collector;
	struct process_status status;

	if (process_status(target->probed.process, &status)) {
		if (collector->discount)
			collector->discount(&target->probed, &status);
		add(&reading, (struct event){ .kind = EVENT_TICK,
					      .memory = { status.rss_bytes, status.anon_bytes } });
	}
	finish(&reading);
}

void readings_post_memory(const struct target *target)
{
	GArray *events = readings_new();
	readings_memory(target, events);
	readings_post(target->parts, events);
}

static void add_thread(uint32_t tid, const char *name, void *reading)
{
	struct event event = { .kind = EVENT_THREAD, .tid = tid };
	g_strlcpy(event.thread.name, name, sizeof(event.thread.name));
	add(reading, event);
}

void readings_thread_names(const struct target *target, GArray *events)
{
	struct target_reading reading = begin(target, events);
	process_each_thread(target->probed.process, add_thread, &reading);
	finish(&reading);
}

void readings_unmapped(const struct target *target, GArray *events)
{
	struct target_reading reading = begin(target, events);
	g_autoptr(GArray) entries = maps_read(target->probed.process);
	uint64_t mapped_to = 0;

	FOR_EACH(const struct map_entry, entry, entries) {
		if (entry->start > mapped_to)
			add(&reading,
			    (struct event){ .kind = EVENT_UNMAP,
					    .mapping.address = mapped_to,
					    .mapping.size_bytes = entry->start - mapped_to });
		mapped_to = entry->end;
	}
	finish(&reading);
}
