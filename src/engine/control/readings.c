#include "engine/control/readings.h"

#include "base/clock.h"
#include "collect/misses.h"
#include "memory/maps.h"

/* Takes ownership of `events`, which has struct side_event. */
static void post(const struct control_parts *parts, GArray *events)
{
	drain_post(parts->drain,
		   (struct drain_message){ DRAIN_READINGS, .readings.events = events });
}

/* Events for the program that the target was running before it was read. */
struct target_reading {
	const struct target *target;
	GArray *events;
	uint32_t image;
	uint64_t time_ns;
};

static struct target_reading begin(const struct target *target, GArray *events)
{
	return (struct target_reading){ target, events, target->probed.shared->image,
					clock_now_ns() };
}

static void add(const struct target_reading *reading, struct event event)
{
	struct side_event side = { reading->target->probed.slot, reading->image, event };
	side.event.time_ns = reading->time_ns;
	g_array_append_val(reading->events, side);
}

/* The frees, of all targets, that did not fit in the ring. */
static void add_deferred_frees(struct ebpf *ebpf, GArray *events)
{
	g_autoptr(GArray) blocks = ARRAY_OF(struct hw_block_key);
	g_autoptr(GArray) calls = ARRAY_OF(struct hw_deferred_free);

	ebpf_take_deferred_frees(ebpf, blocks, calls);
	for (guint i = 0; i < blocks->len; i++) {
		struct hw_block_key block = g_array_index(blocks, struct hw_block_key, i);
		struct hw_deferred_free call = g_array_index(calls, struct hw_deferred_free, i);
		struct event event = { EVENT_DEFERRED_FREE, .tid = call.tid,
				       .time_ns = call.time_ns, .block.address = block.address };
		g_array_append_val(events, ((struct side_event){ block.slot, block.image, event }));
	}
}

/* What BPF had to drop since the last call. True if that includes changes to mappings. */
static bool add_losses(struct target *target, GArray *events)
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

static void add_memory(const struct target_reading *reading)
{
	const struct probed_process *probed = &reading->target->probed;
	struct process_status status;

	if (!process_status(probed->process, &status))
		return;
	if (probed->parts->collector->discount)
		probed->parts->collector->discount(probed, &status);
	add(reading,
	    (struct event){
		    EVENT_TICK,
		    .memory = { status.rss_bytes, status.anon_bytes, status.shared_bytes,
				.unmapped_memfd_bytes =
					reading->target->residency.unmapped_memfd_bytes } });
}

static void add_thread(uint32_t tid, const char *name, void *reading)
{
	struct event event = { .kind = EVENT_THREAD, .tid = tid };
	g_strlcpy(event.thread.name, name, sizeof(event.thread.name));
	add(reading, event);
}

static void add_unmapped(const struct target_reading *reading)
{
	g_autoptr(GArray) entries = maps_read(reading->target->probed.process);
	struct mapping_event gap = { 0 };

	FOR_EACH(const struct map_entry, entry, entries) {
		gap.size_bytes = entry->start - gap.address;
		if (entry->start > gap.address)
			add(reading, (struct event){ EVENT_UNMAP, .mapping = gap });
		gap.address = entry->end;
	}
}

/* As bpf/backing.h tells them apart; MAPPING_KINDS for those that no stack could replace. */
static enum mapping_kind kind_of(const struct map_entry *entry)
{
	if (entry->is_break || entry->is_main_stack || entry->is_vdso || entry->is_kernels)
		return MAPPING_KINDS;
	if (entry->is_system_v)
		return MAPPING_SYSTEM_V;
	/* To map over a reservation is to grow. */
	if (!entry->is_accessible && !entry->is_shared)
		return MAPPING_KINDS;
	if (entry->is_anonymous)
		return entry->is_shared ? MAPPING_SHARED : MAPPING_ANONYMOUS;
	if (g_str_has_prefix(entry->path, MEMFD_PREFIX))
		return MAPPING_MEMFD;
	if (!entry->is_shared)
		return MAPPING_KINDS;
	return g_str_has_prefix(entry->path, "/dev/shm/") ? MAPPING_TMPFS : MAPPING_FILE;
}

/* mprotect may have split a System V segment, which shmdt still takes away whole. */
static bool continues_segment(const struct map_entry *entry, const struct map_entry *next)
{
	return entry->is_system_v && next->is_system_v && next->inode == entry->inode &&
	       next->start == entry->end && next->file_offset;
}

static void add_older(const struct target_reading *reading)
{
	g_autoptr(GArray) entries = maps_read(reading->target->probed.process);
	const struct map_entry *all = (const void *)entries->data;

	for (guint i = 0; i < entries->len; i++) {
		struct mapping_event older = { all[i].start, .kind = kind_of(&all[i]) };
		while (i + 1 < entries->len && continues_segment(&all[i], &all[i + 1]))
			i++;
		older.size_bytes = all[i].end - older.address;
		if (older.kind != MAPPING_KINDS)
			add(reading, (struct event){ EVENT_OLDER_MAPPING, .mapping = older });
	}
}

static void add_readings(const struct target *target, unsigned readings, GArray *events)
{
	struct target_reading reading = begin(target, events);
	guint first = events->len;

	if (readings & READ_OLDER)
		add_older(&reading);
	if (readings & READ_UNMAPPED)
		add_unmapped(&reading);
	if (readings & READ_MEMORY)
		add_memory(&reading);
	if (readings & READ_THREADS)
		process_each_thread(target->probed.process, add_thread, &reading);
	/* What was read across an exec may be of either program. */
	if (target->probed.shared->image != reading.image)
		g_array_set_size(events, first);
}

void readings_post(const struct target *target, unsigned readings)
{
	GArray *events = ARRAY_OF(struct side_event);
	add_readings(target, readings, events);
	post(target->parts, events);
}

void readings_post_all(const struct control_parts *parts, const GPtrArray *targets,
		       unsigned readings)
{
	struct ebpf *ebpf = parts->collection.ebpf;
	GArray *events = ARRAY_OF(struct side_event);
	uint64_t missed = misses_of_syscalls(ebpf->bpf);

	add_deferred_frees(ebpf, events);
	FOR_EACH_POINTER(struct target, target, targets) {
		if (add_losses(target, events) || missed != ebpf->missed_syscalls_taken) {
			add_readings(target, READ_UNMAPPED, events);
			target_tell_resolver(target, RESOLVER_RESCAN);
		}
		add_readings(target, readings, events);
	}
	ebpf->missed_syscalls_taken = missed;
	post(parts, events);
}
